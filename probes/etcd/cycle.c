/* One cycle of requests, none of which but a login writes to raft: the status, now and then the members, and a
 * linearizable read. */
#include <errno.h>

#include "probes/etcd/watch.h"

/* Counted in intervals. */
#define LIST_PERIOD 5
#define METRICS_PERIOD 3
#define UNAVAILABLE_PAUSE 10

#define STATUS_PAUSE (10 * MINUTE)
#define REJECTED_PAUSE MINUTE

typedef void Handler(Watch *watch, const HttpReply *reply);

static bool is_due(const Watch *watch, Usec last, unsigned intervals)
{
    Usec interval = watch->host->settings->interval;
    return last == 0 || elapsed(clock_monotonic(), last) >= intervals * interval - interval / 2;
}

static void send_step(Watch *watch, Step step)
{
    static const Call calls[STEP_COUNT] = {
        [STEP_STATUS] = {.path = STATUS_PATH, .body = "{}"},
        [STEP_VERSION] = {.path = "/version"},
        [STEP_METRICS] = {.path = METRICS_PATH},
        [STEP_LOGIN] = {.path = "/v3/auth/authenticate"},
        [STEP_MEMBERS] = {.path = "/v3/cluster/member/list", .body = "{}"},
        [STEP_RANGE] = {.path = "/v3/kv/range", .body = "{\"key\":\"AA==\",\"count_only\":true}"},
        [STEP_READYZ] = {.path = "/readyz"},
        [STEP_HEALTH] = {.path = "/health?serializable=true"},
    };
    Usec timeout = watch->host->settings->timeout;
    Call call = calls[step];
    call.url = watch_place(watch, watch->session.metrics_elsewhere && !call.body ? PLACE_METRICS_URL : PLACE_URL);
    call.token = call.body ? watch->token : NULL;
    call.timeout = PATIENCE * timeout;
    if (step == STEP_LOGIN || step == STEP_VERSION)
        call.url = watch_place(watch, PLACE_URL);
    if (step == STEP_LOGIN)
        call.body = watch->keyring.credentials.login.data;
    /* The verdict is due within `timeout`, and the status is asked once more before it. */
    if (step_waits_for_quorum(step)) {
        watch->facts.deadline = timeout * 2 / 3;
        call.deadline = call.body ? watch->facts.deadline : 0;
        call.timeout = call.body ? timeout * 4 / 5 : watch->facts.deadline;
    }
    watch->step = step;
    if (!watch->client)
        watch->client = http_new(watch->host->loop, &watch->keyring.credentials.tls, cycle_on_reply, watch);
    watch_call(watch, watch->client, call);
}

void cycle_begin(Watch *watch)
{
    send_step(watch, clock_monotonic() >= watch->session.status_due ? STEP_STATUS : STEP_VERSION);
}

static bool restart_once(Watch *watch)
{
    if (watch->cycle.restarted)
        return false;
    watch->cycle.restarted = true;
    cycle_begin(watch);
    return true;
}

static void reject(Watch *watch, Verdict why)
{
    watch->session.rejected_until = clock_monotonic() + REJECTED_PAUSE;
    watch_conclude(watch, CONTACT_BLIND, why);
}

static void bad_reply(Watch *watch, const HttpReply *reply, const char *what)
{
    /* The body is never shown: it may hold a token, or echo the password. */
    watch_conclude(watch, CONTACT_ANSWERED,
                   verdict(REASON_BAD_REPLY,
                           "%s answered the request for %s with HTTP %d and not as etcd does: check url",
                           watch_place(watch, PLACE_URL), what, reply->status));
}

static void finish(Watch *watch)
{
    EtcdFacts *facts = &watch->facts;
    facts->why_metrics = watch->session.why_metrics;
    facts->just_started = watch_just_started(watch);
    facts->quorum_gone = facts->read == READ_TIMED_OUT && peers_quorum_gone(&watch->peers);
    report_status(watch);
    watch_conclude(watch, CONTACT_ANSWERED, etcd_judge(facts));
}

