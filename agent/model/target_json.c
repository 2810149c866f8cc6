#include "agent/model/target_json.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "probes/probe.h"

/* What one list of another agent's document may hold; the rest is passed over. */
#define LIST_LIMIT 256

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

void conditions_add_json(cJSON *object, const Conditions *conditions)
{
    cJSON *array = json_add(object, "conditions", cJSON_CreateArray());
    EACH (condition, conditions) {
        cJSON *item = json_append_object(array);
        json_add_text(item, "type", condition->type);
        json_add_text(item, "status", truth_name(condition->status));
        json_add_text(item, "reason", condition->reason);
        json_add_text(item, "message", condition->message);
        json_add_text(item, "lastTransitionTime", TIMESTAMP(condition->since));
    }
}

void conditions_from_json(const cJSON *object, Conditions *conditions)
{
    const cJSON *array = json_get(object, "conditions"), *item = NULL;
    cJSON_ArrayForEach (item, array) {
        const char *type = json_get_text(item, "type"), *status = json_get_text(item, "status");
        Truth truth = TRUTH_TRUE;
        while (truth != TRUTH_UNKNOWN && !text_equal(status, truth_name(truth)))
            truth--;
        if (type && conditions->count < LIST_LIMIT)
            condition_set(conditions, type, truth, json_get_text(item, "reason"), json_get_text(item, "message"),
                          json_get_time(item, "lastTransitionTime"));
    }
}

void maintenance_add_json(cJSON *object, const Maintenance *maintenance)
{
    if (!maintenance->on)
        return;
    cJSON *item = json_add(object, "maintenance", cJSON_CreateObject());
    json_add_text(item, "reason", maintenance->reason);
    json_add_time(item, "since", maintenance->since);
    json_add_time(item, "until", maintenance->until);
}

Maintenance maintenance_from_json(const cJSON *object)
{
    const cJSON *item = json_get(object, "maintenance");
    Maintenance maintenance = {
        .on = cJSON_IsObject(item), .since = json_get_time(item, "since"), .until = json_get_time(item, "until")};
    TEXT_COPY(maintenance.reason, json_get_text(item, "reason"));
    return maintenance;
}

/* {"NAME": VALUE}, or {"NAME": {"LABEL": VALUE}} for a metric with a label. */
static void measurements_add_json(cJSON *object, const Measurements *measurements)
{
    if (measurements->count == 0)
        return;
    cJSON *all = json_add(object, "measurements", cJSON_CreateObject());
    EACH (measurement, measurements) {
        const char *name = measurement->metric->name;
        cJSON *value = cJSON_CreateNumber(measurement->value);
        if (measurement->label) {
            cJSON *by_label = cJSON_GetObjectItemCaseSensitive(all, name);
            cJSON_AddItemToObject(by_label ? by_label : json_add(all, name, cJSON_CreateObject()), measurement->label,
                                  value);
        } else {
            json_add(all, name, value);
        }
    }
}

static void read_measurement(Measurements *measurements, const Metric *metric, const char *label, const cJSON *value)
{
    if (cJSON_IsNumber(value) && isfinite(value->valuedouble) && measurements->count < LIST_LIMIT)
        measure(measurements, metric, label, value->valuedouble);
}

static void measurements_from_json(const cJSON *object, Measurements *measurements)
{
    const cJSON *all = json_get(object, "measurements"), *item = NULL, *labelled = NULL;
    cJSON_ArrayForEach (item, all) {
        const Metric *metric = NULL;
        for (size_t i = 0; (metric = metric_at(i)) && !text_equal(metric->name, item->string);)
            i++;
        if (metric && !metric->label)
            read_measurement(measurements, metric, NULL, item);
        else if (metric && cJSON_IsObject(item))
            cJSON_ArrayForEach (labelled, item)
                read_measurement(measurements, metric, labelled->string, labelled);
    }
}

cJSON *members_to_json(const Membership *membership)
{
    cJSON *array = cJSON_CreateArray();
    EACH (member, membership) {
        cJSON *item = json_append_object(array);
        json_add_text(item, "name", member->name);
        json_add_text(item, "id", unless_empty(member->id));
        json_add_strings(item, "urls", &member->urls);
        json_add_bool(item, "self", member->self);
        json_add_bool(item, "voter", member->voter);
        json_add_bool(item, "leader", member->leader);
        if (member->healthy != TRUTH_UNKNOWN)
            json_add_bool(item, "healthy", member->healthy == TRUTH_TRUE);
        json_add_time(item, "unhealthySince", member->unhealthy_since);
        json_add_text(item, "version", unless_empty(member->version));
    }
    return array;
}

static void membership_add_json(cJSON *object, const Membership *membership)
{
    if (membership->count == 0 && membership->problems.count == 0)
        return;
    cJSON *item = json_add(object, "membership", cJSON_CreateObject());
    json_add_time(item, "listedAt", membership->listed_at);
    json_add_bool(item, "stale", membership->stale);
    json_add_strings(item, "problems", &membership->problems);
    json_add(item, "members", members_to_json(membership));
}

static Strings clean_strings(const cJSON *object, const char *key)
{
    Strings strings = json_get_strings(object, key);
    EACH (text, &strings)
        text_clean(*text);
    return strings;
}

