/* Runs the sources off the loop, each on its own, and has their findings taken in together. */
#include <sys/epoll.h>
#include <sys/inotify.h>

#include "agent/collect/affinity.h"
#include "agent/collect/collector.h"
#include "common/file.h"
#include "common/log.h"

/* How long the findings of one source wait for those of the others. */
#define GATHERING (40 * MILLISECOND)
/* A burst of new files costs one survey. */
#define INOTIFY_DELAY (10 * MILLISECOND)
/* Each keeps a thread, perhaps for good. */
#define STUCK_SCAN_LIMIT 64

/* With the scan that finds a daemon gone, so that the two never disagree about when. */
static void survey_processes_and_pods(Survey *survey)
{
    survey_processes(survey);
    EACH (target, survey->absent)
        if (target->place.at[PLACE_POD] && access(target->place.at[PLACE_POD], F_OK) == 0)
            sightings_add_copy(&survey->found, target);
}

static const struct {
    void (*survey)(Survey *survey);
    const char *what;
} sources[SOURCE_COUNT] = {
    [SOURCE_PROCESSES] = {survey_processes_and_pods, "the process list"},
    [SOURCE_SOCKETS] = {ceph_survey_sockets, "Ceph's socket directories"},
    [SOURCE_CEPH_DIRECTORIES] = {ceph_survey_directories, "Ceph's data directories"},
    [SOURCE_ETCD_INSTALLATIONS] = {etcd_survey_installations, "etcd's installed files"},
};

typedef struct SurveyJob {
    SourceId id;
    Settings *settings;
    Sightings previous, absent;
    Survey survey;
    /* These are the loop's: what the scan was last seen to read, and whether another has taken its place. */
    pid_t reading;
    Usec reading_since;
    bool overtaken;
} SurveyJob;

static bool is_configured_as(const Settings *settings, const char *data_dir)
{
    EACH (entry, &settings->entries)
        if (text_equal(entry->place.at[PLACE_DATA_DIR], data_dir))
            return true;
    return false;
}

/* Discovered paths are canonical, and a configured one may lead through links. Places are compared as text. */
static void spell_as_configured(Sighting *sighting, const Settings *settings)
{
    const char *found = sighting->place.at[PLACE_DATA_DIR];
    if (sighting->kind != KIND_ETCD || !found || is_configured_as(settings, found))
        return;
    EACH (entry, &settings->entries) {
        const char *written = entry->kind == KIND_ETCD ? entry->place.at[PLACE_DATA_DIR] : NULL;
        AUTO_FREE char *canonical = written ? realpath(written, NULL) : NULL;
        if (text_equal(canonical, found)) {
            place_set(&sighting->place, PLACE_DATA_DIR, written);
            return;
        }
    }
}

static void survey_work(void *data)
{
    SurveyJob *job = data;
    sources[job->id].survey(&job->survey);
    EACH (sighting, &job->survey.found)
        spell_as_configured(sighting, job->settings);
}

static void survey_free(void *data)
{
    SurveyJob *job = data;
    sightings_clear(&job->previous);
    sightings_clear(&job->absent);
    sightings_clear(&job->survey.found);
    free(job->survey.stuck_on.items);
    settings_unref(job->settings);
    free(job);
}

static bool same_sightings(const Sightings *a, const Sightings *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->items[i].origin != b->items[i].origin || a->items[i].socket.inode != b->items[i].socket.inode ||
            !place_equal(&a->items[i].place, &b->items[i].place))
            return false;
    return true;
}

/* A source that is stuck counts as having failed, so that nothing waits for it for good. */
static const char *find_problem(Collector *collector, Error *problem, bool *ret_complete)
{
    Usec now = collector_now(collector);
    *ret_complete = true;
    if (!collector->state.loaded)
        error_set(problem, 0, "reading the state in %s is stuck: look for a dead disk or mount",
                  collector->config->settings->state_dir);
    if (collector->discovery.stuck_on.count > 0)
        error_set(problem, 0, STUCK_ON_PROCESS, collector->discovery.stuck_on.items[0]);
    for (SourceId id = 0; id < SOURCE_COUNT; id++) {
        const Source *source = &collector->discovery.sources[id];
        bool stuck = source->job && elapsed(now, source->started_at) > collector_patience(collector);
        if (stuck)
            error_set(problem, 0, "reading %s is stuck: look for a dead disk or mount", sources[id].what);
        else if (source->findings.problem.text[0])
            *problem = source->findings.problem;
        *ret_complete = *ret_complete && (stuck || source->findings.known);
    }
    collector->discovery.failing = problem->text[0];
    if (!collector->discovery.failing && collector->discovery.crowded)
        error_set(problem, 0, "there are more than %d targets, and the rest are not watched: remove leftovers",
                  TARGET_LIMIT);
    return problem->text;
}

