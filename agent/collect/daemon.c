/* The `daemon` check: drives a target's probe, times its silence, and gathers the facts for the judge. */
#include "agent/collect/collector.h"

#define SETTLES_AFTER MINUTE

static Watch *watch_of_host(ProbeHost *host)
{
    return watch_of(host->target);
}

static void on_connected(ProbeHost *host, pid_t peer)
{
    Watch *watch = watch_of_host(host);
    Process process = {0};
    watch->peer_invisible = peer == 0;
    if (peer != 0 && peer != watch->target.process.pid && process_read(peer, &process) == 0)
        binding_set(watch, &process);
}

/* A port does not tell whose it is. Only a later scan shows that no other etcd has taken it. */
static bool answer_may_be_anothers(const Watch *watch)
{
    return watch->target.kind == KIND_ETCD && watch->target.process.pid == 0 && !watch->configured &&
           watch->contacts.answered && watch->collector->discovery.scanned_at <= watch->contacts.answered_at;
}

/* It does not listen; or we cannot tell, and its process has ended. */
static bool is_missing(const Watch *watch)
{
    const Contacts *contacts = &watch->contacts;
    return contacts->refusals > 0 || (contacts->heard && contacts->outcome.contact == CONTACT_BLIND &&
                                      watch->target.process.pid == 0 && watch->last_pid != 0);
}

static void on_concluded(ProbeHost *host, const Outcome *outcome)
{
    Watch *watch = watch_of_host(host);
    Collector *collector = watch->collector;
    Contacts *contacts = &watch->contacts;
    bool refused = outcome->contact == CONTACT_REFUSED, bound = watch->target.process.pid != 0;
    /* The last words of a process that has been replaced, or of one that is going, whose exit is the news. */
    if (watch->probe_outdated || (refused && bound && !process_is_running(&watch->target.process))) {
        contacts->waiting = false;
        watch->exit_suspected = true;
        return;
    }
    if (refused && !bound && contacts->answered) {
        contacts->answered = false;
        watch->gone_at = collector_now(collector);
    }
    contacts->heard = true;
    contacts->outcome = *outcome;
    contacts->refusals = refused ? contacts->refusals + 1 : 0;
    contacts->waiting = false;
    contacts->effort = (Effort){0};

    if (outcome->contact == CONTACT_ANSWERED && !contacts->answered) {
        contacts->answered = true;
        contacts->answered_at = collector_now(collector);
        binding_refresh(watch);
        state_touch(collector);
        if (answer_may_be_anothers(watch) || (!collector->once && (!bound || !watch->seen_running)))
            discovery_request(collector, SOURCE_PROCESSES);
    }
    if ((outcome->established && !answer_may_be_anothers(watch)) || (contacts->answered && watch->seen_running))
        watch_saw_running(watch);
    watch_touch(watch);
}

static void on_reported(ProbeHost *host)
{
    watch_touch(watch_of_host(host));
}

void daemon_init(Watch *watch)
{
    Collector *collector = watch->collector;
    watch->host = (ProbeHost){
        .loop = collector->loop,
        .jobs = collector->jobs,
        .settings = collector->config->settings,
        .target = &watch->target,
        .once = collector->once,
        .connected = on_connected,
        .concluded = on_concluded,
        .reported = on_reported,
    };
    watch->probe_outdated = true;
    result_set_pending(watch, CHECK_DAEMON);
}

static void drop_probe(Watch *watch)
{
    if (watch->probe)
        probe_for_kind(watch->target.kind)->destroy(TAKE(watch->probe));
    job_abandon(TAKE(watch->activity_job));
}

void daemon_clear(Watch *watch)
{
    drop_probe(watch);
    job_abandon(TAKE(watch->vetting_job));
    sd_event_source_disable_unref(TAKE(watch->exit_source));
}

bool daemon_is_awaited(const Watch *watch)
{
    const Collector *collector = watch->collector;
    const Probe *probe = probe_for_kind(watch->target.kind);
    return collector->once && (collector->depth == DEPTH_ALL || !collector->only) && collector_is_patient(collector) &&
           watch->probe && probe->busy && !watch->contacts.waiting && probe->busy(watch->probe);
}

