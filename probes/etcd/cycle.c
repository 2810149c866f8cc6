/* Sends a cycle's requests, and hands each reply to its step. */
#include "probes/etcd/cycle.h"

#include "probes/etcd/url.h"

static HttpDone on_reply;

bool cycle_is_due(const Prober *prober, Usec last, unsigned intervals)
{
    Usec interval = prober->host->settings->interval;
    return last == 0 || elapsed(clock_monotonic(), last) >= intervals * interval - interval / 2;
}

/* The gateway lets such a client in with auth on, and then calls etcd under etcd's own certificate. */
bool cycle_is_nameless(const Prober *prober)
{
    EtcdUrl url;
    return prober->keyring.credentials.nameless && etcd_url_parse(prober_place(prober, PLACE_URL), &url) == 0 &&
           url.tls;
}

void cycle_send(Prober *prober, Step step)
{
    static const Call calls[STEP_COUNT] = {
        [STEP_HELLO] = {.path = "/version"},
        [STEP_AUTH] = {.path = GRPC_RANGE_PATH, .grpc = true},
        [STEP_STATUS] = {.path = STATUS_PATH, .body = "{}"},
        [STEP_VERSION] = {.path = "/version"},
        [STEP_METRICS] = {.path = METRICS_PATH},
        [STEP_LOGIN] = {.path = "/v3/auth/authenticate"},
        [STEP_MEMBERS] = {.path = "/v3/cluster/member/list", .body = "{}"},
        [STEP_RANGE] = {.path = "/v3/kv/range", .body = "{\"key\":\"AA==\",\"count_only\":true}"},
        [STEP_READYZ] = {.path = "/readyz"},
        [STEP_HEALTH] = {.path = "/health?serializable=true"},
    };
    Usec timeout = prober->host->settings->timeout;
    Call call = calls[step];
    if (step == STEP_LOGIN)
        call.body = prober->keyring.credentials.login.data;
    call.url = prober_place(prober, prober->session.metrics_elsewhere && !call.body ? PLACE_METRICS_URL : PLACE_URL);
    call.token = call.body ? prober->token : NULL;
    call.anonymous = cycle_is_nameless(prober) && !prober->session.auth_off;
    call.timeout = PATIENCE * timeout;
    if (step == STEP_HELLO || step == STEP_AUTH || step == STEP_VERSION)
        call.url = prober_place(prober, PLACE_URL);
    if (step == STEP_AUTH && prober_place(prober, PLACE_GRPC_URL))
        call.url = prober_place(prober, PLACE_GRPC_URL);
    /* The verdict is due within `timeout`, and the status is asked once more before it. */
    if (step_waits_for_quorum(step)) {
        prober->facts.deadline = timeout * 2 / 3;
        call.deadline = call.body ? prober->facts.deadline : 0;
        call.timeout = call.body ? timeout * 4 / 5 : prober->facts.deadline;
    }
    prober->step = step;
    HttpClient **client = call.grpc ? &prober->grpc : &prober->client;
    if (!*client)
        *client = http_new(prober->host->loop, &prober->keyring.credentials.tls, on_reply, prober);
    prober_call(prober, *client, call);
}

void cycle_begin(Prober *prober)
{
    if (clock_monotonic() < prober->session.status_due)
        cycle_send(prober, STEP_VERSION);
    else if (auth_wants_test(prober))
        cycle_send(prober, prober->session.greeted ? STEP_AUTH : STEP_HELLO);
    else
        cycle_send(prober, STEP_STATUS);
}

bool cycle_restart_once(Prober *prober)
{
    if (prober->cycle.restarted)
        return false;
    prober->cycle.restarted = true;
    cycle_begin(prober);
    return true;
}

void cycle_reject(Prober *prober, Verdict why)
{
    prober->session.rejected_until = clock_monotonic() + REJECTED_PAUSE;
    prober_conclude(prober, CONTACT_BLIND, why);
}