static bool update_problem(Collector *collector)
{
    bool complete = false;
    const char *problem = find_problem(collector, &(Error){0}, &complete);
    bool completes = complete && !collector->discovery.current;
    collector->discovery.current |= complete;
    collector->discovery.complete |= complete;
    if (text_equal(problem, collector->snapshot.discovery_problem))
        return completes;
    if (*problem && !collector->once)
        log_warning("targets may be missed: %s", problem);
    TEXT_COPY(collector->snapshot.discovery_problem, problem);
    collector_changed(collector);
    return true;
}

void discovery_take_in(Collector *collector)
{
    timer_disarm(collector->discovery.reconcile_timer);
    update_problem(collector);
    if (!collector->once || collector->discovery.complete)
        reconcile(collector);
    if (collector->discovery.crowded)
        update_problem(collector);
}

static int on_gathered(UNUSED sd_event_source *source, UNUSED uint64_t time, void *userdata)
{
    discovery_take_in(userdata);
    return 0;
}

/* Forgets the processes that have ended, and `freed`. */
static void prune_stuck(Pids *stuck_on, pid_t freed)
{
    size_t kept = 0;
    EACH (pid, stuck_on)
        if (*pid != freed && process_read(*pid, &(Process){0}) != -ESRCH)
            stuck_on->items[kept++] = *pid;
    stuck_on->count = kept;
}

static void survey_done(void *data, void *owner)
{
    SurveyJob *job = data;
    Collector *collector = owner;
    if (job->overtaken) {
        collector->discovery.stuck_scans--;
        prune_stuck(&collector->discovery.stuck_on, job->reading);
        discovery_request(collector, job->id);
        return;
    }
    Source *source = &collector->discovery.sources[job->id];
    Findings *findings = &source->findings;
    source->job = NULL;

    if (job->settings == collector->config->settings) {
        /* A socket that comes or goes means that a process did, and only the process says whose it is. */
        if (job->id == SOURCE_SOCKETS && findings->known && !same_sightings(&findings->sightings, &job->survey.found))
            for (SourceId other = 0; other < SOURCE_COUNT; other++)
                if (other != SOURCE_SOCKETS)
                    discovery_request(collector, other);
        sightings_clear(&findings->sightings);
        *findings = (Findings){true, source->started_at, job->survey.found, job->survey.problem};
        job->survey.found = (Sightings){0};
    }
    if (source->again)
        discovery_request(collector, job->id);

    for (SourceId id = 0; id < SOURCE_COUNT; id++)
        if (collector->discovery.sources[id].job) {
            timer_arm_within(collector->discovery.reconcile_timer, GATHERING);
            return;
        }
    discovery_take_in(collector);
}

static const JobType survey_job = {survey_work, survey_done, survey_free, .urgent = true};

void discovery_request(Collector *collector, SourceId id)
{
    Source *source = &collector->discovery.sources[id];
    source->again = source->job != NULL;
    if (source->job)
        return;

    SurveyJob *job = NEW(SurveyJob);
    job->id = id;
    job->settings = settings_ref(collector->config->settings);
    job->survey = (Survey){job->settings, &job->previous, &job->absent, .inotify = collector->discovery.inotify};
    EACH (pid, &collector->discovery.stuck_on)
        *LIST_ADD(&job->survey.stuck_on) = *pid;
    if (source->findings.known)
        EACH (sighting, &source->findings.sightings)
            sightings_add_copy(&job->previous, sighting);
    EACH (watch, &collector->watches) {
        const Target *target = &(*watch)->target;
        if (target->process.pid != 0 || target->kind == KIND_DIR)
            continue;
        Sighting claim = {.origin = ORIGIN_CLAIM, .kind = target->kind, .place = target->place};
        name_without_suffix(claim.name, target->name);
        sightings_add_copy(&job->absent, &claim);
    }
    source->started_at = collector_now(collector);
    source->work = job;
    source->job = job_start(collector->jobs, &survey_job, job, collector);
}

