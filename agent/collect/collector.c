/* The loop: its clock, its ticks, and the pass that draws conclusions. */
#include "agent/collect/collector.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "agent/collect/node_conditions.h"
#include "common/file.h"

#define HEARTBEAT SECOND
/* A long walk or a frozen disk must not hold /readyz back. */
#define FIRST_CHECKS_PATIENCE SECOND

Usec collector_now(Collector *collector)
{
    /* The tick reads this clock at least once a beat, so a much longer gap is time that the agent did not see. */
    Usec now = clock_monotonic(), beat = MIN(collector->config->settings->interval, HEARTBEAT);
    if (now - collector->read_at > 2 * beat + 50 * MILLISECOND)
        collector->paused += now - collector->read_at - beat;
    collector->read_at = now;
    return now - collector->paused;
}

Usec collector_patience(const Collector *collector)
{
    return 3 * collector->config->settings->interval + collector->config->settings->timeout;
}

bool collector_is_patient(const Collector *collector)
{
    return clock_monotonic() - collector->born_at < 3 * collector->config->settings->timeout;
}

void collector_touch(Collector *collector)
{
    sd_event_source_set_enabled(collector->settle, SD_EVENT_ONESHOT);
}

void collector_changed(Collector *collector)
{
    collector->snapshot.generation++;
    collector->node_touched = true;
    state_touch(collector);
    collector_touch(collector);
}

static bool any_is_pending(const Collector *collector, CheckId first, CheckId end)
{
    EACH (watch, &collector->watches)
        for (CheckId check = first; check < end; check++) {
            const Result *result = &(*watch)->target.results[check];
            if (result->present && result->verdict.reason == REASON_PENDING)
                return true;
        }
    return false;
}

/* The other checks get a moment too, so that a ready node has no Pending ones. */
static bool first_pass_ends(Collector *collector)
{
    EACH (watch, &collector->watches)
        if (daemon_is_awaited(*watch))
            return false;
    return collector->daemons_judged_at != 0 &&
           (!any_is_pending(collector, CHECK_DAEMON, CHECK_COUNT) ||
            (!collector->once && collector_now(collector) - collector->daemons_judged_at >= FIRST_CHECKS_PATIENCE));
}

static Usec critical_for(const Target *target, CheckId check)
{
    return watch_of(target)->standings[check].critical_for;
}

static void settle_watches(Collector *collector)
{
    /* By index, as one may touch another. */
    for (size_t i = 0; i < collector->touched.count; i++) {
        Watch *watch = collector->touched.items[i];
        daemon_settle(watch);
        announce_report(watch);
    }

    if (collector->daemons_judged_at == 0 && collector->discovery.complete &&
        !any_is_pending(collector, CHECK_DAEMON, CHECK_DAEMON + 1)) {
        collector->daemons_judged_at = collector_now(collector);
        timer_arm_within(collector->deadline, FIRST_CHECKS_PATIENCE);
        EACH (watch, &collector->watches)
            watch_touch(*watch);
    }

    Watches batch = collector->touched;
    collector->touched = (Watches){0};
    Neighbours neighbours = {0};
    EACH (watch, &batch) {
        (*watch)->touched = false;
        if (collector->depth == DEPTH_ALL)
            checks_settle(*watch, !collector->once || collector->daemons_judged_at != 0, &neighbours);
        results_apply_ignore(*watch);
    }
    free(neighbours.versions.items);
    free(batch.items);
}

static int on_settle(UNUSED sd_event_source *source, void *userdata)
{
    Collector *collector = userdata;
    Snapshot *snapshot = &collector->snapshot;
    if (collector->phase != PHASE_WATCHING)
        return 0;
    /* A single pass has one try at each check, so it gathers all that the checks need first. */
    if (!collector->once || (collector->discovery.complete && collector->depth >= DEPTH_DAEMON))
        settle_watches(collector);
    if (!snapshot->first_pass_over && first_pass_ends(collector)) {
        snapshot->first_pass_over = true;
        collector_changed(collector);
    }

    if (collector->node_touched) {
        judge_node(snapshot, critical_for, clock_wall());
        announce_conditions(collector, NULL, &snapshot->conditions, &collector->announced);
        collector->node_touched = false;
    }
    collector->driver->settled(collector);
    return 0;
}

static bool is_due(Usec *next, Usec period, Usec now)
{
    if (now < *next)
        return false;
    /* Keeping to the grid lets the periods share their wake-ups. */
    *next += ((now - *next) / period + 1) * period;
    return true;
}

static int on_tick(UNUSED sd_event_source *source, UNUSED uint64_t time, void *userdata)
{
    Collector *collector = userdata;
    const Settings *settings = collector->config->settings;
    Usec now = collector_now(collector), span = now - collector->ticked_at;
    collector->ticked_at = now;

    bool heartbeat = is_due(&collector->next_heartbeat, HEARTBEAT, now);
    bool poll = is_due(&collector->next_poll, settings->interval, now);
    bool host = is_due(&collector->next_host, settings->host_interval, now) && !collector->once;
    if (heartbeat && collector->driver->heartbeat)
        collector->driver->heartbeat(collector);
    if (host) {
        discovery_request_all(collector);
        lifecycle_read_requests(collector);
    }
    discovery_tick(collector);
    lifecycle_tick(collector, span);
    EACH (watch, &collector->watches) {
        results_age(*watch, span);
        if (host) {
            binding_refresh(*watch);
            checks_request(*watch);
        }
        if (poll) {
            binding_tick(*watch);
            daemon_tick(*watch);
        }
        checks_tick(*watch);
    }
    collector->node_touched = true;
    collector_touch(collector);

    Usec next = MIN(collector->next_heartbeat, MIN(collector->next_poll, collector->next_host));
    timer_arm(collector->tick, elapsed(next, collector_now(collector)));
    return 0;
}

