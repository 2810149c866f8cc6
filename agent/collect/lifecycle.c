/* What the operator asks, maintenance and forgetting; and the retirement of targets that have moved away. */
#include <errno.h>

#include "agent/collect/collector.h"
#include "common/log.h"

#define GONE_LIMIT TARGET_LIMIT

static void bury(Collector *collector, const char *name)
{
    if (strings_contain(&collector->gone, name))
        return;
    if (collector->gone.count == GONE_LIMIT) {
        AUTO_FREE char *oldest = xstrdup(collector->gone.items[0]);
        strings_remove(&collector->gone, oldest);
    }
    strings_add(&collector->gone, name);
    state_touch(collector);
}

/* An etcd's directory does not tell its name, and would come back under another. */
bool lifecycle_is_gone(const Collector *collector, const Sighting *sighting)
{
    return strings_contain(&collector->gone, sighting->name) ||
           strings_contain(&collector->gone, sighting->place.at[PLACE_DATA_DIR]);
}

void lifecycle_inherit(Watch *watch, const char *name)
{
    text_replace(&watch->former_name, name);
    lifecycle_read_requests(watch->collector);
}

static Maintenance maintenance_of(const Watch *watch, Usec wall)
{
    const Control *requests = &watch->collector->control.requests;
    Maintenance own = control_maintenance(requests, watch->target.name, wall);
    return own.on || !watch->former_name ? own : control_maintenance(requests, watch->former_name, wall);
}

static bool apply_maintenance(Collector *collector, const char *name, Maintenance *current, Maintenance wanted,
                              bool quiet)
{
    /* The state file has the time to the second. */
    bool same = wanted.on == current->on && wanted.until / SECOND == current->until / SECOND &&
                text_equal(wanted.reason, current->reason);
    *current = wanted;
    if (same)
        return false;
    if (!quiet)
        announce(collector, (Event){.type = "maintenance",
                                    .target = name,
                                    .reason = wanted.on ? "MaintenanceOn" : "MaintenanceOff",
                                    .message = !wanted.on         ? "repairs and retirement go on"
                                               : wanted.reason[0] ? wanted.reason
                                                                  : "no repairs or retirement"});
    collector_changed(collector);
    return true;
}

void lifecycle_apply(Collector *collector)
{
    EACH (name, &collector->control.requests.forgotten) {
        Watch *watch = roster_find(collector, *name);
        if (watch && (watch_is_running(watch) || watch->configured || watch->expected))
            continue;
        if (watch && watch->target.kind == KIND_ETCD && watch->target.place.at[PLACE_DATA_DIR])
            bury(collector, watch->target.place.at[PLACE_DATA_DIR]);
        if (watch)
            roster_drop(watch, "Forgotten", "dropped by `storvigil forget`");
        bury(collector, *name);
    }
    roster_sweep(collector);

    Usec wall = clock_wall();
    Maintenance *node = &collector->snapshot.maintenance;
    /* The node's own event covers its targets. */
    bool covered = apply_maintenance(collector, NULL, node,
                                     control_maintenance(&collector->control.requests, NULL, wall), false) ||
                   node->on;
    EACH (item, &collector->watches) {
        Target *target = &(*item)->target;
        if (apply_maintenance(collector, target->name, &target->maintenance, maintenance_of(*item, wall), covered))
            checks_restart(*item);
    }
}

static bool is_absent(const Watch *watch)
{
    const Collector *collector = watch->collector;
    Reason reason = watch->target.results[CHECK_DAEMON].verdict.reason;
    return (reason == REASON_DOWN || reason == REASON_DORMANT) && !watch->claimed && !watch->expected &&
           !watch->target.maintenance.on && collector->control.known && !collector->discovery.failing;
}

void lifecycle_tick(Collector *collector, Usec span)
{
    Usec retire_after = collector->config->settings->retire_after;
    EACH (item, &collector->watches) {
        Watch *watch = *item;
        watch->absent_for = kind_retires(watch->target.kind) && is_absent(watch) ? watch->absent_for + span : 0;
        if (watch->absent_for > retire_after && !collector->once) {
            AUTO_FREE char *message = xasprintf("no process and no enabled unit for %s", DURATION(retire_after));
            roster_drop(watch, "Retired", message);
            bury(collector, watch->target.name);
        }
    }
    lifecycle_apply(collector); /* maintenance expires */
}

