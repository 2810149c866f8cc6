/* One cycle of requests, none of which but a login writes to raft: the status, now and then the members, and a
 * linearizable read. */
#include <errno.h>

#include "probes/etcd/prober.h"
#include "probes/etcd/url.h"

/* Counted in intervals. */
#define LIST_PERIOD 5
#define METRICS_PERIOD 3
#define UNAVAILABLE_PAUSE 10
#define LOGIN_PAUSE 10

#define STATUS_PAUSE (10 * MINUTE)
#define REJECTED_PAUSE MINUTE

typedef void Handler(Prober *prober, const HttpReply *reply);

static HttpDone on_reply;

static bool is_due(const Prober *prober, Usec last, unsigned intervals)
{
    Usec interval = prober->host->settings->interval;
    return last == 0 || elapsed(clock_monotonic(), last) >= intervals * interval - interval / 2;
}

/* The gateway lets such a client in with auth on, and then calls etcd under etcd's own certificate. */
static bool is_nameless(const Prober *prober)
{
    EtcdUrl url;
    return prober->keyring.credentials.nameless && etcd_url_parse(prober_place(prober, PLACE_URL), &url) == 0 &&
           url.tls;
}

static void send_step(Prober *prober, Step step)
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
    call.anonymous = is_nameless(prober) && !prober->session.auth_off;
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

/* Where there is a user, the first login tells. The test goes on while auth is off, as it may be switched on. */
static bool wants_auth_test(const Prober *prober)
{
    const Session *session = &prober->session;
    return is_nameless(prober) && !session->auth_test_failed && !session->auth_on &&
           (session->auth_off || prober->keyring.credentials.login.length == 0) &&
           is_due(prober, session->auth_tested_at, LIST_PERIOD);
}

void cycle_begin(Prober *prober)
{
    if (clock_monotonic() < prober->session.status_due)
        send_step(prober, STEP_VERSION);
    else if (wants_auth_test(prober))
        send_step(prober, prober->session.greeted ? STEP_AUTH : STEP_HELLO);
    else
        send_step(prober, STEP_STATUS);
}

static void note_auth_off(Session *session)
{
    session->auth_off = true;
    session->auth_on = session->range_logs = session->list_denied = false;
}

static void on_hello(Prober *prober, UNUSED const HttpReply *reply)
{
    prober->session.greeted = true;
    send_step(prober, STEP_AUTH);
}

/* A denial makes etcd log, so the test ends with its first failure. Whatever its cause, the gateway's answers tell. */
static void on_auth(Prober *prober, const HttpReply *reply)
{
    Session *session = &prober->session;
    session->auth_tested_at = clock_monotonic();
    if (reply->transfer != TRANSFER_TIMED_OUT) {
        /* A call that fails has no message. */
        session->auth_off =
            reply->transfer == TRANSFER_DONE && reply->status == 200 && reply->length > 0 && reply->body[0] == 0;
        session->auth_test_failed = !session->auth_off;
    }
    if (session->auth_test_failed)
        http_free(TAKE(prober->grpc));
    send_step(prober, STEP_STATUS);
}

static bool restart_once(Prober *prober)
{
    if (prober->cycle.restarted)
        return false;
    prober->cycle.restarted = true;
    cycle_begin(prober);
    return true;
}

static void reject(Prober *prober, Verdict why)
{
    prober->session.rejected_until = clock_monotonic() + REJECTED_PAUSE;
    prober_conclude(prober, CONTACT_BLIND, why);
}

static void bad_reply(Prober *prober, const HttpReply *reply, const char *what)
{
    /* The body is never shown: it may hold a token, or echo the password. */
    prober_conclude(prober, CONTACT_ANSWERED,
                    verdict(REASON_BAD_REPLY,
                            "%s answered the request for %s with HTTP %d and not as etcd does: check url",
                            prober_place(prober, PLACE_URL), what, reply->status));
}

static void finish(Prober *prober)
{
    EtcdFacts *facts = &prober->facts;
    facts->why_metrics = prober->session.why_metrics;
    facts->just_started = prober_just_started(prober);
    facts->quorum_gone = facts->read == READ_TIMED_OUT && peers_quorum_gone(&prober->peers);
    prober_report_status(prober);
    prober_conclude(prober, CONTACT_ANSWERED, etcd_judge(facts));
}

static void finish_read(Prober *prober, Read read)
{
    prober->facts.read = read;
    prober->session.read_disturbs = read == READ_TIMED_OUT;
    prober->cycle.has_read = read == READ_TIMED_OUT;
    if (read == READ_TIMED_OUT)
        cycle_begin(prober);
    else
        finish(prober);
}

static bool wants_login(const Prober *prober)
{
    return prober->keyring.credentials.login.length > 0 && !prober->token && !prober->session.auth_off &&
           is_due(prober, prober->session.login_at, LOGIN_PAUSE);
}

static bool may_read(Prober *prober)
{
    return !prober->session.read_disturbs ||
           probe_may_disturb(prober->host, &prober->session.disturbed_at, clock_monotonic());
}