static void finish_read(Watch *watch, Read read)
{
    watch->facts.read = read;
    watch->session.read_disturbs = read == READ_TIMED_OUT;
    watch->cycle.has_read = read == READ_TIMED_OUT;
    if (read == READ_TIMED_OUT)
        cycle_begin(watch);
    else
        finish(watch);
}

static bool wants_login(const Watch *watch)
{
    return watch->keyring.credentials.login.length > 0 && !watch->token && !watch->session.auth_off &&
           !watch->cycle.logged_in;
}

static bool may_read(Watch *watch)
{
    return !watch->session.read_disturbs ||
           probe_may_disturb(watch->host, &watch->session.disturbed_at, clock_monotonic());
}

static void read_step(Watch *watch)
{
    Session *session = &watch->session;
    const Status *status = &watch->facts.status;
    bool by_range = session->gateway && !session->range_logs;
    /* /readyz cannot be told to fail at once without a leader, so it follows only fresh news of one. */
    bool fresh = !session->why_metrics || session->metrics_at >= watch->cycle.started;
    if (!status->has_leader || status->learner || status->defragmenting || (!by_range && session->no_readyz)) {
        finish_read(watch, READ_NOT_MADE);
    } else if ((!by_range && !fresh) || !may_read(watch)) {
        finish(watch);
    } else if (session->gateway && wants_login(watch)) {
        send_step(watch, STEP_LOGIN);
    } else {
        send_step(watch, by_range ? STEP_RANGE : STEP_READYZ);
    }
}

static void after_status(Watch *watch)
{
    watch->session.answered = true;
    if (watch->cycle.has_read)
        finish(watch);
    else if (watch->session.gateway && !watch->facts.status.learner &&
             is_due(watch, watch->session.listed_at, LIST_PERIOD))
        send_step(watch, STEP_MEMBERS);
    else
        read_step(watch);
}

static void fall_back(Watch *watch, bool gateway, const char *why, Usec pause)
{
    watch->session.gateway = gateway;
    watch->session.why_metrics = why;
    watch->session.status_due = clock_monotonic() + pause;
    send_step(watch, STEP_METRICS);
}

static void on_status(Watch *watch, const HttpReply *reply)
{
    Status status;
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_OK && etcd_parse_status(reply->body, reply->length, &status) == 0) {
        watch->facts.status = status;
        watch->facts.alarms_unseen = false;
        watch->session.gateway = true;
        watch->session.why_metrics = NULL;
        after_status(watch);
    } else if (answer == ANSWER_WANTS_TLS) {
        reject(watch,
               verdict(REASON_PROBE_REJECTED, "%s expects TLS: change url to https://", watch_place(watch, PLACE_URL)));
    } else if (answer == ANSWER_NO_GATEWAY) {
        fall_back(watch, false,
                  reply->status == 404 ? "its gRPC gateway is off"
                                       : "its gateway refuses a client certificate with a common name",
                  STATUS_PAUSE);
    } else if (answer == ANSWER_UNAVAILABLE) {
        fall_back(watch, false, "its gateway cannot reach it (its server certificate needs the clientAuth usage)",
                  UNAVAILABLE_PAUSE * watch->host->settings->interval);
    } else if (answer == ANSWER_DENIED) {
        watch->session.auth_off = false;
        fall_back(watch, true, watch->token ? "its status is for etcd's root role only" : "its status needs a login",
                  STATUS_PAUSE);
    } else {
        bad_reply(watch, reply, "its status");
    }
}

static void on_version(Watch *watch, UNUSED const HttpReply *reply)
{
    bool well = watch->last.verdict.reason == REASON_HEALTHY && !watch->troubled_since && !watch->cycle.has_read;
    if (!well || is_due(watch, watch->session.metrics_at, METRICS_PERIOD))
        send_step(watch, STEP_METRICS);
    else
        after_status(watch);
}