static void membership_from_json(const cJSON *object, Membership *membership)
{
    const cJSON *from = json_get(object, "membership"), *members = json_get(from, "members"), *item = NULL;
    membership->listed_at = json_get_time(from, "listedAt");
    membership->stale = json_get_bool(from, "stale");
    membership->problems = clean_strings(from, "problems");
    cJSON_ArrayForEach (item, members) {
        if (membership->count == LIST_LIMIT)
            break;
        Member *member = LIST_ADD(membership);
        TEXT_COPY(member->name, json_get_text(item, "name"));
        TEXT_COPY(member->id, json_get_text(item, "id"));
        TEXT_COPY(member->version, json_get_text(item, "version"));
        member->urls = clean_strings(item, "urls");
        member->self = json_get_bool(item, "self");
        member->voter = json_get_bool(item, "voter");
        member->leader = json_get_bool(item, "leader");
        if (json_get(item, "healthy"))
            member->healthy = json_get_bool(item, "healthy") ? TRUTH_TRUE : TRUTH_FALSE;
        member->unhealthy_since = json_get_time(item, "unhealthySince");
    }
}

static cJSON *result_to_json(const Result *result, Audience audience)
{
    cJSON *item = cJSON_CreateObject();
    json_add_text(item, "level", level_name(result->verdict.level));
    json_add_text(item, "reason", reason_name(result->verdict.reason));
    json_add_text(item, "message", result->verdict.message);
    json_add_text(item, "since", TIMESTAMP(result->since));
    if (result->ignored)
        json_add_bool(item, "ignored", true);
    if (audience == FOR_STATUS)
        measurements_add_json(item, &result->measurements);
    return item;
}

/* A newer agent's reason keeps its name in the message, and `stand_in` takes its place. */
static void result_from_json(const cJSON *item, Reason stand_in, Result *result)
{
    const char *name = json_get_text(item, "reason"), *message = json_get_text(item, "message");
    Level level = LEVEL_UNKNOWN;
    Reason reason = stand_in;
    level_parse(json_get_text(item, "level"), &level);
    if (reason_parse(name, &reason) == 0 || !name)
        result->verdict = verdict_at(level, reason, "%s", message ? message : "");
    else
        result->verdict = verdict_at(level, reason, "%s: %s", name, message ? message : "");
    result->present = true;
    result->ignored = json_get_bool(item, "ignored");
    result->since = json_get_time(item, "since");
    measurements_from_json(item, &result->measurements);
}

cJSON *target_to_json(const Target *target, Audience audience)
{
    const Report *report = &target->report;
    cJSON *object = cJSON_CreateObject();
    json_add_text(object, "name", target->name);
    json_add_text(object, "kind", kind_name(target->kind));
    json_add_bool(object, "live", target_is_live(target));
    json_add_bool(object, "ready", target_is_ready(target));
    json_add_text(object, "version", unless_empty(report->version));
    json_add_text(object, "versionLabel", unless_empty(report->version_label));
    json_add_text(object, "clusterId", unless_empty(report->cluster_id));
    if (target->process.pid != 0) {
        json_add_u64(object, "pid", (uint64_t)target->process.pid);
        json_add_u64(object, "pidStartTicks", target->process.start_ticks);
    }
    for (PlaceField field = 0; field < PLACE_COUNT; field++)
        if (audience == FOR_STATE || place_is_shown(field))
            json_add_text(object, place_key(field), target->place.at[field]);
    conditions_add_json(object, &report->conditions);
    membership_add_json(object, &report->membership);
    maintenance_add_json(object, &target->maintenance);

    if (audience == FOR_STATUS) {
        measurements_add_json(object, &report->measurements);
    } else {
        json_add_text(object, "memoryOption", unless_empty(report->memory_option));
        json_add_u64(object, "memoryTarget", report->memory_target);
    }

    cJSON *checks = json_add(object, "checks", cJSON_CreateObject());
    for (CheckId check = 0; check < CHECK_COUNT; check++)
        if (target->results[check].present)
            json_add(checks, check_name(check), result_to_json(&target->results[check], audience));
    return object;
}

int target_from_json(const cJSON *object, Target *target)
{
    const char *name = json_get_text(object, "name");
    const cJSON *checks = json_get(object, "checks");
    /* Only an expected etcd that is nowhere to be found goes by its kind alone. */
    if (!name || kind_of_name(name, &target->kind) < 0 || (!strchr(name, '.') && target->kind != KIND_ETCD))
        return -EBADMSG;
    TEXT_COPY(target->name, name);
    uint64_t pid = json_get_u64(object, "pid");
    target->process.pid = pid <= INT32_MAX ? (pid_t)pid : 0;
    target->process.start_ticks = json_get_u64(object, "pidStartTicks");
    target->maintenance = maintenance_from_json(object);
    for (PlaceField field = 0; field < PLACE_COUNT; field++) {
        place_set(&target->place, field, json_get_text(object, place_key(field)));
        if (target->place.at[field])
            text_clean(target->place.at[field]);
    }

    Report *report = &target->report;
    TEXT_COPY(report->version, json_get_text(object, "version"));
    TEXT_COPY(report->version_label, json_get_text(object, "versionLabel"));
    TEXT_COPY(report->cluster_id, json_get_text(object, "clusterId"));
    TEXT_COPY(report->memory_option, json_get_text(object, "memoryOption"));
    report->memory_target = json_get_u64(object, "memoryTarget");
    conditions_from_json(object, &report->conditions);
    membership_from_json(object, &report->membership);
    measurements_from_json(object, &report->measurements);

    Reason stand_in = json_get_bool(object, "ready") ? REASON_HEALTHY : REASON_UNREADABLE;
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        const cJSON *item = json_get(checks, check_name(check));
        if (item || check == CHECK_DAEMON)
            result_from_json(item, check == CHECK_DAEMON ? stand_in : REASON_UNREADABLE, &target->results[check]);
    }
    return 0;
}
