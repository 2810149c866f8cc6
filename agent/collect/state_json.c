/* What the state file holds. A change that an older agent would misread needs a new version, and a migration. */
#include <errno.h>

#include "agent/collect/affinity.h"
#include "agent/collect/collector.h"
#include "agent/collect/node_conditions.h"
#include "agent/model/endpoints.h"
#include "agent/model/target_json.h"

#define STATE_VERSION 1

static cJSON *watch_to_json(const Watch *watch)
{
    Target target = watch->target; /* shallow */
    target.place = watch->learned;
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        const Standing *standing = &watch->standings[check];
        target.results[check] = (Result){
            .present = standing->known, .verdict = {standing->level, standing->reason, ""}, .since = standing->since};
    }
    cJSON *object = target_to_json(&target, FOR_STATE);
    json_add_bool(object, "configured", watch->configured);
    json_add_bool(object, "claimed", watch->claimed);
    json_add_bool(object, "seenRunning", watch->seen_running);
    json_add_bool(object, "remembered", watch->remembered);
    json_add_bool(object, "processAnswered", watch->contacts.answered);
    cJSON *notes = json_add(object, "notes", cJSON_CreateObject());
    for (CheckId check = 0; check < CHECK_COUNT; check++)
        if (cJSON_GetArraySize(watch->runs[check].saved) > 0)
            json_add(notes, check_name(check), cJSON_Duplicate(watch->runs[check].saved, true));
    return object;
}

cJSON *state_to_json(const Collector *collector)
{
    cJSON *document = cJSON_CreateObject();
    json_add_u64(document, "version", STATE_VERSION);
    json_add_text(document, "bootId", collector->state.boot_id);
    json_add_strings(document, "gone", &collector->gone);
    maintenance_add_json(document, &collector->snapshot.maintenance);
    conditions_add_json(document, &collector->snapshot.conditions);
    cJSON *targets = json_add(document, "targets", cJSON_CreateArray());
    EACH (target, &collector->snapshot.targets)
        cJSON_AddItemToArray(targets, watch_to_json(watch_of(*target)));
    return document;
}

int state_check(const cJSON *document, Error *error)
{
    uint64_t version = json_get_u64(document, "version");
    if (version > STATE_VERSION)
        return error_set(error, -EBADMSG, "a newer storvigil wrote it, in version %ju", (uintmax_t)version);
    if (version == 0 || !cJSON_IsArray(json_get(document, "targets")))
        return error_set(error, -EBADMSG, "it is not a state file");
    return 0;
}

static void restore_standings(Watch *watch, const Target *saved)
{
    const Condition *degraded = condition_find(&watch->collector->snapshot.conditions, "Degraded");
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        const Result *result = &saved->results[check];
        if (!result->present || result->since == 0)
            continue;
        Usec age = elapsed(clock_wall(), result->since);
        Standing *standing = &watch->standings[check];
        *standing = (Standing){true, result->verdict.level, result->verdict.reason, result->since, age, 0};
        if (standing->level != LEVEL_CRITICAL)
            continue;
        /* `since` moved with the last change of reason or level, but these two had begun before that. */
        standing->critical_for = age + (degraded && degraded->status == TRUTH_TRUE ? DEGRADED_AFTER : 0);
        standing->reason_for += reason_is_progress(standing->reason) ? PROGRESS_LIMIT : 0;
    }
}

static void restore_process(Watch *watch, const Target *saved, const cJSON *object, bool same_boot)
{
    if (same_boot && saved->process.pid != 0 && binding_set(watch, &saved->process)) {
        watch->contacts.answered = json_get_bool(object, "processAnswered");
        watch->located = watch->target.process;
        return;
    }
    binding_forget(watch, same_boot ? &saved->process : &(Process){0});
}

/* It stands until the requests themselves are read, and is no news then. */
static void restore_maintenance(Collector *collector, const char *name, Maintenance *current, Maintenance saved)
{
    if (!saved.on || collector->control.known)
        return;
    Hold *hold = LIST_ADD(&collector->control.requests.holds);
    TEXT_COPY(hold->target, name);
    *current = hold->maintenance = saved;
}

