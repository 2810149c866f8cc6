/* A single pass, for the commands that work with no agent. */
#include "agent/collect/collector.h"

/* The others are dropped as soon as discovery ends, so they are never asked. */
static void keep_only_the_target(Collector *collector)
{
    bool any_etcd = text_equal(collector->only, kind_name(KIND_ETCD));
    EACH (watch, &collector->watches) {
        const Target *target = &(*watch)->target;
        if (any_etcd ? target->kind != KIND_ETCD : !text_equal(target->name, collector->only))
            roster_drop(*watch, NULL, NULL);
    }
    roster_sweep(collector);
}

static void on_settled(Collector *collector)
{
    if (!collector->discovery.complete || (collector->control.job && collector_is_patient(collector)))
        return;
    if (collector->depth > DEPTH_DISCOVERY && (!collector->snapshot.first_pass_over || collector->touched.count > 0))
        return;
    collector->phase = PHASE_ENDED;
}

static void on_reconciled(Collector *collector)
{
    if (collector->only)
        keep_only_the_target(collector);
}

static Snapshot *take_snapshot(Collector *collector)
{
    const Target *only = collector->only ? snapshot_find(&collector->snapshot, collector->only) : NULL;
    Snapshot *snapshot = NEW(Snapshot);
    *snapshot = collector->snapshot;
    snapshot->observed_at = clock_wall();
    collector->snapshot.conditions = (Conditions){0};
    snapshot->targets.items = NULL;
    snapshot->targets.count = 0;
    EACH (item, &collector->snapshot.targets) {
        if (collector->only && *item != only)
            continue;
        daemon_clear(watch_of(*item));
        Target *target = *LIST_ADD(&snapshot->targets) = NEW(Target);
        *target = **item;
        **item = (Target){0};
    }
    return snapshot;
}

int collect_once(const Config *config, Depth depth, const char *target, Snapshot **ret, Error *error)
{
    static const Driver driver = {.settled = on_settled, .reconciled = on_reconciled};
    CLEANUP(collector_clear)
    Collector collector = {.config = config, .driver = &driver, .once = true, .depth = depth, .only = target};
    int r = collector_init(&collector, error);
    if (r == 0)
        r = collector_run(&collector, error);
    if (r == 0)
        *ret = take_snapshot(&collector);
    return r;
}
