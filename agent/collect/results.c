/* A check's verdicts over time: when one counts as a change, and for how long it has stood. */
#include <fnmatch.h>
#include <stdio.h>

#include "agent/collect/collector.h"

static void tell_probe(const Watch *watch)
{
    const Probe *probe = probe_for_kind(watch->target.kind);
    if (watch->probe && probe->verdicts_changed)
        probe->verdicts_changed(watch->probe);
}

static void record_change(Watch *watch, CheckId check, const Verdict *verdict)
{
    Standing *standing = &watch->standings[check];
    /* A healthy start costs the journal one line for each target. */
    if (standing->known || check == CHECK_DAEMON || verdict->level != LEVEL_OK)
        announce(watch->collector, (Event){
                                       .type = "verdict",
                                       .target = watch->target.name,
                                       .check = check_name(check),
                                       .level = verdict->level,
                                       .reason = reason_name(verdict->reason),
                                       .previous = standing->known ? reason_name(standing->reason) : NULL,
                                       .message = verdict->message,
                                   });
    *standing = (Standing){
        .known = true,
        .level = verdict->level,
        .reason = verdict->reason,
        .since = clock_wall(),
        .reason_for = standing->reason == verdict->reason ? standing->reason_for : 0,
        .critical_for = verdict->level == LEVEL_CRITICAL ? standing->critical_for : 0,
    };
}

void result_set(Watch *watch, CheckId check, const Verdict *verdict)
{
    Result *result = &watch->target.results[check];
    const Standing *standing = &watch->standings[check];
    if (!standing->known || standing->level != verdict->level || standing->reason != verdict->reason)
        record_change(watch, check, verdict);
    bool shows_change =
        !result->present || result->verdict.level != verdict->level || result->verdict.reason != verdict->reason;
    result->present = true;
    result->verdict = *verdict;
    result->since = standing->since;
    if (shows_change) {
        collector_changed(watch->collector);
        tell_probe(watch);
        watch_touch(watch);
    }
}

void result_set_pending(Watch *watch, CheckId check)
{
    Result *result = &watch->target.results[check];
    result->present = true;
    result->verdict = verdict(REASON_PENDING, "not checked yet");
    result->since = clock_wall();
    collector_changed(watch->collector);
}

void result_remove(Watch *watch, CheckId check)
{
    Result *result = &watch->target.results[check];
    const Standing *standing = &watch->standings[check];
    if (standing->known && standing->level != LEVEL_OK)
        announce(watch->collector, (Event){.type = "verdict",
                                           .target = watch->target.name,
                                           .check = check_name(check),
                                           .reason = "Removed",
                                           .previous = reason_name(standing->reason),
                                           .message = "the check no longer applies"});
    watch->standings[check] = (Standing){0};
    if (!result->present)
        return;
    measurements_clear(&result->measurements);
    *result = (Result){0};
    collector_changed(watch->collector);
    tell_probe(watch);
}

void results_age(Watch *watch, Usec span)
{
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        Standing *standing = &watch->standings[check];
        standing->reason_for += span;
        if (standing->level == LEVEL_CRITICAL)
            standing->critical_for += span;
    }
}

static bool is_ignored(const Strings *patterns, const char *name, CheckId check)
{
    EACH (pattern, patterns) {
        char path[NAME_SIZE + FIGURE_SIZE];
        snprintf(path, sizeof(path), "%s/%s", name, check_name(check));
        if (fnmatch(*pattern, name, 0) == 0 || fnmatch(*pattern, path, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

void results_apply_ignore(Watch *watch)
{
    Target *target = &watch->target;
    const Strings *patterns = &watch->collector->config->ignore;
    const char *etcd = kind_name(KIND_ETCD);
    bool aliased = patterns->count > 0 && snapshot_find(&watch->collector->snapshot, etcd) == target;
    /* By its standing, so that a leftover stays out of node verdicts while a restarted agent looks at it again. */
    const Standing *daemon = &watch->standings[CHECK_DAEMON];
    bool dormant = daemon->known && daemon->reason == REASON_DORMANT;
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        Result *result = &target->results[check];
        bool ignored = result->present && (dormant || is_ignored(patterns, target->name, check) ||
                                           (aliased && is_ignored(patterns, etcd, check)));
        if (ignored != result->ignored)
            collector_changed(watch->collector);
        result->ignored = ignored;
    }
}