static void on_metrics(Watch *watch, const HttpReply *reply)
{
    Status status, *known = &watch->facts.status;
    if (reply->status == 200 && etcd_parse_metrics(reply->body, &status) == 0) {
        /* An alarm stands until /health is asked again. */
        for (size_t i = 0; watch->session.metrics_at && i < known->alarm_count; i++)
            status.alarms[status.alarm_count++] = known->alarms[i];
        watch->facts.alarms_unseen = watch->facts.alarms_unseen || !watch->session.metrics_at;
        *known = status;
        watch->session.metrics_at = clock_monotonic();
        watch->session.quota_asked = true;
        after_status(watch);
    } else if (!watch->session.metrics_elsewhere && watch_place(watch, PLACE_METRICS_URL)) {
        watch->session.metrics_elsewhere = true;
        send_step(watch, STEP_METRICS);
    } else {
        watch->session.status_due = 0;
        watch->session.metrics_elsewhere = false;
        bad_reply(watch, reply, "its status and its metrics");
    }
}

static void on_members(Watch *watch, const HttpReply *reply)
{
    watch->session.listed_at = clock_monotonic();
    Membership *listed = &watch->cycle.listed;
    membership_clear(listed);
    int r = reply->status == 200 ? etcd_parse_members(reply->body, reply->length, listed) : -EBADMSG;
    watch->session.list_given = r == 0;
    if (r < 0)
        watch->host->target->report.membership.stale = true;
    else if (watch->host->once)
        report_members(watch, false); /* so that the others are asked while the read takes its time */
    read_step(watch);
}

static void on_failed_read(Watch *watch, const HttpReply *reply, const char *what)
{
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_LEADER_CHANGED && restart_once(watch))
        return;
    if (answer == ANSWER_NO_LEADER || answer == ANSWER_LEADER_CHANGED)
        finish_read(watch, READ_NO_LEADER);
    else if (answer == ANSWER_TIMED_OUT)
        finish_read(watch, READ_TIMED_OUT);
    else
        bad_reply(watch, reply, what);
}

static void on_login(Watch *watch, const HttpReply *reply)
{
    Answer answer = etcd_answer(reply);
    watch->cycle.logged_in = true;
    watch->session.auth_off = answer == ANSWER_AUTH_OFF;
    watch->token = answer == ANSWER_OK ? etcd_parse_token(reply->body, reply->length) : NULL;
    if (watch->token || watch->session.auth_off) {
        /* What was denied may be allowed now. */
        watch->session.read_disturbs = false;
        watch->session.status_due = watch->session.listed_at = 0;
        cycle_begin(watch);
    } else if (answer == ANSWER_BAD_PASSWORD) {
        reject(watch, verdict(REASON_PROBE_REJECTED, "etcd refused the login of %s: correct user or password_file %s",
                              watch_place(watch, PLACE_USER), watch_place(watch, PLACE_PASSWORD_FILE)));
    } else {
        on_failed_read(watch, reply, "a login");
    }
}

/* Before 3.4.29, and with the v2 API on, /health writes to raft; exactly there, /readyz is missing. */
static void check_alarms(Watch *watch)
{
    Session *session = &watch->session;
    watch->facts.read = READ_DONE;
    session->read_disturbs = false;
    if (watch->facts.status.alarm_count == 0 ||
        probe_may_disturb(watch->host, &session->disturbed_at, clock_monotonic()))
        send_step(watch, STEP_HEALTH);
    else
        finish(watch);
}

static void on_range(Watch *watch, const HttpReply *reply)
{
    Session *session = &watch->session;
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_NO_GATEWAY) {
        session->status_due = 0;
        if (restart_once(watch))
            return;
    }
    if (answer != ANSWER_OK && answer != ANSWER_DENIED) {
        on_failed_read(watch, reply, "a key");
        return;
    }
    /* Permission is checked after the quorum has been heard, so a denial proves as much as a result. */
    if (answer == ANSWER_DENIED && !watch->token) {
        session->auth_off = false;
        session->range_logs = reply->status == 403 && watch->keyring.credentials.login.length == 0;
    }
    if (session->why_metrics && !session->no_readyz && session->metrics_at >= watch->cycle.started)
        send_step(watch, STEP_READYZ);
    else
        finish_read(watch, READ_DONE);
}

