/* Asks one Ceph daemon over its admin socket. Each poll marks the questions that are due; they go out one at a time,
 * those that the verdict needs first. */
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "probes/ceph/monmap.h"
#include "probes/ceph/names.h"
#include "probes/ceph/questions.h"

enum {
    METRIC_MON_IN_QUORUM,
    METRIC_SLOW_OPS,
    METRIC_UNHEALTHY_WORKERS,
    METRIC_HTTP_STATUS
};

static const Metric metrics[] = {
    [METRIC_MON_IN_QUORUM] = {"ceph_mon_in_quorum", "Whether a mon is in quorum, as this mon sees it.", "mon"},
    [METRIC_SLOW_OPS] = {"ceph_slow_ops", "Operations blocked for longer than osd_op_complaint_time.", NULL},
    [METRIC_UNHEALTHY_WORKERS] = {"ceph_unhealthy_workers", "Worker threads that missed their heartbeat.", NULL},
    [METRIC_HTTP_STATUS] = {"ceph_rgw_http_status", "The status of the last request to the gateway; 0 if it failed.",
                            NULL},
};

static void measure_facts(const CephProbe *probe)
{
    const CephFacts *facts = &probe->facts;
    Report *report = &probe->host->target->report;
    Measurements *measurements = &report->measurements;
    measurements_clear(measurements);
    if (facts->kind == KIND_OSD && ceph_is_working(facts) && !facts->slow_ops_overflow)
        measure(measurements, &metrics[METRIC_SLOW_OPS], NULL, (double)facts->slow_ops);
    if (facts->workers > 0)
        measure(measurements, &metrics[METRIC_UNHEALTHY_WORKERS], NULL, (double)facts->unhealthy_workers);
    if (facts->gateway.state != GATEWAY_UNTRIED && facts->gateway.state != GATEWAY_UNCHECKED)
        measure(measurements, &metrics[METRIC_HTTP_STATUS], NULL, (double)facts->gateway.status);
    EACH (mon, &report->membership)
        if (mon->self || !report->membership.stale)
            measure(measurements, &metrics[METRIC_MON_IN_QUORUM], mon->name, mon->healthy == TRUTH_TRUE);
}

static void conclude(CephProbe *probe, const Outcome *outcome)
{
    probe->owed = probe->overdue = false;
    probe->host->concluded(probe->host, outcome);
}

static void conclude_answered(CephProbe *probe)
{
    CephFacts *facts = &probe->facts;
    const Process *process = &probe->host->target->process;
    if (facts->kind == KIND_RGW)
        facts->age = process->pid ? process_age(process) : elapsed(clock_monotonic(), probe->created);

    /* A daemon that has told its state is judged by that, whatever it makes of `version`. */
    const char *fault =
        probe->state_fault.text[0] || facts->state[0] ? probe->state_fault.text : probe->version_fault.text;
    Outcome outcome = {.contact = CONTACT_ANSWERED};
    outcome.verdict = *fault ? verdict(REASON_BAD_REPLY, "%s; see the daemon's log", fault) : ceph_judge(facts);
    outcome.established = !*fault && (facts->state[0] || facts->kind == KIND_MGR || kind_is_ceph_client(facts->kind));
    probe->introduced = true;
    measure_facts(probe);
    conclude(probe, &outcome);
}

/* What answers next may be another daemon, even under the same pid: a mgr or an MDS that loses its role executes
 * itself anew. */
static void forget_daemon(CephProbe *probe)
{
    gateway_free(TAKE(probe->gateway));
    counters_clear(&probe->counters);
    probe->facts = (CephFacts){.kind = probe->facts.kind};
    probe->due = probe->lacks = 0;
    probe->counters_round = probe->work_round = probe->memory_at = 0;
    probe->introduced = probe->retried = false;
    probe->state_fault.text[0] = '\0';
    measurements_clear(&probe->host->target->report.measurements);
}

static void conclude_unreached(CephProbe *probe, int code)
{
    Outcome outcome = {.contact = CONTACT_REFUSED};
    const char *path = probe->host->target->place.at[PLACE_SOCKET];
    if (code == -EACCES || code == -EPERM)
        outcome = (Outcome){CONTACT_BLIND,
                            verdict(REASON_PERMISSION_DENIED, "cannot connect to %s: %s; run storvigil as root", path,
                                    errno_text(code)),
                            false};
    else if (code != -ECONNREFUSED && code != -ENOENT && code != -ENOTDIR && code != -ESRCH)
        outcome = (Outcome){CONTACT_BLIND, verdict_cannot(code, "connect to %s", path), false};
    forget_daemon(probe);
    conclude(probe, &outcome);
}

