/* The steps that get a member's account of itself, from its status or else its metrics, and its list of members. */
#include <errno.h>

#include "probes/etcd/cycle.h"

/* Counted in intervals. */
#define LIST_PERIOD 5
#define METRICS_PERIOD 3
#define UNAVAILABLE_PAUSE 10

#define STATUS_PAUSE (10 * MINUTE)

static void after_status(Prober *prober)
{
    prober->session.answered = true;
    /* A read that the whole client port sat out says nothing about the disk. */
    if (prober->cycle.has_read && prober->cycle.interrupted && !prober->cycle.restarted) {
        prober->cycle.restarted = true;
        prober->cycle.has_read = prober->session.read_disturbs = false;
    }
    if (prober->cycle.has_read)
        cycle_finish(prober);
    else if (prober->session.gateway && !prober->facts.status.learner && !prober->session.list_denied &&
             cycle_is_due(prober, prober->session.listed_at, LIST_PERIOD))
        cycle_send(prober, STEP_MEMBERS);
    else
        read_begin(prober);
}

static void fall_back(Prober *prober, bool gateway, const char *why, Usec pause)
{
    prober->session.gateway = gateway;
    prober->session.why_metrics = why;
    prober->session.status_due = clock_monotonic() + pause;
    cycle_send(prober, STEP_METRICS);
}

void step_on_status(Prober *prober, const HttpReply *reply)
{
    Status status;
    Answer answer = etcd_answer(reply);
    if (answer == ANSWER_OK && etcd_parse_status(reply->body, reply->length, &status) == 0) {
        if (prober->session.gateway && prober->session.why_metrics && !prober->token)
            auth_note_off(&prober->session); /* it was denied before */
        prober->facts.status = status;
        prober->facts.alarms_unseen = false;
        prober->session.gateway = true;
        prober->session.why_metrics = NULL;
        after_status(prober);
    } else if (answer == ANSWER_WANTS_TLS) {
        cycle_reject(prober, verdict(REASON_PROBE_REJECTED, "%s expects TLS: change url to https://",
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
        cycle_bad_reply(prober, reply, "its status");
    }
}

void step_on_version(Prober *prober, UNUSED const HttpReply *reply)
{
    bool well = prober->last.verdict.level == LEVEL_OK && !prober->troubled_since && !prober->cycle.has_read;
    if (!well || cycle_is_due(prober, prober->session.metrics_at, METRICS_PERIOD))
        cycle_send(prober, STEP_METRICS);
    else
        after_status(prober);
}

void step_on_metrics(Prober *prober, const HttpReply *reply)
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
        cycle_send(prober, STEP_METRICS);
    } else {
        prober->session.status_due = 0;
        prober->session.metrics_elsewhere = false;
        cycle_bad_reply(prober, reply, "its status and its metrics");
    }
}

void step_on_members(Prober *prober, const HttpReply *reply)
{
    prober->session.listed_at = clock_monotonic();
    Membership *listed = &prober->cycle.listed;
    membership_clear(listed);
    int r = reply->status == 200 ? etcd_parse_members(reply->body, reply->length, listed) : -EBADMSG;
    prober->session.list_given = r == 0;
    prober->session.list_denied = etcd_answer(reply) == ANSWER_DENIED;
    Membership *known = &prober->host->target->report.membership;
    if (r == -E2BIG) {
        strings_clear(&known->problems);
        *LIST_ADD(&known->problems) = xasprintf("skipped a list of more than %d members: remove some", MEMBER_LIMIT);
    }
    if (r < 0)
        known->stale = true;
    else if (prober->host->once)
        prober_report_members(prober, false); /* so that the others are asked while the read takes its time */
    read_begin(prober);
}
