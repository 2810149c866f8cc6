#include "agent/model/snapshot.h"

#include <stdio.h>
#include <string.h>

void snapshot_free(Snapshot *snapshot)
{
    if (!snapshot)
        return;
    EACH (target, &snapshot->targets) {
        target_clear(*target);
        free(*target);
    }
    free(snapshot->targets.items);
    free(snapshot->conditions.items);
    free(snapshot);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(Target *const *)a)->name, (*(Target *const *)b)->name);
}

void snapshot_sort(Snapshot *snapshot)
{
    if (snapshot->targets.count > 0)
        qsort(snapshot->targets.items, snapshot->targets.count, sizeof(Target *), compare_names);
}

/* An etcd known only by its URL has no process to show, so an answer counts too. */
static bool is_running(const Target *target)
{
    Reason reason = target->results[CHECK_DAEMON].verdict.reason;
    return target->process.pid != 0 || (reason > REASON_PENDING && reason != REASON_UNRESPONSIVE);
}

static bool is_in_use(const Target *target)
{
    return !target_is_dormant(target);
}

/* The one etcd target that passes `test`, if there is just one. */
static Target *only_etcd(const Snapshot *snapshot, bool (*test)(const Target *))
{
    Target *found = NULL;
    EACH (target, &snapshot->targets)
        if ((*target)->kind == KIND_ETCD && (!test || test(*target))) {
            if (found)
                return NULL;
            found = *target;
        }
    return found;
}

static Target *find_etcd(const Snapshot *snapshot)
{
    Target *found = only_etcd(snapshot, NULL);
    if (!found)
        found = only_etcd(snapshot, is_running);
    /* A leftover directory must not hide that the real member is down. */
    return found ? found : only_etcd(snapshot, is_in_use);
}

static int compare_name_with_target(const void *name, const void *target)
{
    return strcmp(name, (*(Target *const *)target)->name);
}

Target *snapshot_find(const Snapshot *snapshot, const char *name)
{
    if (snapshot->targets.count == 0)
        return NULL;
    if (text_equal(name, kind_name(KIND_ETCD)))
        return find_etcd(snapshot);
    Target **found =
        bsearch(name, snapshot->targets.items, snapshot->targets.count, sizeof(Target *), compare_name_with_target);
    return found ? *found : NULL;
}

static void make_unknown(Conditions *conditions, const Verdict *stale, Usec wall)
{
    EACH (condition, conditions)
        condition_set(conditions, condition->type, TRUTH_UNKNOWN, reason_name(stale->reason), stale->message, wall);
}

void snapshot_make_stale(Snapshot *snapshot, Usec age)
{
    Verdict stale =
        verdict(REASON_STALE, "the agent has reported nothing for %s: see `journalctl -u storvigil`", DURATION(age));
    Usec since = snapshot->observed_at + SNAPSHOT_LIFE;
    make_unknown(&snapshot->conditions, &stale, since);
    EACH (item, &snapshot->targets) {
        Target *target = *item;
        make_unknown(&target->report.conditions, &stale, since);
        target->report.membership.stale = true;
        for (CheckId check = 0; check < CHECK_COUNT; check++) {
            target->results[check].verdict = stale;
            target->results[check].since = since;
        }
    }
}

bool target_blocks_readiness(const Target *target)
{
    return !target_is_ready(target) && !target->results[CHECK_DAEMON].ignored;
}

bool result_is_unhealthy(const Target *target, CheckId check)
{
    const Result *result = &target->results[check];
    Level level = result->verdict.level;
    return result_counts(result) && (level == LEVEL_CRITICAL || (level == LEVEL_UNKNOWN && check == CHECK_DAEMON));
}

Level condition_level(const Condition *condition)
{
    bool true_is_bad = text_equal(condition->type, "Degraded") || text_equal(condition->type, "Progressing");
    if (condition->status == TRUTH_UNKNOWN)
        return LEVEL_UNKNOWN;
    return (condition->status == TRUTH_TRUE) == true_is_bad ? LEVEL_WARNING : LEVEL_OK;
}

Level target_level(const Target *target)
{
    Level worst = LEVEL_OK;
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        const Result *result = &target->results[check];
        if (result_counts(result) && level_severity(result->verdict.level) > level_severity(worst))
            worst = result->verdict.level;
    }
    return worst;
}

static int badness(const Target *target)
{
    return level_severity(target_level(target)) * 2 + target_blocks_readiness(target);
}

static int compare_worst_first(const void *a, const void *b)
{
    const Target *first = *(Target *const *)a, *second = *(Target *const *)b;
    int order = badness(second) - badness(first);
    return order != 0 ? order : strverscmp(first->name, second->name);
}

Target **snapshot_worst_first(const Snapshot *snapshot)
{
    Target **sorted = xcalloc(snapshot->targets.count, sizeof(Target *));
    for (size_t i = 0; i < snapshot->targets.count; i++)
        sorted[i] = snapshot->targets.items[i];
    qsort(sorted, snapshot->targets.count, sizeof(Target *), compare_worst_first);
    return sorted;
}

void snapshot_summary(const Snapshot *snapshot, char *text, size_t size)
{
    size_t counted = 0, not_ready = 0, troubled = 0;
    EACH (target, &snapshot->targets) {
        counted += !(*target)->results[CHECK_DAEMON].ignored;
        not_ready += target_blocks_readiness(*target);
        troubled += target_level(*target) != LEVEL_OK;
    }
    const char *noun = counted == 1 ? "target" : "targets";
    if (not_ready > 0)
        snprintf(text, size, "%zu of %zu %s not ready", not_ready, counted, noun);
    else if (troubled > 0)
        snprintf(text, size, "%zu %s ready, %zu %s attention", counted, noun, troubled,
                 troubled == 1 ? "needs" : "need");
    else if (counted > 0)
        snprintf(text, size, "%zu %s ready", counted, noun);
    else if (!snapshot->first_pass_over)
        snprintf(text, size, "looking for etcd and Ceph");
    else
        snprintf(text, size, snapshot->targets.count > 0 ? "no active targets" : "no etcd or Ceph found");
}
