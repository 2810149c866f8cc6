/* The steps that make a linearizable read: a range, or else /readyz, and then /health for the alarms. */
#include "probes/etcd/cycle.h"

void read_finish(Prober *prober, Read read)
{
    prober->facts.read = read;
    prober->session.read_disturbs = read == READ_TIMED_OUT;
    prober->cycle.has_read = read == READ_TIMED_OUT;
    prober->cycle.leader = prober->facts.status.leader;
    prober->cycle.term = prober->facts.status.term;
    if (read == READ_TIMED_OUT)
        cycle_begin(prober);
    else
        cycle_finish(prober);
}

static bool may_read(Prober *prober)
{
    return !prober->session.read_disturbs ||
           probe_may_disturb(prober->host, &prober->session.disturbed_at, clock_monotonic());
}

void read_begin(Prober *prober)
{
    Session *session = &prober->session;
    const Status *status = &prober->facts.status;
    bool by_range = session->gateway && !session->range_logs;
    /* /readyz cannot be told to fail at once without a leader, so it follows only fresh news of one. */
    bool fresh = !session->why_metrics || session->metrics_at >= prober->cycle.started;
    if (!status->has_leader || status->learner || status->defragmenting || (!by_range && session->no_readyz)) {
        read_finish(prober, READ_NOT_MADE);
    } else if ((!by_range && !fresh) || !may_read(prober)) {
        cycle_finish(prober);
    } else if (session->gateway && auth_wants_login(prober)) {
        cycle_send(prober, STEP_LOGIN);
    } else {
        cycle_send(prober, by_range ? STEP_RANGE : STEP_READYZ);
    }
}

void read_failed(Prober *prober, const HttpReply *reply, const char *what)
{
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_LEADER_CHANGED && cycle_restart_once(prober))
        return;
    if (answer == ANSWER_NO_LEADER || answer == ANSWER_LEADER_CHANGED)
        read_finish(prober, READ_NO_LEADER);
    else if (answer == ANSWER_TIMED_OUT)
        read_finish(prober, READ_TIMED_OUT);
    else
        cycle_bad_reply(prober, reply, what);
}

/* Before 3.4.29, and with the v2 API on, /health writes to raft; exactly there, /readyz is missing. */
static void check_alarms(Prober *prober)
{
    Session *session = &prober->session;
    prober->facts.read = READ_DONE;
    session->read_disturbs = false;
    if (prober->facts.status.alarm_count == 0 ||
        probe_may_disturb(prober->host, &session->disturbed_at, clock_monotonic()))
        cycle_send(prober, STEP_HEALTH);
    else
        cycle_finish(prober);
}

void step_on_range(Prober *prober, const HttpReply *reply)
{
    Session *session = &prober->session;
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_NO_GATEWAY) {
        session->status_due = 0;
        if (cycle_restart_once(prober))
            return;
    }
    if (answer != ANSWER_OK && answer != ANSWER_DENIED) {
        read_failed(prober, reply, "a key");
        return;
    }
    /* Permission is checked after the quorum has been heard, so a denial proves as much as a result. */
    if (answer == ANSWER_DENIED && !prober->token)
        session->range_logs =
            (reply->status == 403 || cycle_is_nameless(prober)) && prober->keyring.credentials.login.length == 0;
    else if (!prober->token)
        auth_note_off(session);
    if (session->why_metrics && !session->no_readyz && session->metrics_at >= prober->cycle.started)
        cycle_send(prober, STEP_READYZ);
    else
        read_finish(prober, READ_DONE);
}

void step_on_readyz(Prober *prober, const HttpReply *reply)
{
    Session *session = &prober->session;
    if (reply->status != 200 && reply->status != 503) {
        session->no_readyz = true;
        read_finish(prober, session->gateway && !session->range_logs ? READ_DONE : READ_NOT_MADE);
    } else if (reply->status == 503 && etcd_readyz_failed_to_read(reply->body)) {
        read_finish(prober, etcd_answer(reply) == ANSWER_TIMED_OUT ? READ_TIMED_OUT : READ_NO_LEADER);
    } else if (session->why_metrics) {
        check_alarms(prober);
    } else {
        read_finish(prober, READ_DONE);
    }
}

void step_on_health(Prober *prober, const HttpReply *reply)
{
    prober->facts.status.alarm_count = 0;
    prober->facts.alarms_unseen = reply->status != 200 && reply->status != 503;
    etcd_parse_health(reply->body, &prober->facts.status);
    cycle_finish(prober);
}
