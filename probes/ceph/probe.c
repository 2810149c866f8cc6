/* Asks one Ceph daemon over its admin socket. Each poll marks the questions that are due; they go out one at a time,
 * those that the verdict needs first. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "probes/ceph/asok.h"
#include "probes/ceph/counters.h"
#include "probes/ceph/gateway.h"
#include "probes/ceph/monmap.h"
#include "probes/ceph/names.h"
#include "probes/ceph/reply.h"

/* Ceph refreshes its count of workers every 5 s, and ceph-exporter collects as often. */
#define INTERVALS_PER_ROUND 5

/* In the order of asking. Nothing else is ever sent. */
typedef enum Question {
    ASK_VERSION,
    ASK_HELP,
    ASK_STATE,
    ASK_WORKERS,
    ASK_BLOCKED_COUNT,
    ASK_BLOCKED_OPS,
    ASK_FSID,
    ASK_MEMORY,
    ASK_FRONTENDS,
    ASK_APIS,
    ASK_SWIFT_PREFIX,
    ASK_COUNTER_DUMP,
    ASK_COUNTER_SCHEMA,
    ASK_PERF_DUMP,
    ASK_PERF_SCHEMA,
    ASK_COUNT
} Question;

#define BIT(question) (1U << (question))
#define FOR_HEALTH (BIT(ASK_VERSION) | BIT(ASK_HELP) | BIT(ASK_STATE))
#define FOR_GATEWAY (BIT(ASK_FRONTENDS) | BIT(ASK_APIS) | BIT(ASK_SWIFT_PREFIX))
#define FOR_FIRST_VERDICT (BIT(ASK_COUNTER_DUMP) - 1)

/* On /metrics/ceph. */
typedef enum Presence {
    PRESENCE_NONE,
    PRESENCE_DOWN,
    PRESENCE_UP,
} Presence;

typedef struct CephProbe {
    ProbeHost *host;
    Asok asok;
    Question asking;
    unsigned due;    /* questions, the one in flight included */
    unsigned lacks;  /* questions that the daemon does not know */
    bool has_help;   /* it lists its commands, so a missing one can be waited for without an error in its log */
    bool retried;    /* the question in flight was cut short once already */
    bool owed;       /* a poll awaits its conclusion */
    bool overdue;    /* more than one does */
    bool introduced; /* the first cycle is over */
    Presence presence;
    Usec created, disturbed_at, memory_at;
    uint64_t work_round, counters_round;

    CephFacts facts;
    Error version_fault, state_fault; /* empty while the replies are good */
    char *frontends, *apis;
    Gateway *gateway;
    Counters counters;
    cJSON *dump; /* while its schema is being fetched */
} CephProbe;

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

/* ---- Taking replies. Each gets NULL for a reply that is no JSON object, with the cause in `code`. ---- */

typedef struct Reply {
    int code;
    const char *text;
    cJSON *json;
} Reply;

static const char *command_of(const CephProbe *probe, Question question);
static void advance(CephProbe *probe);

static const char *memory_option(Kind kind)
{
    if (kind == KIND_OSD)
        return "osd_memory_target";
    if (kind == KIND_MON)
        return "mon_memory_target";
    return kind == KIND_MDS ? "mds_cache_memory_limit" : NULL;
}

/* Rounds follow the clock, so that all probes collect together and the page changes once for all of them. */
static bool begin_round(const CephProbe *probe, uint64_t *last)
{
    uint64_t round = 1 + clock_monotonic() / (INTERVALS_PER_ROUND * probe->host->settings->interval);
    bool fresh = round != *last;
    *last = round;
    return fresh;
}

static void note_fault(const CephProbe *probe, Error *fault, int code, const Reply *reply)
{
    Error why;
    ceph_reply_explain(code, reply->text, &why);
    error_set(fault, code, "its reply to `%s` %s", command_of(probe, probe->asking), why.text);
}

static void note_fsid(CephProbe *probe, const char *fsid)
{
    if (ceph_is_fsid(fsid))
        TEXT_COPY(probe->host->target->report.cluster_id, fsid);
}