static bool can_conclude(const CephProbe *probe)
{
    if (probe->caller.stuck)
        return false;
    if (probe->introduced)
        return !(probe->due & FOR_HEALTH);
    /* A gateway that is slow over its first request is not silent, so that wait ends at the next poll. */
    bool awaits_gateway = gateway_is_busy(probe->gateway) && !probe->overdue && !probe->host->once;
    return !(probe->due & FOR_FIRST_VERDICT) && !awaits_gateway;
}

static void advance(CephProbe *probe)
{
    if (caller_is_busy(&probe->caller) || !probe->due)
        return;
    if (probe->host->target->place.at[PLACE_SOCKET])
        ceph_ask(probe);
    else
        conclude_unreached(probe, -ENOENT);
}

static void on_sent(void *userdata, int result, pid_t peer)
{
    CephProbe *probe = userdata;
    if (result == 0 && BIT(probe->asking) & FOR_HEALTH)
        probe->host->connected(probe->host, peer);
    else if (result < 0 && result != -EAGAIN) /* a full backlog is silence; the next poll tries again */
        conclude_unreached(probe, result);
}

/* The daemon has not been asked, so this is not its silence. The poll stays owed, as for a late reply. */
static void on_stuck(void *userdata)
{
    ProbeHost *host = ((CephProbe *)userdata)->host;
    Verdict stuck = verdict(REASON_STALE, "looking up %s is stuck: look for a frozen disk or mount",
                            host->target->place.at[PLACE_SOCKET]);
    host->concluded(host, &(Outcome){.contact = CONTACT_BLIND, .verdict = stuck});
}

static void on_gateway_changed(void *owner)
{
    CephProbe *probe = owner;
    /* While the socket is silent, a conclusion would pass for an answer from it. */
    if (can_conclude(probe))
        conclude_answered(probe);
    probe->host->reported(probe->host);
}

static void on_reply(Asok *asok, int result, const Buffer *body)
{
    CephProbe *probe = asok->userdata;
    const Process *process = &probe->host->target->process;
    if (result == -EPIPE && process->pid && !process_is_running(process)) {
        conclude_unreached(probe, -ESRCH);
        return;
    }
    /* A daemon that shuts down drops its waiting connections, and refuses the next. */
    probe->retried = result == -EPIPE && !probe->retried;
    if (probe->retried) {
        advance(probe);
        return;
    }

    ceph_take_reply(probe, result, body);
    if ((probe->owed || BIT(probe->asking) & FOR_WORK) && can_conclude(probe))
        conclude_answered(probe);
    advance(probe);
}

/* mon_status and an MDS's status are logged, and so is every command that the daemon does not know. In between,
 * `version` shows that it still answers. */
static Question choose_health_question(CephProbe *probe, Usec now)
{
    Kind kind = probe->facts.kind;
    bool lacking = probe->lacks & BIT(ASK_STATE);
    if (!ceph_state_command(kind))
        return ASK_VERSION;
    if (lacking && probe->has_help)
        return ASK_HELP;
    bool logged = lacking || kind == KIND_MON || kind == KIND_MDS;
    return !logged || probe_may_disturb(probe->host, &probe->disturbed_at, now) ? ASK_STATE : ASK_VERSION;
}

static void plan(CephProbe *probe, Usec now)
{
    ProbeHost *host = probe->host;
    Kind kind = probe->facts.kind;
    if (probe->introduced) {
        probe->due |= BIT(choose_health_question(probe, now));
    } else {
        probe->due |= BIT(ASK_VERSION) | BIT(ASK_HELP) | BIT(ASK_FSID);
        probe->disturbed_at = now;
    }
    if (ceph_memory_option(kind) &&
        (!probe->memory_at || elapsed(now, probe->memory_at) >= host->settings->host_interval)) {
        probe->due |= BIT(ASK_MEMORY);
        probe->memory_at = now;
    }
    if (kind == KIND_RGW && !probe->gateway)
        probe->gateway = gateway_new(host, &probe->facts.gateway, on_gateway_changed, probe);
    if (kind == KIND_RGW && !gateway_is_busy(probe->gateway) && !(probe->due & FOR_GATEWAY) &&
        (!probe->introduced || probe_may_disturb(host, &probe->disturbed_at, now)))
        probe->due |= FOR_GATEWAY;
}