typedef struct ActivityJob {
    Process process;
    Activity activity;
} ActivityJob;

static void activity_work(void *data)
{
    ActivityJob *job = data;
    job->activity = process_activity(&job->process);
}

static void activity_done(void *data, void *owner)
{
    const ActivityJob *job = data;
    Watch *watch = owner;
    watch->activity_job = NULL;
    if (!watch->contacts.waiting || !process_same(&job->process, &watch->target.process))
        return;
    effort_add(&watch->contacts.effort, &job->activity, collector_now(watch->collector), watch->host.settings);
    watch_touch(watch);
}

static const JobType activity_job = {activity_work, activity_done, free, .urgent = true};

void daemon_tick(Watch *watch)
{
    Collector *collector = watch->collector;
    const Contacts *contacts = &watch->contacts;
    watch->poll_due = !collector->once || !contacts->heard;
    watch_touch(watch);

    if (contacts->waiting && watch->target.process.pid != 0 && !watch->activity_job) {
        ActivityJob *job = NEW(ActivityJob);
        job->process = watch->target.process;
        watch->activity_job = job_start(collector->jobs, &activity_job, job, watch);
    }
    /* For a successor, or for the socket of a process that does not listen yet. */
    if (is_missing(watch) && !target_is_dormant(&watch->target))
        discovery_request_unless_running(collector, SOURCE_PROCESSES);
}

static void note_settled(Watch *watch)
{
    const Contacts *contacts = &watch->contacts;
    /* The latest answer may not have been judged yet. */
    bool told_ready = contacts->heard && !contacts->waiting && contacts->outcome.contact == CONTACT_ANSWERED &&
                      reason_is_ready(contacts->outcome.verdict.reason);
    watch->host.settled =
        told_ready || target_is_ready(&watch->target) || watch->standings[CHECK_DAEMON].reason_for >= SETTLES_AFTER;
}

static void poll_probe(Watch *watch)
{
    Contacts *contacts = &watch->contacts;
    const Target *target = &watch->target;
    watch->poll_due = false;
    if (target->kind == KIND_ETCD && target->process.pid == 0 && (watch->shadowed || !target->place.at[PLACE_URL])) {
        on_concluded(&watch->host, &(Outcome){.contact = CONTACT_REFUSED});
        return;
    }
    note_settled(watch);
    if (!contacts->waiting) {
        contacts->waiting = true;
        contacts->waiting_since = collector_now(watch->collector);
    }
    probe_for_kind(target->kind)->poll(watch->probe);
}

static void drive_probe(Watch *watch)
{
    /* A poll can find a new process behind the socket, which outdates the probe again. */
    while (watch->probe_outdated || watch->poll_due) {
        if (watch->probe_outdated) {
            drop_probe(watch);
            watch->contacts.heard = watch->contacts.waiting = false;
            watch->contacts.effort = (Effort){0};
            watch->probe_outdated = false;
            watch->probe = probe_for_kind(watch->target.kind)->create(&watch->host);
            watch->collector->counters_changed = true;
        }
        poll_probe(watch);
    }
}

static Absence find_absence(const Watch *watch, bool needs_fresh_scan, Usec now, Error *doubt)
{
    const Collector *collector = watch->collector;
    const Error *problem = &collector->discovery.scan_problem;
    Usec scanned_at = collector->discovery.scanned_at;
    if (watch->target.disputed_by != 0)
        return error_set(doubt, ABSENCE_DISPUTED,
                         "process %d matches, but is not root's or a daemon account's, or is in a user namespace; "
                         "if it is the daemon, set `owner`",
                         watch->target.disputed_by);
    if (watch->unread_pid != 0)
        return error_set(doubt, ABSENCE_STUCK, STUCK_ON_PROCESS, watch->unread_pid);
    if (watch->peer_invisible)
        return error_set(doubt, ABSENCE_DISPUTED, "its process is not visible from the agent's pid namespace");
    if (!watch->surveyed || scanned_at == 0 || scanned_at < watch->gone_at ||
        (needs_fresh_scan && elapsed(now, scanned_at) > collector_patience(collector)))
        return ABSENCE_UNCHECKED;
    *doubt = *problem;
    return problem->text[0] ? ABSENCE_UNREADABLE : ABSENCE_PROVEN;
}