static void take_version(CephProbe *probe, Reply *reply)
{
    Report *report = &probe->host->target->report;
    const char *version = json_get_text(reply->json, "version");
    probe->version_fault.text[0] = '\0';
    if (!version) {
        note_fault(probe, &probe->version_fault, reply->code, reply);
    } else if (!probe->introduced || !text_equal(report->version, version)) {
        TEXT_COPY(report->version, version);
        ceph_version_label(report->version, report->version_label, sizeof(report->version_label));
    }
}

static void set_lacking(CephProbe *probe, Question question, bool lacking)
{
    probe->lacks = (probe->lacks & ~BIT(question)) | (lacking ? BIT(question) : 0);
}

static void take_help(CephProbe *probe, Reply *reply)
{
    static const Question optional[] = {ASK_STATE, ASK_BLOCKED_COUNT, ASK_COUNTER_DUMP};
    probe->has_help = json_get(reply->json, "version") != NULL;
    for (size_t i = 0; probe->has_help && i < COUNT_OF(optional); i++) {
        const char *command = command_of(probe, optional[i]);
        set_lacking(probe, optional[i], !command || !json_get(reply->json, command));
    }
    if (ceph_state_command(probe->facts.kind) && !(probe->has_help && probe->lacks & BIT(ASK_STATE)))
        probe->due |= BIT(ASK_STATE);
}

static void take_state(CephProbe *probe, Reply *reply)
{
    CephFacts *facts = &probe->facts;
    int r = reply->json ? ceph_read_state(facts, reply->json) : reply->code;
    probe->state_fault.text[0] = '\0';
    set_lacking(probe, ASK_STATE, r == -EOPNOTSUPP);
    if (r < 0)
        facts->state[0] = '\0';
    if (r < 0 && r != -EOPNOTSUPP)
        note_fault(probe, &probe->state_fault, r, reply);

    bool working = ceph_is_working(facts);
    note_fsid(probe, json_get_text(reply->json, "cluster_fsid"));
    if (facts->kind == KIND_MON && r == 0) {
        note_fsid(probe, json_get_text(json_get(reply->json, "monmap"), "fsid"));
        ceph_update_membership(&probe->host->target->report.membership, reply->json, working, clock_wall());
    }
    if (!working) {
        facts->unhealthy_workers = facts->slow_ops = probe->work_round = 0;
        facts->slow_ops_overflow = false;
    } else if (facts->kind == KIND_OSD && begin_round(probe, &probe->work_round)) {
        probe->due |=
            BIT(ASK_WORKERS) | BIT(probe->lacks & BIT(ASK_BLOCKED_COUNT) ? ASK_BLOCKED_OPS : ASK_BLOCKED_COUNT);
    } else if (facts->kind == KIND_MDS) {
        probe->due |= BIT(ASK_WORKERS);
    }
}

static void take_workers(CephProbe *probe, Reply *reply)
{
    const cJSON *counters = json_get(reply->json, "cct");
    probe->facts.workers = json_get_u64(counters, "total_workers");
    probe->facts.unhealthy_workers = json_get_u64(counters, "unhealthy_workers");
}

/* An OSD with operation tracking off answers with an error, and has none to report. */
static void take_blocked(CephProbe *probe, Reply *reply)
{
    if (reply->code == -EOPNOTSUPP && probe->asking == ASK_BLOCKED_COUNT) {
        set_lacking(probe, ASK_BLOCKED_COUNT, true);
        probe->due |= BIT(ASK_BLOCKED_OPS);
        return;
    }
    probe->facts.slow_ops_overflow = reply->code == -EMSGSIZE;
    if (ceph_reply_blocked_ops(reply->text, &probe->facts.slow_ops) < 0)
        probe->facts.slow_ops = 0;
}

static void take_fsid(CephProbe *probe, Reply *reply)
{
    const Target *target = probe->host->target;
    const char *fsid = json_get_text(reply->json, "fsid");
    if (ceph_is_fsid(fsid) || !target->report.cluster_id[0])
        note_fsid(probe, ceph_is_fsid(fsid) ? fsid : target->place.at[PLACE_FSID]);
}