static void read_step(Prober *prober)
{
    Session *session = &prober->session;
    const Status *status = &prober->facts.status;
    bool by_range = session->gateway && !session->range_logs;
    /* /readyz cannot be told to fail at once without a leader, so it follows only fresh news of one. */
    bool fresh = !session->why_metrics || session->metrics_at >= prober->cycle.started;
    if (!status->has_leader || status->learner || status->defragmenting || (!by_range && session->no_readyz)) {
        finish_read(prober, READ_NOT_MADE);
    } else if ((!by_range && !fresh) || !may_read(prober)) {
        finish(prober);
    } else if (session->gateway && wants_login(prober)) {
        send_step(prober, STEP_LOGIN);
    } else {
        send_step(prober, by_range ? STEP_RANGE : STEP_READYZ);
    }
}

static void after_status(Prober *prober)
{
    prober->session.answered = true;
    /* A read that the whole client port sat out says nothing about the disk. */
    if (prober->cycle.has_read && prober->cycle.interrupted && !prober->cycle.restarted) {
        prober->cycle.restarted = true;
        prober->cycle.has_read = prober->session.read_disturbs = false;
    }
    if (prober->cycle.has_read)
        finish(prober);
    else if (prober->session.gateway && !prober->facts.status.learner && !prober->session.list_denied &&
             is_due(prober, prober->session.listed_at, LIST_PERIOD))
        send_step(prober, STEP_MEMBERS);
    else
        read_step(prober);
}

static void fall_back(Prober *prober, bool gateway, const char *why, Usec pause)
{
    prober->session.gateway = gateway;
    prober->session.why_metrics = why;
    prober->session.status_due = clock_monotonic() + pause;
    send_step(prober, STEP_METRICS);
}

static void on_status(Prober *prober, const HttpReply *reply)
{
    Status status;
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_OK && etcd_parse_status(reply->body, reply->length, &status) == 0) {
        if (prober->session.gateway && prober->session.why_metrics && !prober->token)
            note_auth_off(&prober->session); /* it was denied before */
        prober->facts.status = status;
        prober->facts.alarms_unseen = false;
        prober->session.gateway = true;
        prober->session.why_metrics = NULL;
        after_status(prober);
    } else if (answer == ANSWER_WANTS_TLS) {
        reject(prober, verdict(REASON_PROBE_REJECTED, "%s expects TLS: change url to https://",
                               prober_place(prober, PLACE_URL)));
    } else if (answer == ANSWER_NO_GATEWAY) {
        fall_back(prober, false,
                  reply->status == 404 ? "its gRPC gateway is off"
                                       : "its gateway refuses a client certificate with a common name",
                  STATUS_PAUSE);
    } else if (answer == ANSWER_UNAVAILABLE) {
        fall_back(prober, false, "its gateway cannot reach it (its server certificate needs the clientAuth usage)",
                  UNAVAILABLE_PAUSE * prober->host->settings->interval);
    } else if (answer == ANSWER_DENIED) {
        fall_back(prober, true, prober->token ? "its status is for etcd's root role only" : "its status needs a login",
                  STATUS_PAUSE);
    } else {
        bad_reply(prober, reply, "its status");
    }
}

static void on_version(Prober *prober, UNUSED const HttpReply *reply)
{
    bool well = prober->last.verdict.level == LEVEL_OK && !prober->troubled_since && !prober->cycle.has_read;
    if (!well || is_due(prober, prober->session.metrics_at, METRICS_PERIOD))
        send_step(prober, STEP_METRICS);
    else
        after_status(prober);
}

static void on_metrics(Prober *prober, const HttpReply *reply)
{
    Status status, *known = &prober->facts.status;
    if (reply->status == 200 && etcd_parse_metrics(reply->body, &status) == 0) {
        /* An alarm stands until /health is asked again. */
        for (size_t i = 0; prober->session.metrics_at && i < known->alarm_count; i++)
            status.alarms[status.alarm_count++] = known->alarms[i];
        prober->facts.alarms_unseen = prober->facts.alarms_unseen || !prober->session.metrics_at;
        *known = status;
        prober->session.metrics_at = clock_monotonic();
        prober->session.quota_asked = true;
        after_status(prober);
    } else if (!prober->session.metrics_elsewhere && prober_place(prober, PLACE_METRICS_URL)) {
        prober->session.metrics_elsewhere = true;
        send_step(prober, STEP_METRICS);
    } else {
        prober->session.status_due = 0;
        prober->session.metrics_elsewhere = false;
        bad_reply(prober, reply, "its status and its metrics");
    }
}

static void on_members(Prober *prober, const HttpReply *reply)
{
    prober->session.listed_at = clock_monotonic();
    Membership *listed = &prober->cycle.listed;
    membership_clear(listed);
    int r = reply->status == 200 ? etcd_parse_members(reply->body, reply->length, listed) : -EBADMSG;
    prober->session.list_given = r == 0;
    prober->session.list_denied = etcd_answer(reply) == ANSWER_DENIED;
    if (r < 0)
        prober->host->target->report.membership.stale = true;
    else if (prober->host->once)
        prober_report_members(prober, false); /* so that the others are asked while the read takes its time */
    read_step(prober);
}