static void plan_counters(CephProbe *probe)
{
    if (!probe->host->settings->ceph.counters || probe->host->once) {
        counters_clear(&probe->counters);
        probe->counters_round = 0;
    } else if (probe->introduced && !(probe->due & ~FOR_FIRST_VERDICT) &&
               ceph_begin_round(probe, &probe->counters_round)) {
        probe->due |= BIT(probe->lacks & BIT(ASK_COUNTER_DUMP) ? ASK_PERF_DUMP : ASK_COUNTER_DUMP);
    }
}

static void poll_daemon(void *self)
{
    CephProbe *probe = self;
    probe->overdue = probe->owed;
    probe->owed = true;
    if (!probe->overdue) {
        plan(probe, clock_monotonic());
        plan_counters(probe);
    } else if (can_conclude(probe)) {
        conclude_answered(probe);
    }
    if (probe->caller.stuck)
        on_stuck(probe);
    advance(probe);
}

static bool is_busy(const void *self)
{
    return gateway_is_busy(((const CephProbe *)self)->gateway);
}

static bool is_up(const CephProbe *probe)
{
    Reason reason = probe->host->target->results[CHECK_DAEMON].verdict.reason;
    return probe->introduced && reason != REASON_UNRESPONSIVE && reason != REASON_BAD_REPLY && !probe->caller.stuck &&
           reason_is_live(reason);
}

static bool is_listed(const CephProbe *probe)
{
    const Target *target = probe->host->target;
    return !target_is_dormant(target) &&
           (probe->introduced || target->results[CHECK_DAEMON].verdict.reason != REASON_PENDING);
}

static void on_verdicts_changed(void *self)
{
    CephProbe *probe = self;
    Target *target = probe->host->target;
    bool up = is_up(probe);
    if (!up && target->results[CHECK_DAEMON].verdict.reason != REASON_PENDING) {
        /* A mon that we cannot ask may well be in quorum. */
        if (target->kind == KIND_MON)
            ceph_doubt_membership(&target->report.membership, target_is_live(target) ? TRUTH_UNKNOWN : TRUTH_FALSE,
                                  clock_wall());
        measurements_clear(&target->report.measurements);
    }
    Presence presence = up ? PRESENCE_UP : is_listed(probe) ? PRESENCE_DOWN : PRESENCE_NONE;
    if (presence != probe->presence) {
        probe->presence = presence;
        ceph_note_counters_changed(probe);
    }
}

static void *create(ProbeHost *host)
{
    CephProbe *probe = NEW(CephProbe);
    probe->host = host;
    probe->caller = (Caller){.asok = {.replied = on_reply, .userdata = probe},
                             .loop = host->loop,
                             .jobs = host->jobs,
                             .sent = on_sent,
                             .got_stuck = on_stuck};
    probe->facts.kind = host->target->kind;
    probe->created = clock_monotonic();
    host->counters_changed = true;
    return probe;
}

static void destroy(void *self)
{
    CephProbe *probe = self;
    if (!probe)
        return;
    caller_close(&probe->caller);
    gateway_free(probe->gateway);
    counters_clear(&probe->counters);
    cJSON_Delete(probe->dump);
    free(probe->frontends);
    free(probe->apis);
    free(probe);
}

const Probe ceph_probe = {
    .create = create,
    .poll = poll_daemon,
    .busy = is_busy,
    .verdicts_changed = on_verdicts_changed,
    .destroy = destroy,
    .metrics = metrics,
    .metric_count = COUNT_OF(metrics),
};

void ceph_write_counters(void *const *probes, size_t count, Buffer *page)
{
    AUTO_FREE CounterSource *sources = xcalloc(count + 1, sizeof(*sources));
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const CephProbe *probe = probes[i];
        const Target *target = probe->host->target;
        if (is_listed(probe))
            sources[used++] = (CounterSource){target->name, is_up(probe), &probe->counters};
    }
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof(hostname) - 1);
    counters_write(sources, used, hostname, page);
}