static void take_memory(CephProbe *probe, Reply *reply)
{
    Report *report = &probe->host->target->report;
    const char *option = memory_option(probe->facts.kind);
    uint64_t bytes = json_get_u64(reply->json, option);
    if (!json_get(reply->json, option) || (bytes == report->memory_target && report->memory_option[0]))
        return;
    TEXT_COPY(report->memory_option, option);
    report->memory_target = bytes;
    probe->host->reported(probe->host);
}

static void take_frontends(CephProbe *probe, Reply *reply)
{
    text_replace(&probe->frontends, json_get_text(reply->json, "rgw_frontends"));
}

static void take_apis(CephProbe *probe, Reply *reply)
{
    text_replace(&probe->apis, json_get_text(reply->json, "rgw_enable_apis"));
}

static void take_swift_prefix(CephProbe *probe, Reply *reply)
{
    gateway_request(probe->gateway, probe->frontends, probe->apis, json_get_text(reply->json, "rgw_swift_url_prefix"));
}

static void note_counters_changed(CephProbe *probe)
{
    probe->host->counters_changed = true;
    probe->host->reported(probe->host);
}

static void take_dump(CephProbe *probe, Reply *reply)
{
    bool labelled = probe->asking == ASK_COUNTER_DUMP;
    if (labelled && reply->code == -EOPNOTSUPP) {
        set_lacking(probe, ASK_COUNTER_DUMP, true);
        probe->due |= BIT(ASK_PERF_DUMP);
    } else if (reply->json && counters_need_schema(&probe->counters, reply->json)) {
        cJSON_Delete(probe->dump);
        probe->dump = TAKE(reply->json);
        probe->due |= BIT(labelled ? ASK_COUNTER_SCHEMA : ASK_PERF_SCHEMA);
    } else {
        counters_set_values(&probe->counters, reply->json);
        note_counters_changed(probe);
    }
}

static void take_schema(CephProbe *probe, Reply *reply)
{
    AUTO_JSON cJSON *dump = TAKE(probe->dump);
    if (reply->json)
        counters_set_schema(&probe->counters, reply->json, dump);
    counters_set_values(&probe->counters, dump);
    note_counters_changed(probe);
}

typedef enum Form {
    FORM_OBJECT,
    FORM_COUNTERS, /* large, with exact numbers */
    FORM_LIST,     /* large, and not worth parsing */
} Form;

static const struct {
    const char *command; /* NULL: the kind's own */
    const char *argument, *value;
    Form form;
    void (*take)(CephProbe *probe, Reply *reply);
} questions[ASK_COUNT] = {
    [ASK_VERSION] = {"version", NULL, NULL, FORM_OBJECT, take_version},
    [ASK_HELP] = {"help", NULL, NULL, FORM_OBJECT, take_help},
    [ASK_STATE] = {NULL, NULL, NULL, FORM_OBJECT, take_state},
    [ASK_WORKERS] = {"perf dump", "logger", "cct", FORM_OBJECT, take_workers},
    [ASK_BLOCKED_COUNT] = {"dump_blocked_ops_count", NULL, NULL, FORM_OBJECT, take_blocked},
    [ASK_BLOCKED_OPS] = {"dump_blocked_ops", NULL, NULL, FORM_LIST, take_blocked},
    [ASK_FSID] = {"config get", "var", "fsid", FORM_OBJECT, take_fsid},
    [ASK_MEMORY] = {"config get", "var", NULL, FORM_OBJECT, take_memory},
    [ASK_FRONTENDS] = {"config get", "var", "rgw_frontends", FORM_OBJECT, take_frontends},
    [ASK_APIS] = {"config get", "var", "rgw_enable_apis", FORM_OBJECT, take_apis},
    [ASK_SWIFT_PREFIX] = {"config get", "var", "rgw_swift_url_prefix", FORM_OBJECT, take_swift_prefix},
    [ASK_COUNTER_DUMP] = {"counter dump", NULL, NULL, FORM_COUNTERS, take_dump},
    [ASK_COUNTER_SCHEMA] = {"counter schema", NULL, NULL, FORM_COUNTERS, take_schema},
    [ASK_PERF_DUMP] = {"perf dump", NULL, NULL, FORM_COUNTERS, take_dump},
    [ASK_PERF_SCHEMA] = {"perf schema", NULL, NULL, FORM_COUNTERS, take_schema},
};