static Verdict judge(Watch *watch, Usec now)
{
    const Target *target = &watch->target;
    const Contacts *contacts = &watch->contacts;
    const Standing *standing = &watch->standings[CHECK_DAEMON];
    const char *url = target->place.at[PLACE_URL], *socket = target->place.at[PLACE_SOCKET];
    bool named = watch->configured || watch->expected || watch->claimed;
    Error doubt = {0};
    DaemonFacts facts = {
        .pid = target->process.pid,
        .last_pid = watch->last_pid,
        .answered = contacts->answered,
        .address = url ? url : socket,
        .outcome = contacts->heard && !answer_may_be_anothers(watch) ? &contacts->outcome : NULL,
        .refusals = contacts->refusals,
        .silent_for = contacts->waiting ? elapsed(now, contacts->waiting_since) : 0,
        .effort = contacts->effort,
        .doubt = doubt.text,
        .leftover = !named && !watch->seen_running,
        .pod_left = !named && kind_retires(target->kind) && text_equal(target->place.at[PLACE_LAYOUT], "rook"),
        .url_only = watch->configured && url && !target->place.at[PLACE_DATA_DIR],
        .once = watch->collector->once,
        .previous = standing->reason,
        .previous_stood_for = standing->reason_for,
    };
    if (!facts.address)
        facts.address = "its socket";
    if (facts.pid != 0) {
        Usec age = process_age(&target->process);
        facts.newborn = age < clock_monotonic() - watch->collector->born_at;
        if (age < facts.previous_stood_for)
            facts.previous_stood_for = age;
    } else {
        facts.absence = find_absence(watch, !facts.leftover && !facts.pod_left, now, &doubt);
        if (facts.absence == ABSENCE_UNCHECKED && is_missing(watch))
            discovery_request_unless_running(watch->collector, SOURCE_PROCESSES);
    }
    if (contacts->waiting && facts.silent_for < watch->host.settings->timeout)
        timer_arm_within(watch->collector->deadline, watch->host.settings->timeout - facts.silent_for);
    return judge_daemon(&facts, watch->host.settings);
}

void daemon_settle(Watch *watch)
{
    Collector *collector = watch->collector;
    Target *target = &watch->target;
    if (target->kind == KIND_DIR) {
        Verdict directory = verdict(REASON_HEALTHY, "a directory is always live and ready");
        result_set(watch, CHECK_DAEMON, &directory);
        return;
    }

    Usec now = collector_now(collector);
    /* A single pass may have waited long for a stuck source, and the daemon has not been asked yet. */
    if (!watch->probe)
        watch->judged_at = now;
    if (target->kind != KIND_ETCD || watch->configured || target->process.pid != 0 || collector->discovery.complete)
        drive_probe(watch);
    now = collector_now(collector);
    Verdict result = judge(watch, now);
    if (result.reason != REASON_PENDING) {
        watch->judged_at = now;
        result_set(watch, CHECK_DAEMON, &result);
    } else if (elapsed(now, watch->judged_at) > collector_patience(collector)) {
        result = verdict(REASON_STALE, "no news for %s: look for a frozen disk or mount",
                         DURATION(elapsed(now, watch->judged_at)));
        result_set(watch, CHECK_DAEMON, &result);
    } else if (!target_is_live(target)) {
        /* The last verdict stands for a moment, unless it could get a new process killed. */
        result_set_pending(watch, CHECK_DAEMON);
    }
    note_settled(watch);

    const Contacts *contacts = &watch->contacts;
    bool silent = contacts->waiting && elapsed(now, contacts->waiting_since) >= watch->host.settings->timeout;
    if (silent || (contacts->heard && contacts->outcome.contact != CONTACT_ANSWERED))
        target->report.membership.stale = true;
    collector->counters_changed |= watch->host.counters_changed;
    watch->host.counters_changed = false;
}