static void on_failed_read(Prober *prober, const HttpReply *reply, const char *what)
{
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_LEADER_CHANGED && restart_once(prober))
        return;
    if (answer == ANSWER_NO_LEADER || answer == ANSWER_LEADER_CHANGED)
        finish_read(prober, READ_NO_LEADER);
    else if (answer == ANSWER_TIMED_OUT)
        finish_read(prober, READ_TIMED_OUT);
    else
        bad_reply(prober, reply, what);
}

static void on_login(Prober *prober, const HttpReply *reply)
{
    Answer answer = etcd_answer(reply);

    prober->session.auth_off = answer == ANSWER_AUTH_OFF;
    prober->token = answer == ANSWER_OK ? etcd_parse_token(reply->body, reply->length) : NULL;
    if (prober->token || prober->session.auth_off) {
        prober->session.login_at = clock_monotonic();
        /* What was denied may be allowed now. */
        peers_clear(&prober->peers);
        prober->session.read_disturbs = prober->session.list_denied = false;
        prober->session.status_due = prober->session.listed_at = 0;
        cycle_begin(prober);
    } else if (answer == ANSWER_BAD_PASSWORD) {
        reject(prober, verdict(REASON_PROBE_REJECTED, "etcd refused the login of %s: correct user or password_file %s",
                               prober_place(prober, PLACE_USER), prober_place(prober, PLACE_PASSWORD_FILE)));
    } else {
        on_failed_read(prober, reply, "a login");
    }
}

/* Before 3.4.29, and with the v2 API on, /health writes to raft; exactly there, /readyz is missing. */
static void check_alarms(Prober *prober)
{
    Session *session = &prober->session;
    prober->facts.read = READ_DONE;
    session->read_disturbs = false;
    if (prober->facts.status.alarm_count == 0 ||
        probe_may_disturb(prober->host, &session->disturbed_at, clock_monotonic()))
        send_step(prober, STEP_HEALTH);
    else
        finish(prober);
}

static void on_range(Prober *prober, const HttpReply *reply)
{
    Session *session = &prober->session;
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_NO_GATEWAY) {
        session->status_due = 0;
        if (restart_once(prober))
            return;
    }
    if (answer != ANSWER_OK && answer != ANSWER_DENIED) {
        on_failed_read(prober, reply, "a key");
        return;
    }
    /* Permission is checked after the quorum has been heard, so a denial proves as much as a result. */
    if (answer == ANSWER_DENIED && !prober->token)
        session->range_logs =
            (reply->status == 403 || is_nameless(prober)) && prober->keyring.credentials.login.length == 0;
    else if (!prober->token)
        note_auth_off(session);
    if (session->why_metrics && !session->no_readyz && session->metrics_at >= prober->cycle.started)
        send_step(prober, STEP_READYZ);
    else
        finish_read(prober, READ_DONE);
}

static void on_readyz(Prober *prober, const HttpReply *reply)
{
    Session *session = &prober->session;
    if (reply->status != 200 && reply->status != 503) {
        session->no_readyz = true;
        finish_read(prober, session->gateway && !session->range_logs ? READ_DONE : READ_NOT_MADE);
    } else if (reply->status == 503 && etcd_readyz_failed_to_read(reply->body)) {
        finish_read(prober, etcd_answer(reply) == ANSWER_TIMED_OUT ? READ_TIMED_OUT : READ_NO_LEADER);
    } else if (session->why_metrics) {
        check_alarms(prober);
    } else {
        finish_read(prober, READ_DONE);
    }
}

static void on_health(Prober *prober, const HttpReply *reply)
{
    prober->facts.status.alarm_count = 0;
    prober->facts.alarms_unseen = reply->status != 200 && reply->status != 503;
    etcd_parse_health(reply->body, &prober->facts.status);
    finish(prober);
}

static void on_failed_transfer(Prober *prober, const HttpReply *reply)
{
    Transfer transfer = reply->transfer;
    const ProbeHost *host = prober->host;
    if (transfer == TRANSFER_TIMED_OUT && step_waits_for_quorum(prober->step)) {
        finish_read(prober, READ_TIMED_OUT);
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
        else if (transfer == TRANSFER_NOT_SENT || transfer == TRANSFER_FORBIDDEN)
            prober_conclude(prober, CONTACT_BLIND, why);
        else
            reject(prober, why);
    }
}

static void on_reply(void *owner, const HttpReply *reply)
{
    static Handler *const handlers[STEP_COUNT] = {
        [STEP_STATUS] = on_status, [STEP_VERSION] = on_version, [STEP_METRICS] = on_metrics,
        [STEP_LOGIN] = on_login,   [STEP_MEMBERS] = on_members, [STEP_RANGE] = on_range,
        [STEP_READYZ] = on_readyz, [STEP_HEALTH] = on_health,   [STEP_HELLO] = on_hello,
    };
    Prober *prober = owner;
    if (prober->step == STEP_AUTH) {
        on_auth(prober, reply);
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