static void restore_history(Watch *watch, const Target *saved, const cJSON *object)
{
    watch->claimed |= json_get_bool(object, "claimed");
    watch->seen_running |= json_get_bool(object, "seenRunning");
    watch->remembered |= json_get_bool(object, "remembered");
    place_fill(&watch->learned, &saved->place);
    /* What was noted of the process that still runs goes back further than anything noted since. */
    bool same_process = saved->process.pid != 0 && process_same(&saved->process, &watch->target.process);
    for (CheckId check = 0; check < CHECK_COUNT; check++)
        checks_recall(watch, check, json_get(json_get(object, "notes"), check_name(check)), same_process);
    restore_maintenance(watch->collector, saved->name, &watch->target.maintenance, saved->maintenance);
}

static void restore_watch(Watch *watch, Target *saved, const cJSON *object, bool same_boot)
{
    watch->configured = json_get_bool(object, "configured");
    watch->gone_at = collector_now(watch->collector);
    restore_history(watch, saved, object);
    restore_standings(watch, saved);
    restore_process(watch, saved, object, same_boot);
    watch_locate(watch);

    watch->target.report = saved->report;
    saved->report = (Report){0};
    watch->announced.endpoints = endpoints_of(&watch->target);
    conditions_from_json(object, &watch->announced.conditions);
}

/* For a target that was found before the state came. What has been seen since stands. */
static void complete_watch(Watch *watch, Target *saved, const cJSON *object)
{
    if (places_are_strangers(saved->kind, &watch->learned, &saved->place))
        return;
    /* As in binding_note_account(), neither root nor a process that has not answered displaces a known account. */
    const char *known = saved->place.at[PLACE_RAN_AS], *root = OWNER_TEXT((Owner){0});
    if (known && !text_equal(known, root) && (!watch->remembered || text_equal(watch->learned.at[PLACE_RAN_AS], root)))
        place_set(&watch->learned, PLACE_RAN_AS, NULL);
    binding_forget_paths(&saved->place);
    restore_history(watch, saved, object);
    watch_locate(watch);

    Membership *membership = &watch->target.report.membership;
    if (membership->count == 0) {
        membership_clear(membership);
        *membership = saved->report.membership;
        saved->report.membership = (Membership){0};
    }
}

static void restore_target(Collector *collector, const cJSON *object, bool same_boot)
{
    CLEANUP(target_clear) Target saved = {0};
    if (target_from_json(object, &saved) < 0)
        return;
    saved.report.membership.stale = true;
    Watch *watch = roster_find(collector, saved.name);
    if (watch)
        complete_watch(watch, &saved, object);
    else if ((watch = roster_add(collector, saved.kind, saved.name)))
        restore_watch(watch, &saved, object, same_boot);
}

/* One that was found before the state came may be a forgotten target, or a remembered etcd under another name.
 * The rest are found again. */
static void drop_leftovers(Collector *collector)
{
    EACH (item, &collector->watches) {
        Watch *watch = *item;
        if (!watch->seen_running && !watch->configured && !watch->expected && !watch_is_running(watch))
            roster_drop(watch, NULL, NULL);
    }
    roster_sweep(collector);
}

void state_from_json(Collector *collector, const cJSON *document)
{
    if (!collector->snapshot.first_pass_over) {
        conditions_from_json(document, &collector->snapshot.conditions);
        conditions_from_json(document, &collector->announced);
    }
    restore_maintenance(collector, "", &collector->snapshot.maintenance, maintenance_from_json(document));
    bool same_boot = text_equal(json_get_text(document, "bootId"), collector->state.boot_id);
    const cJSON *targets = json_get(document, "targets"), *object = NULL;
    cJSON_ArrayForEach (object, targets)
        restore_target(collector, object, same_boot);
    if (collector->phase != PHASE_LOADING)
        drop_leftovers(collector);

    AUTO_STRINGS Strings gone = json_get_strings(document, "gone");
    EACH (name, &gone)
        if (!roster_find(collector, *name) && collector->gone.count < TARGET_LIMIT)
            strings_add(&collector->gone, *name);
}
