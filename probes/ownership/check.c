/* The ownership check: when to walk, when to repair, and what to remember in between. */
#include <errno.h>
#include <inttypes.h>

#include "common/log.h"
#include "probes/host/notes.h"
#include "probes/ownership/child.h"
#include "probes/ownership/glance.h"
#include "probes/ownership/judge.h"
#include "probes/ownership/walk.h"

enum {
    EXAMINED,
    WRONG,
    SKIPPED,
    DURATION,
    REPAIRED,
    FIGURE_COUNT
};

static const Metric metrics[FIGURE_COUNT] = {
    [EXAMINED] = {"ownership_examined_entries", "Files and directories that the last ownership walk looked at.", NULL},
    [WRONG] = {"ownership_wrong_entries", "Entries that the last walk left with the wrong owner.", NULL},
    [SKIPPED] = {"ownership_skipped_entries", "Mounts and other entries that the last walk passed over.", NULL},
    [DURATION] = {"ownership_walk_duration_seconds", "How long the last ownership walk took.", NULL},
    [REPAIRED] = {"ownership_repaired_entries_total", "Entries whose owner this agent has changed.", NULL},
};

typedef struct Notes {
    Schedule schedule;
    char *fingerprint; /* NULL until the data directory has been seen */
    Verdict walked;
    double figures[FIGURE_COUNT];
} Notes;

static void notes_clear(Notes *notes)
{
    free(notes->fingerprint);
}

static Notes notes_read(const cJSON *json)
{
    Notes notes = {
        .schedule = {json_get_u64(json, "roundAt"), json_get_u64(json, "recheckAt"), json_get_bool(json, "held"),
                     json_get_bool(json, "repairNext")},
        .fingerprint = xstrdup(json_get_text(json, "fingerprint")),
        .walked = {(Level)json_get_u64(json, "level"), (Reason)json_get_u64(json, "reason"), ""},
    };
    TEXT_COPY(notes.walked.message, json_get_text(json, "message"));
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        const cJSON *figure = json_get(json, metrics[i].name);
        notes.figures[i] = figure ? figure->valuedouble : 0;
    }
    return notes;
}

static void notes_write(const Notes *notes, cJSON *json)
{
    note_number(json, "roundAt", notes->schedule.round_at);
    note_number(json, "recheckAt", notes->schedule.recheck_at);
    note(json, "held", cJSON_CreateBool(notes->schedule.held));
    note(json, "repairNext", cJSON_CreateBool(notes->schedule.repair_next));
    note_text(json, "fingerprint", notes->fingerprint);
    note_number(json, "level", notes->walked.level);
    note_number(json, "reason", notes->walked.reason);
    note_text(json, "message", notes->walked.message);
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        note(json, metrics[i].name, cJSON_CreateNumber(notes->figures[i]));
}

/* A directory is repaired only on its own say, since `repair` speaks of the daemons' directories. */
static bool repair_is_on(const Subject *subject)
{
    const Entry *entry = settings_entry(subject->settings, subject->target.name);
    return (entry && entry->repair) || (subject->settings->repair && subject->target.kind != KIND_DIR);
}

static int walk_plan(const Subject *subject, Plan *plan, bool repair, Tally *tallies)
{
    if (!subject->once)
        return child_walk(plan, subject, repair, tallies);
    plan_open(plan, &subject->target, subject->settings);
    for (size_t i = 0; i < plan->count; i++)
        tree_walk(&plan->trees[i], &(WalkOptions){0}, &tallies[i]);
    return 0;
}