static int on_deadline(UNUSED sd_event_source *source, UNUSED uint64_t time, void *userdata)
{
    Collector *collector = userdata;
    EACH (watch, &collector->watches)
        if ((*watch)->contacts.waiting)
            watch_touch(*watch);
    collector_touch(collector);
    return 0;
}

static void restart_periods(Collector *collector)
{
    const Settings *settings = collector->config->settings;
    Usec now = collector_now(collector);
    collector->next_heartbeat = now + HEARTBEAT;
    collector->next_poll = now + settings->interval;
    collector->next_host = now + settings->host_interval;
    timer_arm(collector->tick, MIN(HEARTBEAT, MIN(settings->interval, settings->host_interval)));
    discovery_request_all(collector);
    lifecycle_read_requests(collector);
}

void collector_begin(Collector *collector)
{
    if (collector->phase != PHASE_LOADING)
        return;
    collector->phase = PHASE_WATCHING;
    collector->ticked_at = collector_now(collector);
    restart_periods(collector);
    collector_changed(collector);
}

void collector_reconfigure(Collector *collector, const Config *config)
{
    const Settings *before = collector->config->settings;
    collector->config = config;
    EACH (item, &collector->watches) {
        Watch *watch = *item;
        watch->host.settings = config->settings;
        for (CheckId check = 0; check < CHECK_COUNT; check++)
            watch->runs[check].ran = false;
        checks_restart(watch);
    }
    discovery_reconfigure(collector, before);
    collector->counters_changed = true;
    reconcile(collector);
    restart_periods(collector);
}

static void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    /* The workers are seldom busy, and an arena each would cost more memory than all that they do. */
    mallopt(M_ARENA_MAX, 1);
    fd_raise_limit();
}

/* sd_event_loop() would end the loop for good, and the last save still needs it. */
static int run_while(Collector *collector, Phase phase, Error *error)
{
    while (collector->phase == phase) {
        int r = sd_event_run(collector->loop, UINT64_MAX);
        if (r < 0)
            return error_set(error, r, "the event loop failed: %s", errno_text(r));
    }
    *error = collector->failure;
    return error->text[0] ? -EBUSY : 0;
}

int collector_init(Collector *collector, Error *error)
{
    prepare_process();
    collector->state.lock = collector->discovery.inotify = -1;
    collector->born_at = collector->read_at = clock_monotonic();
    collector->next_sequence = collector->snapshot.generation = clock_wall() / MILLISECOND;
    collector->events = cJSON_CreateArray();
    struct utsname host;
    TEXT_COPY(collector->snapshot.node, uname(&host) == 0 ? host.nodename : NULL);
    TEXT_COPY(collector->snapshot.agent_version, PACKAGE_VERSION);

    int r = sd_event_new(&collector->loop);
    if (r >= 0)
        r = jobs_new(collector->loop, &collector->jobs);
    if (r >= 0)
        r = sd_event_add_defer(collector->loop, &collector->settle, on_settle, collector);
    if (r < 0)
        return error_set(error, r, "cannot set up the event loop: %s", errno_text(r));
    sd_event_source_set_priority(collector->settle, SD_EVENT_PRIORITY_IDLE);
    sd_event_source_set_enabled(collector->settle, SD_EVENT_OFF);
    collector->tick = timer_new(collector->loop, on_tick, collector);
    collector->deadline = timer_new(collector->loop, on_deadline, collector);
    /* No sooner than the pass, or a very short interval on a slow host could keep it from ever running. */
    sd_event_source_set_priority(collector->tick, SD_EVENT_PRIORITY_IDLE);
    discovery_init(collector);

    state_load(collector);
    return run_while(collector, PHASE_LOADING, error);
}

int collector_run(Collector *collector, Error *error)
{
    return run_while(collector, PHASE_WATCHING, error);
}

void collector_clear(Collector *collector)
{
    EACH (watch, &collector->watches)
        (*watch)->dropped = true;
    roster_sweep(collector);
    free(collector->watches.items);
    free(collector->touched.items);
    free(collector->snapshot.targets.items);
    free(collector->snapshot.conditions.items);
    free(collector->announced.items);
    strings_clear(&collector->gone);
    control_clear(&collector->control.requests);
    cJSON_Delete(collector->events);
    jobs_free(collector->jobs);
    discovery_clear(collector);
    state_clear(collector);
    sd_event_source_unref(collector->settle);
    sd_event_source_unref(collector->tick);
    sd_event_source_unref(collector->deadline);
    sd_event_unref(collector->loop);
}