void discovery_request_unless_running(Collector *collector, SourceId id)
{
    if (!collector->discovery.sources[id].job &&
        sd_event_source_get_enabled(collector->discovery.reconcile_timer, NULL) <= 0)
        discovery_request(collector, id);
}

/* A dead mount under one daemon's paths must not keep the others from being found, or from being missed. */
static void overtake_stuck_scan(Collector *collector)
{
    Source *source = &collector->discovery.sources[SOURCE_PROCESSES];
    if (!source->job)
        return;
    SurveyJob *job = source->work;
    Usec now = collector_now(collector);
    pid_t reading = job->survey.reading;
    if (reading != job->reading)
        job->reading_since = now;
    job->reading = reading;
    if (reading == 0 || elapsed(now, job->reading_since) <= collector_patience(collector) ||
        collector->discovery.stuck_scans == STUCK_SCAN_LIMIT)
        return;
    job->overtaken = true;
    collector->discovery.stuck_scans++;
    *LIST_ADD(&collector->discovery.stuck_on) = reading;
    source->job = NULL;
    discovery_request(collector, SOURCE_PROCESSES);
}

void discovery_tick(Collector *collector)
{
    prune_stuck(&collector->discovery.stuck_on, 0);
    if (update_problem(collector))
        discovery_take_in(collector);
    overtake_stuck_scan(collector);
}

static int on_inotify(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *userdata)
{
    Collector *collector = userdata;
    char names[4 * KIB];
    if (read(fd, names, sizeof(names)) > 0)
        timer_arm_within(collector->discovery.inotify_timer, INOTIFY_DELAY);
    return 0;
}

static int on_files_changed(UNUSED sd_event_source *source, UNUSED uint64_t time, void *userdata)
{
    discovery_request(userdata, SOURCE_SOCKETS);
    lifecycle_read_requests(userdata);
    return 0;
}

/* Without inotify, new sockets and requests wait for the next host_interval. */
static void open_inotify(Collector *collector)
{
    AUTO_CLOSE int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (fd >= 0 &&
        sd_event_add_io(collector->loop, &collector->discovery.inotify_source, fd, EPOLLIN, on_inotify, collector) >= 0)
        collector->discovery.inotify = take_fd(&fd);
}

void discovery_request_all(Collector *collector)
{
    if (collector->discovery.inotify < 0 && !collector->once)
        open_inotify(collector);
    for (SourceId id = 0; id < SOURCE_COUNT; id++)
        discovery_request(collector, id);
}

void discovery_reconfigure(Collector *collector, const Settings *before)
{
    const Settings *now = collector->config->settings;
    bool looks_elsewhere = now->discover != before->discover ||
                           !strings_equal(&now->ceph.socket_dirs, &before->ceph.socket_dirs) ||
                           !strings_equal(&now->ceph.data_roots, &before->ceph.data_roots);
    collector->discovery.current = false;
    if (looks_elsewhere)
        collector->discovery.stuck_on.count = 0;
    for (SourceId id = 0; id < SOURCE_COUNT; id++) {
        Source *source = &collector->discovery.sources[id];
        /* The old findings must not bring back a target that has left the configuration. */
        source->findings.known = false;
        /* It may be stuck on a mount that is no longer named. Otherwise a second try would only cost a thread. */
        if (looks_elsewhere)
            job_abandon(TAKE(source->job));
    }
}

void discovery_init(Collector *collector)
{
    collector->discovery.reconcile_timer = timer_new(collector->loop, on_gathered, collector);
    collector->discovery.inotify_timer = timer_new(collector->loop, on_files_changed, collector);
}

void discovery_clear(Collector *collector)
{
    for (SourceId id = 0; id < SOURCE_COUNT; id++)
        sightings_clear(&collector->discovery.sources[id].findings.sightings);
    free(collector->discovery.stuck_on.items);
    sd_event_source_unref(collector->discovery.inotify_source);
    sd_event_source_unref(collector->discovery.inotify_timer);
    sd_event_source_unref(collector->discovery.reconcile_timer);
    closep(&collector->discovery.inotify);
}