static void log_repair(const Target *target, const Plan *plan, const Tally *total, int result)
{
    AUTO_STRINGS Strings fields = {0};
    AUTO_FREE char *field = xasprintf("STORVIGIL_TARGET=%s", target->name);
    strings_add(&fields, field);
    uint64_t failed = total->unchangeable.count;
    log_entry(failed > 0 ? LOG_WARNING : LOG_NOTICE, &fields,
              "%s: repaired ownership in %s for %s: %" PRIu64 " changed, %" PRIu64 " skipped, %" PRIu64
              " failed of %" PRIu64 " examined%s",
              target->name, plan->trees[0].path, OWNER_TEXT(plan->owner), total->repaired.count,
              total->buckets[BUCKET_SKIPPED], total->buckets[BUCKET_FAILED], total->examined,
              result < 0 ? "; stopped early" : "");
}

static Verdict judge_walk(const Subject *subject, const Plan *plan, const Tally *tallies, const Tally *total)
{
    Verdict found = verdict(REASON_CORRECT, "%s belongs to %s", plan->trees[0].path, OWNER_TEXT(plan->owner));
    for (size_t i = 0; i < plan->count; i++)
        found = verdict_worse(found, judge_tree(&subject->target, &plan->trees[i], &tallies[i], repair_is_on(subject)));
    if (found.reason == REASON_CORRECT && total->buckets[BUCKET_SKIPPED] > 0)
        return verdict(REASON_CORRECT, "%s; %" PRIu64 " skipped", found.message, total->buckets[BUCKET_SKIPPED]);
    return found;
}

static uint64_t count_repairable(const Plan *plan, const Tally *tallies)
{
    uint64_t count = 0;
    for (size_t i = 0; i < plan->count; i++)
        count += tree_is_refused(&plan->trees[i]) ? 0 : tallies[i].buckets[BUCKET_CHANGED];
    return count;
}

static Verdict judge_interruption(int result)
{
    if (result == -EBUSY)
        return verdict(REASON_REPAIRING, "`storvigil chown` has taken over the repair");
    if (result == -ECANCELED)
        return verdict(REASON_REPAIRING, "the repair was interrupted, and goes on if it is still wanted");
    return verdict(REASON_UNREADABLE, "the walk did not finish (%s) and will be tried again",
                   result == -EINTR ? "its process was killed" : errno_text(result));
}

/* Returns whether to run again at once. */
static bool walk(const Subject *subject, Plan *plan, Step step, Notes *notes)
{
    Tally tallies[PLAN_TREE_LIMIT] = {0}, total = {0};
    Usec started = clock_monotonic();
    int r = walk_plan(subject, plan, step == STEP_REPAIR, tallies);
    Usec now = clock_monotonic();
    for (size_t i = 0; i < plan->count; i++)
        tally_add(&total, &tallies[i]);
    notes->figures[REPAIRED] += (double)total.repaired.count;
    if (total.repaired.count > 0 || total.unchangeable.count > 0)
        log_repair(&subject->target, plan, &total, r);
    if (r < 0) {
        notes->walked = judge_interruption(r);
        schedule_walked(&notes->schedule, now, 0, false);
        /* The next run knows what has changed, and goes on unless that forbids it. */
        notes->schedule.repair_next = r == -ECANCELED;
        return notes->schedule.repair_next;
    }
    notes->figures[EXAMINED] = (double)total.examined;
    notes->figures[WRONG] = (double)tally_wrong(&total);
    notes->figures[SKIPPED] = (double)total.buckets[BUCKET_SKIPPED];
    notes->figures[DURATION] = (double)(now - started) / (double)SECOND;

    Verdict found = judge_walk(subject, plan, tallies, &total);
    uint64_t repairable = step == STEP_ROUND && repair_is_on(subject) ? count_repairable(plan, tallies) : 0;
    /* A failure stands until a repair or the operator ends it: trying again is no news. */
    bool still_failed = notes->walked.reason == REASON_REPAIR_FAILED && found.reason == REASON_WRONG_OWNER &&
                        step != STEP_REPAIR && repair_is_on(subject);
    if (repairable > 0 && found.reason == REASON_WRONG_OWNER)
        found = verdict(REASON_REPAIRING, "giving %" PRIu64 " of %" PRIu64 " entries to %s", repairable, total.examined,
                        OWNER_TEXT(plan->owner));
    if (!still_failed)
        notes->walked = found;
    schedule_walked(&notes->schedule, now, now - started, found.reason == REASON_CORRECT);
    notes->schedule.repair_next = repairable > 0;
    return repairable > 0;
}

