#include "agent/collect/node_conditions.h"

#include "common/buffer.h"

#define CAUSES_NAMED 4

typedef enum Vote {
    VOTE_NONE,
    VOTE_PENDING,
    VOTE_DOUBT,
    VOTE_CAUSE,
    VOTE_COUNT
} Vote;

typedef struct Rule {
    const char *type;
    Vote (*vote)(const Target *target, CheckId check, CriticalFor *critical_for);
    Truth with_cause;
    const char *cause_reason, *clear_reason, *clear_message;
} Rule;

static Vote vote_available(const Target *target, CheckId check, UNUSED CriticalFor *critical_for)
{
    Reason reason = target->results[check].verdict.reason;
    if (check != CHECK_DAEMON || reason_is_ready(reason) || reason == REASON_LEARNER)
        return VOTE_NONE;
    return reason == REASON_PENDING ? VOTE_PENDING : VOTE_CAUSE;
}

static Vote vote_progressing(const Target *target, CheckId check, UNUSED CriticalFor *critical_for)
{
    Reason reason = target->results[check].verdict.reason;
    if (reason == REASON_PENDING && (check == CHECK_DAEMON || check == CHECK_DRIFT))
        return VOTE_PENDING;
    return reason_is_progress(reason) || reason == REASON_RESTART_PENDING ? VOTE_CAUSE : VOTE_NONE;
}

static Vote vote_degraded(const Target *target, CheckId check, CriticalFor *critical_for)
{
    const Verdict *result = &target->results[check].verdict;
    if (critical_for(target, check) < DEGRADED_AFTER)
        return VOTE_NONE;
    return result->reason == REASON_PENDING ? VOTE_PENDING : VOTE_CAUSE;
}

/* A restart is what turns these from latent into fatal. A full database or a past OOM kill stops no start. */
static Vote vote_upgradeable(const Target *target, CheckId check, UNUSED CriticalFor *critical_for)
{
    const Verdict *result = &target->results[check].verdict;
    if (check == CHECK_DAEMON || check == CHECK_DRIFT || result->reason == REASON_NEAR_QUOTA ||
        result->reason == REASON_OOM_KILLED)
        return VOTE_NONE;
    if (result->reason == REASON_PENDING || result->reason == REASON_REPAIRING)
        return VOTE_PENDING;
    if (result->level == LEVEL_UNKNOWN)
        return VOTE_DOUBT;
    return result->level == LEVEL_CRITICAL ? VOTE_CAUSE : VOTE_NONE;
}

static const Rule rules[] = {
    {"Available", vote_available, TRUTH_FALSE, "TargetsNotReady", "AllTargetsReady", "every target is ready"},
    {"Progressing", vote_progressing, TRUTH_TRUE, "TargetsProgressing", "AsExpected",
     "nothing is starting, recovering or awaiting a restart"},
    {"Degraded", vote_degraded, TRUTH_TRUE, "ChecksCritical", "AsExpected",
     "no check has been critical for two minutes"},
    {"Upgradeable", vote_upgradeable, TRUTH_FALSE, "RestartWouldFail", "AsExpected",
     "everything here would come back after a restart"},
};

typedef struct Tally {
    size_t count;
    Buffer names;
} Tally;

static void tally_add(Tally *tally, const Target *target, CheckId check)
{
    if (++tally->count > CAUSES_NAMED)
        return;
    Reason reason = target->results[check].verdict.reason;
    buffer_join(&tally->names, "; ", target->name);
    if (check == CHECK_DAEMON)
        buffer_printf(&tally->names, " is %s", reason == REASON_DOWN ? "down" : reason_name(reason));
    else
        buffer_printf(&tally->names, " %s: %s", check_name(check), reason_name(reason));
}

static const char *tally_text(Tally *tally)
{
    if (tally->count > CAUSES_NAMED)
        buffer_printf(&tally->names, "; and %zu more", tally->count - CAUSES_NAMED);
    return buffer_text(&tally->names);
}

static void apply(const Rule *rule, Snapshot *snapshot, CriticalFor *critical_for, Usec wall)
{
    Tally tallies[VOTE_COUNT] = {0};
    EACH (target, &snapshot->targets)
        for (CheckId check = 0; check < CHECK_COUNT; check++) {
            Vote vote =
                result_counts(&(*target)->results[check]) ? rule->vote(*target, check, critical_for) : VOTE_NONE;
            if (vote != VOTE_NONE)
                tally_add(&tallies[vote], *target, check);
        }

    Conditions *conditions = &snapshot->conditions;
    const Condition *last = condition_find(conditions, rule->type);
    /* Two of them speak of every target, and some may have been missed. */
    bool incomplete = rule->with_cause == TRUTH_FALSE && snapshot->discovery_problem[0];
    /* The last value waits for a pending check, which may be stuck for long; but good news does not outwait a doubt. */
    bool doubted = (tallies[VOTE_DOUBT].count > 0 || incomplete) && !(last && last->status == rule->with_cause);
    if (!snapshot->first_pass_over || (tallies[VOTE_CAUSE].count == 0 && tallies[VOTE_PENDING].count > 0 && !doubted)) {
        if (!last)
            condition_set(conditions, rule->type, TRUTH_UNKNOWN, "Pending", "the first pass is not over", wall);
    } else if (tallies[VOTE_CAUSE].count > 0) {
        condition_set(conditions, rule->type, rule->with_cause, rule->cause_reason, tally_text(&tallies[VOTE_CAUSE]),
                      wall);
    } else if (tallies[VOTE_DOUBT].count > 0) {
        condition_set(conditions, rule->type, TRUTH_UNKNOWN, "ChecksUnknown", tally_text(&tallies[VOTE_DOUBT]), wall);
    } else if (incomplete) {
        condition_set(conditions, rule->type, TRUTH_UNKNOWN, "DiscoveryFailed", snapshot->discovery_problem, wall);
    } else {
        condition_set(conditions, rule->type, rule->with_cause == TRUTH_TRUE ? TRUTH_FALSE : TRUTH_TRUE,
                      rule->clear_reason, rule->clear_message, wall);
    }
    for (Vote vote = 0; vote < VOTE_COUNT; vote++)
        buffer_clear(&tallies[vote].names);
}

void judge_node(Snapshot *snapshot, CriticalFor *critical_for, Usec wall)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        apply(&rules[i], snapshot, critical_for, wall);
}