static void on_readyz(Watch *watch, const HttpReply *reply)
{
    Session *session = &watch->session;
    if (reply->status != 200 && reply->status != 503) {
        session->no_readyz = true;
        finish_read(watch, session->gateway && !session->range_logs ? READ_DONE : READ_NOT_MADE);
    } else if (reply->status == 503 && etcd_readyz_failed_to_read(reply->body)) {
        finish_read(watch, etcd_answer(reply) == ANSWER_TIMED_OUT ? READ_TIMED_OUT : READ_NO_LEADER);
    } else if (session->why_metrics) {
        check_alarms(watch);
    } else {
        finish_read(watch, READ_DONE);
    }
}

static void on_health(Watch *watch, const HttpReply *reply)
{
    watch->facts.status.alarm_count = 0;
    watch->facts.alarms_unseen = reply->status != 200 && reply->status != 503;
    etcd_parse_health(reply->body, &watch->facts.status);
    finish(watch);
}

static void on_failed_transfer(Watch *watch, const HttpReply *reply)
{
    Transfer transfer = reply->transfer;
    const ProbeHost *host = watch->host;
    if (transfer == TRANSFER_TIMED_OUT && step_waits_for_quorum(watch->step)) {
        finish_read(watch, READ_TIMED_OUT);
    } else if (transfer == TRANSFER_TIMED_OUT) {
        cycle_begin(watch);
    } else if (watch->session.metrics_elsewhere && watch->step == STEP_METRICS) {
        watch_forget_session(watch);
        watch_conclude(watch, CONTACT_ANSWERED,
                       verdict(REASON_BAD_REPLY,
                               "%s has no status or metrics, and %s failed: check url and metrics_url",
                               watch_place(watch, PLACE_URL), watch_place(watch, PLACE_METRICS_URL)));
    } else if (transfer == TRANSFER_REFUSED) {
        watch_forget_session(watch);
        watch_conclude(watch, CONTACT_REFUSED,
                       verdict(REASON_DOWN, "nothing listens on %s", watch_place(watch, PLACE_URL)));
    } else if ((transfer == TRANSFER_CLOSED || transfer == TRANSFER_BROKEN) && !watch->cycle.confirming &&
               !watch->session.rejected_until) {
        /* If its process is dying, the next try is refused. */
        watch->cycle.confirming = true;
        watch->step = STEP_PAUSE;
        timer_arm(watch->timer, host->settings->timeout / 6);
    } else {
        Verdict why = etcd_judge_transfer(reply, &host->target->place);
        if (why.reason == REASON_BAD_REPLY)
            watch_conclude(watch, CONTACT_ANSWERED, why);
        else if (transfer == TRANSFER_NOT_SENT || transfer == TRANSFER_FORBIDDEN)
            watch_conclude(watch, CONTACT_BLIND, why);
        else
            reject(watch, why);
    }
}

void cycle_on_reply(void *owner, const HttpReply *reply)
{
    static Handler *const handlers[STEP_COUNT] = {
        [STEP_STATUS] = on_status, [STEP_VERSION] = on_version, [STEP_METRICS] = on_metrics,
        [STEP_LOGIN] = on_login,   [STEP_MEMBERS] = on_members, [STEP_RANGE] = on_range,
        [STEP_READYZ] = on_readyz, [STEP_HEALTH] = on_health,
    };
    Watch *watch = owner;
    if (reply->transfer != TRANSFER_DONE) {
        on_failed_transfer(watch, reply);
    } else if (watch->token && etcd_answer(reply) == ANSWER_BAD_TOKEN) {
        free(TAKE(watch->token));
        cycle_begin(watch);
    } else {
        handlers[watch->step](watch, reply);
    }
}