static Verdict judge_plan(const Target *target, const Plan *plan, int result)
{
    const char *data = target->place.at[PLACE_DATA_DIR];
    if (result == -ENOENT || result == -ENOTDIR || result == -ELOOP)
        return verdict(REASON_PATH_MISSING, "%s %s; mount or restore it, or correct the path", data,
                       result == -ENOENT ? "does not exist" : "is not a directory");
    if (result == -ENOMEDIUM)
        return verdict(REASON_PATH_MISSING, "nothing is mounted on %s, which /etc/fstab lists; mount it", data);
    if (result == -EDOM)
        return verdict(REASON_OWNER_UNKNOWN, "%s is a system directory, which has no one owner; move the data", data);
    if (result < 0)
        return verdict_cannot(result, "read %s", data);
    if (plan->basis == BASIS_ROOT)
        return verdict(REASON_CORRECT, "the daemon runs as root, so any owner will do");
    Owner found = {plan->top.stx_uid, plan->top.stx_gid};
    return verdict(REASON_OWNER_UNKNOWN, "%s belongs to %s, which is no daemon's account; configure %s%s", data,
                   OWNER_TEXT(found), kind_is_ceph(target->kind) ? "ceph.owner" : "its owner",
                   target->kind == KIND_DIR || target->place.at[PLACE_RAN_AS] ? "" : ", or start the daemon once");
}

/* Only mons, OSDs and etcd must have a data directory, and a container's goes with its process. */
static bool may_lack_directory(const Target *target, const Notes *notes)
{
    bool keeps_data = !kind_is_ceph(target->kind) || target->kind == KIND_MON || target->kind == KIND_OSD;
    if (text_after(target->place.at[PLACE_DATA_DIR], "/proc/") && !process_is_running(&target->process))
        return true;
    return !keeps_data && (!notes->fingerprint || layout_is(target, "rook"));
}

static void run(const Subject *subject, Finding *finding)
{
    const Target *target = &subject->target;
    CLEANUP(notes_clear) Notes notes = notes_read(finding->notes);
    AUTO_PLAN Plan plan;
    int r = plan_make(target, subject->settings, &plan);
    finding->absent = (r == -ENOENT || r == -ESRCH) && may_lack_directory(target, &notes);
    AUTO_FREE char *fingerprint = glance_fingerprint(target, &plan);
    Occasion occasion = {
        .now = clock_monotonic(),
        .walk_interval = subject->settings->walk_interval,
        .first = subject->first,
        .maintenance = target->maintenance.on,
        .exited = subject->exited.pid != 0,
        .changed = !text_equal(fingerprint, notes.fingerprint),
    };
    Step step = subject->once ? STEP_AUDIT : schedule_next(&notes.schedule, &occasion);
    if (step == STEP_REPAIR && !repair_is_on(subject))
        step = STEP_AUDIT;
    if (r == 0 || notes.fingerprint)
        text_replace(&notes.fingerprint, fingerprint);

    if (plan.count == 0)
        notes.walked = judge_plan(target, &plan, r);
    else if (step != STEP_GLANCE)
        finding->again = walk(subject, &plan, step, &notes);
    finding->verdict = r < 0 ? notes.walked : verdict_worse(notes.walked, glance(target, &plan));
    for (size_t i = 0; plan.count > 0 && i < FIGURE_COUNT; i++)
        measure(&finding->measurements, &metrics[i], NULL, notes.figures[i]);
    notes_write(&notes, finding->notes);
}

static bool applies(const Target *target)
{
    return target->place.at[PLACE_DATA_DIR] != NULL;
}

const Check ownership_check = {applies, run, true, metrics, FIGURE_COUNT};
