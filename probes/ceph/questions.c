#include "probes/ceph/questions.h"

#include <errno.h>
#include <stdio.h>

#include "probes/ceph/monmap.h"
#include "probes/ceph/names.h"
#include "probes/ceph/reply.h"

/* Ceph refreshes its count of workers every 5 s, and ceph-exporter collects as often. */
#define INTERVALS_PER_ROUND 5

typedef struct Reply {
    int code;
    const char *text;
    cJSON *json; /* NULL unless `code` is 0 */
} Reply;

static const char *command_of(const CephProbe *probe, Question question);

const char *ceph_memory_option(Kind kind)
{
    if (kind == KIND_OSD)
        return "osd_memory_target";
    if (kind == KIND_MON)
        return "mon_memory_target";
    return kind == KIND_MDS ? "mds_cache_memory_limit" : NULL;
}

/* Rounds follow the clock, so that all probes collect together and the page changes once for all of them. */
bool ceph_begin_round(const CephProbe *probe, uint64_t *last)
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

/* Between two questions about its state, `version` vouches for the last answer: not if it came late, or went bad. */
static bool doubts_state(CephProbe *probe, bool sound)
{
    if (!probe->introduced || !probe->facts.state[0])
        return false;
    return (!sound && !probe->version_fault.text[0]) ||
           (probe->overdue && probe_may_disturb(probe->host, &probe->disturbed_at, clock_monotonic()));
}

static void take_version(CephProbe *probe, Reply *reply)
{
    Report *report = &probe->host->target->report;
    const char *version = json_get_text(reply->json, "version");
    if (doubts_state(probe, version != NULL))
        probe->due |= BIT(ASK_STATE);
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
    /* A list of commands names itself. Any other reply must not make us hold a question back. */
    probe->has_help = json_get(reply->json, "help") && json_get(reply->json, "version");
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
    if (r == 0 && probe->state_fault.text[0] && probe->version_fault.text[0])
        probe->due |= BIT(ASK_VERSION);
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
    } else if (facts->kind == KIND_OSD && ceph_begin_round(probe, &probe->work_round)) {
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
    const char *option = ceph_memory_option(probe->facts.kind);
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

void ceph_note_counters_changed(CephProbe *probe)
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
        ceph_note_counters_changed(probe);
    }
}

static void take_schema(CephProbe *probe, Reply *reply)
{
    AUTO_JSON cJSON *dump = TAKE(probe->dump);
    if (reply->json)
        counters_set_schema(&probe->counters, reply->json, dump);
    counters_set_values(&probe->counters, dump);
    probe->counters.incomplete |= !reply->json;
    ceph_note_counters_changed(probe);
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

void ceph_ask(CephProbe *probe)
{
    Question question = probe->asking = (Question)__builtin_ctz(probe->due);
    CallerRequest request = {
        .path = probe->host->target->place.at[PLACE_SOCKET],
        .limit = questions[question].form == FORM_OBJECT ? CEPH_REPLY_LIMIT : CEPH_LIST_LIMIT,
        .identify = BIT(question) & FOR_HEALTH,
        /* It must end before the collector takes the wait for the daemon's silence. */
        .patience = probe->host->settings->timeout / 10 * 9,
    };
    const char *argument = questions[question].argument;
    const char *value = question == ASK_MEMORY ? ceph_memory_option(probe->facts.kind) : questions[question].value;
    char extra[80] = "";
    if (argument)
        snprintf(extra, sizeof(extra), ",\"%s\":\"%s\"", argument, value);
    snprintf(request.text, sizeof(request.text), "{\"prefix\":\"%s\",\"format\":\"json\"%s}",
             command_of(probe, question), extra);
    caller_ask(&probe->caller, &request);
}

void ceph_take_reply(CephProbe *probe, int result, const Buffer *body)
{
    Form form = questions[probe->asking].form;
    Reply reply = {.code = result, .text = buffer_text(body)};
    if (result == 0 && form != FORM_LIST)
        reply.code = ceph_reply_parse(reply.text, body->length, form == FORM_COUNTERS, &reply.json);
    probe->due &= ~BIT(probe->asking);
    questions[probe->asking].take(probe, &reply);
    cJSON_Delete(reply.json);
}