void cycle_bad_reply(Prober *prober, const HttpReply *reply, const char *what)
{
    /* The body is never shown: it may hold a token, or echo the password. */
    prober_conclude(prober, CONTACT_ANSWERED,
                    verdict(REASON_BAD_REPLY,
                            "%s answered the request for %s with HTTP %d and not as etcd does: check url",
                            prober_place(prober, PLACE_URL), what, reply->status));
}

void cycle_finish(Prober *prober)
{
    EtcdFacts *facts = &prober->facts;
    facts->why_metrics = prober->session.why_metrics;
    facts->just_started = prober_just_started(prober);
    facts->login_withheld = prober->session.auth_on && keyring_withholds_login(&prober->keyring);
    if (prober->cycle.has_read)
        facts->quorum_gone = facts->status.leader != prober->cycle.leader || facts->status.term != prober->cycle.term ||
                             peers_quorum_gone(&prober->peers, prober->cycle.started);
    prober_report_status(prober);
    prober_conclude(prober, CONTACT_ANSWERED, etcd_judge(facts));
}

static void on_failed_transfer(Prober *prober, const HttpReply *reply)
{
    Transfer transfer = reply->transfer;
    const ProbeHost *host = prober->host;
    if (transfer == TRANSFER_TIMED_OUT && step_waits_for_quorum(prober->step)) {
        read_finish(prober, READ_TIMED_OUT);
    } else if (transfer == TRANSFER_TIMED_OUT) {
        cycle_begin(prober);
    } else if (prober->session.metrics_elsewhere && prober->step == STEP_METRICS) {
        prober_forget_session(prober);
        prober_conclude(prober, CONTACT_ANSWERED,
                        verdict(REASON_BAD_REPLY,
                                "%s has no status or metrics, and %s failed: check url and metrics_url",
                                prober_place(prober, PLACE_URL), prober_place(prober, PLACE_METRICS_URL)));
    } else if (transfer == TRANSFER_REFUSED) {
        prober_forget_session(prober);
        prober_conclude(prober, CONTACT_REFUSED,
                        verdict(REASON_DOWN, "nothing listens on %s", prober_place(prober, PLACE_URL)));
    } else if ((transfer == TRANSFER_CLOSED || transfer == TRANSFER_BROKEN) && !prober->cycle.confirming &&
               !prober->session.rejected_until) {
        /* If its process is dying, the next try is refused. */
        prober->cycle.confirming = true;
        prober->step = STEP_PAUSE;
        timer_arm(prober->timer, host->settings->timeout / 6);
    } else {
        Verdict why = etcd_judge_transfer(reply, &host->target->place);
        if (why.reason == REASON_BAD_REPLY)
            prober_conclude(prober, CONTACT_ANSWERED, why);
        else if (transfer == TRANSFER_NOT_SENT || transfer == TRANSFER_FORBIDDEN || transfer == TRANSFER_PATH_STUCK)
            prober_conclude(prober, CONTACT_BLIND, why);
        else
            cycle_reject(prober, why);
    }
}

static void on_reply(void *owner, const HttpReply *reply)
{
    static StepHandler *const handlers[STEP_COUNT] = {
        [STEP_STATUS] = step_on_status, [STEP_VERSION] = step_on_version, [STEP_METRICS] = step_on_metrics,
        [STEP_LOGIN] = step_on_login,   [STEP_MEMBERS] = step_on_members, [STEP_RANGE] = step_on_range,
        [STEP_READYZ] = step_on_readyz, [STEP_HEALTH] = step_on_health,   [STEP_HELLO] = step_on_hello,
    };
    Prober *prober = owner;
    if (prober->step == STEP_AUTH) {
        step_on_auth(prober, reply);
        return;
    }
    if (reply->transfer != TRANSFER_DONE) {
        on_failed_transfer(prober, reply);
        return;
    }
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_DENIED) {
        prober->session.auth_on = true;
        prober->session.auth_off = false;
    }
    if (prober->token && answer == ANSWER_BAD_TOKEN) {
        free(TAKE(prober->token));
        cycle_begin(prober);
    } else {
        handlers[prober->step](prober, reply);
    }
}
