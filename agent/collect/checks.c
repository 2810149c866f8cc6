/* Runs each target's host checks off the loop, one in flight for each. */
#include "agent/collect/collector.h"

/* How long a single pass waits for a walk. */
#define SINGLE_WALK_LIMIT MINUTE

typedef struct CheckJob {
    CheckId check;
    Settings *settings;
    Subject subject;
    Finding finding;
    atomic_bool outdated;
} CheckJob;

static void check_work(void *data)
{
    CheckJob *job = data;
    check_by_id(job->check)->run(&job->subject, &job->finding);
}

static void check_done(void *data, void *owner)
{
    CheckJob *job = data;
    Watch *watch = owner;
    Finding *finding = &job->finding;
    CheckRun *run = &watch->runs[job->check];
    run->job = NULL;
    run->due = (run->due && !watch->collector->once) || finding->again;
    run->notes = TAKE(finding->notes);
    if (!cJSON_Compare(run->saved, finding->saved, true))
        state_touch(watch->collector);
    cJSON_Delete(run->saved);
    run->saved = TAKE(finding->saved);

    if (finding->absent) {
        result_remove(watch, job->check);
    } else {
        Measurements *measurements = &watch->target.results[job->check].measurements;
        measurements_clear(measurements);
        *measurements = finding->measurements;
        finding->measurements = (Measurements){0};
        result_set(watch, job->check, &finding->verdict);
    }
    watch_touch(watch);
}

static void check_free(void *data)
{
    CheckJob *job = data;
    target_clear(&job->subject.target);
    measurements_clear(&job->finding.measurements);
    cJSON_Delete(job->finding.notes);
    cJSON_Delete(job->finding.saved);
    settings_unref(job->settings);
    free(job);
}

static const JobType check_job = {check_work, check_done, check_free, .urgent = false};

static bool is_like(const Report *a, const Report *b)
{
    return text_equal(a->cluster_id, b->cluster_id) && text_equal(a->version, b->version);
}

static void survey_neighbours(const Collector *collector, Neighbours *neighbours)
{
    neighbours->known = true;
    EACH (item, &collector->watches) {
        const Target *target = &(*item)->target;
        if (!watch_is_running(*item))
            continue;
        neighbours->memory_targets += target->report.memory_target;
        bool news = (*item)->contacts.answered && target->report.cluster_id[0] && target->report.version[0];
        EACH (other, &neighbours->versions)
            news = news && !is_like(&(*other)->report, &target->report);
        if (news)
            *LIST_ADD(&neighbours->versions) = target;
    }
}

static void describe_neighbours(const Watch *watch, Neighbours *neighbours, Subject *subject)
{
    if (!neighbours->known)
        survey_neighbours(watch->collector, neighbours);
    subject->node_memory_targets = neighbours->memory_targets;
    const Report *own = &watch->target.report;
    EACH (other, &neighbours->versions) {
        const Report *report = &(*other)->report;
        if (own->version[0] && text_equal(own->cluster_id, report->cluster_id) && !is_like(own, report)) {
            TEXT_COPY(subject->other_version.name, (*other)->name);
            TEXT_COPY(subject->other_version.version, report->version);
        }
    }
}

static void start(Watch *watch, CheckId check, Neighbours *neighbours)
{
    Collector *collector = watch->collector;
    CheckRun *run = &watch->runs[check];
    if (!run->saved)
        run->saved = cJSON_CreateObject();

    CheckJob *job = NEW(CheckJob);
    job->check = check;
    job->settings = settings_ref(collector->config->settings);
    job->finding.notes = run->notes ? TAKE(run->notes) : cJSON_CreateObject();
    job->finding.saved = cJSON_Duplicate(run->saved, true);
    Subject *subject = &job->subject;
    target_copy(&subject->target, &watch->target);
    /* An unread request may be to change nothing, and an unread state may know of another owner. */
    subject->target.maintenance.on |= !collector->control.known || !collector->state.loaded;
    subject->settings = job->settings;
    subject->once = collector->once;
    subject->first = !run->ran;
    subject->exited = run->exited;
    subject->outdated = &job->outdated;
    describe_neighbours(watch, neighbours, subject);

    run->exited = (Process){0};
    run->due = false;
    run->ran = true;
    run->started_at = collector_now(collector);
    run->work = job;
    run->job = job_start(collector->jobs, &check_job, job, watch);
}