typedef struct ControlJob {
    char *state_dir;
    int inotify;
    int result;
    Strings from, to; /* renamed targets */
    bool moved;       /* the maintenance of them all */
    Control requests;
} ControlJob;

static int move_maintenance(ControlJob *job, const char *from, const char *to)
{
    Maintenance held = control_own_maintenance(&job->requests, from, clock_wall());
    if (!held.on)
        return 0;
    int r = control_set_maintenance(job->state_dir, to, &held);
    if (r == 0)
        r = control_set_maintenance(job->state_dir, from, &(Maintenance){0});
    control_clear(&job->requests);
    job->result = control_read(job->state_dir, &job->requests);
    return r;
}

static void control_work(void *data)
{
    ControlJob *job = data;
    AUTO_FREE char *directory = xasprintf("%s/" CONTROL_DIRECTORY, job->state_dir);
    survey_watch(&(Survey){.inotify = job->inotify}, directory);
    job->result = control_read(job->state_dir, &job->requests);
    job->moved = true;
    for (size_t i = 0; job->result == 0 && job->moved && i < job->from.count; i++)
        job->moved = move_maintenance(job, job->from.items[i], job->to.items[i]) == 0;
}

static void warn_of_failure(const char *state_dir, int code)
{
    AUTO_FREE char *crowded = xasprintf("it has over %d files", CONTROL_LIMIT);
    log_warning("cannot read the requests in %s/" CONTROL_DIRECTORY
                ": %s; until that is mended, `storvigil maintenance` and `storvigil forget` have no effect",
                state_dir, code == -E2BIG ? crowded : errno_text(code));
}

static void control_done(void *data, void *owner)
{
    ControlJob *job = data;
    Collector *collector = owner;
    collector->control.job = NULL;
    /* Each failed write wakes inotify, which asks for the next reading. */
    if (!job->moved)
        collector->control.moves_not_before = collector_now(collector) + collector->config->settings->host_interval;
    if (collector->control.again)
        lifecycle_read_requests(collector);
    collector_touch(collector);
    /* Where there can be no directory there is no request. After any other failure the last ones stand. */
    int failure = job->result == -ENOTDIR ? 0 : job->result;
    if (failure < 0 && failure != collector->control.failure && !collector->once)
        warn_of_failure(job->state_dir, failure);
    collector->control.failure = failure;
    if (failure < 0)
        return;

    const char *problem = job->requests.problem.text;
    if (*problem && !collector->once && !text_equal(problem, collector->control.requests.problem.text))
        log_warning("%s", problem);
    control_clear(&collector->control.requests);
    collector->control.requests = job->requests;
    job->requests = (Control){0};
    if (collector->control.requests.forgotten.count > 0)
        state_touch(collector); /* saving is what takes a request away */
    EACH (watch, &collector->watches) {
        if (job->moved && strings_contain(&job->from, (*watch)->former_name))
            text_replace(&(*watch)->former_name, NULL);
        if (!collector->control.known)
            checks_request(*watch);
    }
    collector->control.known = true;
    lifecycle_apply(collector);
}

static void control_free(void *data)
{
    ControlJob *job = data;
    control_clear(&job->requests);
    strings_clear(&job->from);
    strings_clear(&job->to);
    free(job->state_dir);
    free(job);
}

static const JobType control_job = {control_work, control_done, control_free, .urgent = true};

void lifecycle_read_requests(Collector *collector)
{
    collector->control.again = collector->control.job != NULL;
    if (collector->control.job)
        return;
    ControlJob *job = NEW(ControlJob);
    job->state_dir = xstrdup(collector->config->settings->state_dir);
    job->inotify = collector->discovery.inotify;
    bool may_move = !collector->once && collector_now(collector) >= collector->control.moves_not_before;
    EACH (watch, &collector->watches)
        if ((*watch)->former_name && may_move) {
            strings_add(&job->from, (*watch)->former_name);
            strings_add(&job->to, (*watch)->target.name);
        }
    collector->control.job = job_start(collector->jobs, &control_job, job, collector);
}