static const char *command_of(const CephProbe *probe, Question question)
{
    return question == ASK_STATE ? ceph_state_command(probe->facts.kind) : questions[question].command;
}

/* ---- Concluding ---- */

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
    if (probe->introduced)
        return !(probe->due & FOR_HEALTH);
    /* A gateway that is slow over its first request is not silent, so that wait ends at the next poll. */
    bool awaits_gateway = gateway_is_busy(probe->gateway) && !probe->overdue && !probe->host->once;
    return !(probe->due & FOR_FIRST_VERDICT) && !awaits_gateway;
}

/* ---- Asking ---- */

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

    Question question = probe->asking;
    Form form = questions[question].form;
    Reply reply = {.code = result, .text = buffer_text(body)};
    if (result == 0 && form != FORM_LIST)
        reply.code = ceph_reply_parse(reply.text, body->length, form == FORM_COUNTERS, &reply.json);
    probe->due &= ~BIT(question);
    questions[question].take(probe, &reply);
    cJSON_Delete(reply.json);

    if ((probe->owed || (question >= ASK_WORKERS && question <= ASK_BLOCKED_OPS)) && can_conclude(probe))
        conclude_answered(probe);
    advance(probe);
}

static void advance(CephProbe *probe)
{
    if (probe->asok.source || !probe->due)
        return;
    Question question = probe->asking = (Question)__builtin_ctz(probe->due);
    const char *argument = questions[question].argument;
    const char *value = question == ASK_MEMORY ? memory_option(probe->facts.kind) : questions[question].value;
    char request[160], extra[80] = "";
    if (argument)
        snprintf(extra, sizeof(extra), ",\"%s\":\"%s\"", argument, value);
    snprintf(request, sizeof(request), "{\"prefix\":\"%s\",\"format\":\"json\"%s}", command_of(probe, question), extra);

    ProbeHost *host = probe->host;
    const char *path = host->target->place.at[PLACE_SOCKET];
    size_t limit = questions[question].form == FORM_OBJECT ? CEPH_REPLY_LIMIT : CEPH_LIST_LIMIT;
    pid_t peer = 0;
    int r = path ? asok_ask(&probe->asok, host->loop, path, request, limit, &peer) : -ENOENT;
    if (r == 0 && BIT(question) & FOR_HEALTH)
        host->connected(host, peer);
    else if (r < 0 && r != -EAGAIN) /* a full backlog is silence; the next poll tries again */
        conclude_unreached(probe, r);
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
    if (memory_option(kind) && (!probe->memory_at || elapsed(now, probe->memory_at) >= host->settings->host_interval)) {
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
    } else if (probe->introduced && !(probe->due & ~FOR_FIRST_VERDICT) && begin_round(probe, &probe->counters_round)) {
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
    advance(probe);
}

static bool is_busy(const void *self)
{
    return gateway_is_busy(((const CephProbe *)self)->gateway);
}

static bool is_up(const CephProbe *probe)
{
    Reason reason = probe->host->target->results[CHECK_DAEMON].verdict.reason;
    return probe->introduced && reason != REASON_UNRESPONSIVE && reason != REASON_BAD_REPLY && reason_is_live(reason);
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
        note_counters_changed(probe);
    }
}

static void *create(ProbeHost *host)
{
    CephProbe *probe = NEW(CephProbe);
    probe->host = host;
    probe->asok = (Asok){.replied = on_reply, .userdata = probe};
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
    asok_close(&probe->asok);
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