void checks_settle(Watch *watch, bool may_start, Neighbours *neighbours)
{
    /* The checks need what the daemon says first: its memory target, its quota, its account. */
    may_start = may_start && watch->target.results[CHECK_DAEMON].verdict.reason != REASON_PENDING;
    bool awaits_account = watch->collector->once && watch->vetting_job && collector_is_patient(watch->collector);
    may_start = may_start && !awaits_account && !daemon_is_awaited(watch);
    for (CheckId check = CHECK_DAEMON + 1; check < CHECK_COUNT; check++) {
        CheckRun *run = &watch->runs[check];
        if (!run->due || run->job)
            continue;
        if (!check_by_id(check)->applies(&watch->target)) {
            if (may_start || watch->target.results[check].present)
                result_remove(watch, check);
            run->due = !may_start;
            continue;
        }
        if (!run->ran && !watch->target.results[check].present)
            result_set_pending(watch, check);
        if (may_start)
            start(watch, check, neighbours);
    }
}

void checks_request(Watch *watch)
{
    for (CheckId check = CHECK_DAEMON + 1; check < CHECK_COUNT; check++)
        watch->runs[check].due = !watch->collector->once || !watch->runs[check].ran;
    watch_touch(watch);
}

static void outdate(Watch *watch)
{
    for (CheckId check = 0; check < CHECK_COUNT; check++)
        if (watch->runs[check].job)
            watch->runs[check].work->outdated = true;
}

void checks_restart(Watch *watch)
{
    outdate(watch);
    checks_request(watch);
}

void checks_recall(Watch *watch, CheckId check, const cJSON *notes, bool outrank)
{
    CheckRun *run = &watch->runs[check];
    if (!cJSON_IsObject(notes))
        return;
    /* A run in flight would bring back its own copy. */
    if (run->job)
        run->work->outdated = true;
    job_abandon(TAKE(run->job));
    if (!run->saved)
        run->saved = cJSON_CreateObject();
    const cJSON *note = NULL;
    cJSON_ArrayForEach (note, notes) {
        if (outrank)
            cJSON_DeleteItemFromObjectCaseSensitive(run->saved, note->string);
        if (!json_get(run->saved, note->string))
            cJSON_AddItemToObject(run->saved, note->string, cJSON_Duplicate(note, true));
    }
}

static Usec time_allowed(const Collector *collector, const Check *check)
{
    const Settings *settings = collector->config->settings;
    if (collector->once)
        return check->walks ? SINGLE_WALK_LIMIT : settings->timeout;
    /* The last result was one period old when this run began, and is stale at three. */
    Usec allowed = 2 * (check->walks ? settings->walk_interval : settings->host_interval);
    return allowed > settings->timeout ? allowed : settings->timeout;
}

void checks_tick(Watch *watch)
{
    for (CheckId check = CHECK_DAEMON + 1; check < CHECK_COUNT; check++) {
        CheckRun *run = &watch->runs[check];
        Usec spent = run->job ? elapsed(collector_now(watch->collector), run->started_at) : 0;
        /* A reload has taken the target away from the paths on which this run may be stuck for good. */
        if (spent > watch->host.settings->timeout && !run->ran &&
            !place_equal(&run->work->subject.target.place, &watch->target.place)) {
            job_abandon(TAKE(run->job));
            watch_touch(watch);
            continue;
        }
        if (spent <= time_allowed(watch->collector, check_by_id(check)))
            continue;
        Verdict stale = verdict(REASON_STALE, "the check has been stuck for %s: look for a frozen or failing disk",
                                DURATION(spent));
        result_set(watch, check, &stale);
    }
}

void checks_clear(Watch *watch)
{
    outdate(watch);
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        job_abandon(watch->runs[check].job);
        cJSON_Delete(watch->runs[check].notes);
        cJSON_Delete(watch->runs[check].saved);
    }
}
