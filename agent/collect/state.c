/* The state file: locked, read and written off the loop. No failure here stops the agent. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "agent/collect/collector.h"
#include "common/file.h"
#include "common/log.h"

#define STATE_FILE "state.json"
#define STATE_LIMIT (32 * MIB)
#define LOAD_PATIENCE (2 * SECOND)
#define FLUSH_PATIENCE SECOND
/* Each save is an fsync, perhaps on etcd's own disk. */
#define SAVE_DELAY (20 * MILLISECOND)
#define SAVE_GAP (400 * MILLISECOND)
#define RETRY_GAP (5 * SECOND)

typedef struct StateJob {
    char *directory;
    bool read_only;
    bool locked; /* already */
    int lock;
    bool must_set_aside;
    char *boot_id;
    cJSON *document;
    Strings forgotten;
    int result;
    Error problem;
} StateJob;

static StateJob *state_job_new(Collector *collector)
{
    StateJob *job = NEW(StateJob);
    job->directory = xstrdup(collector->config->settings->state_dir);
    job->read_only = collector->once;
    job->locked = collector->state.lock >= 0;
    job->lock = -1;
    job->must_set_aside = collector->state.must_set_aside;
    return job;
}

static void state_job_free(void *data)
{
    StateJob *job = data;
    closep(&job->lock);
    cJSON_Delete(job->document);
    strings_clear(&job->forgotten);
    free(job->boot_id);
    free(job->directory);
    free(job);
}

/* The directory itself is the lock, which works on a full or read-only disk too. */
static int lock_directory(StateJob *job)
{
    int r = directory_make(job->directory, 0700);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = open(job->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -errno;
    job->lock = take_fd(&fd);
    return 0;
}

static int set_aside(StateJob *job)
{
    AUTO_FREE char *from = xasprintf("%s/" STATE_FILE, job->directory);
    AUTO_FREE char *to = xasprintf("%s.unreadable-%ju", from, (uintmax_t)(clock_wall() / MILLISECOND));
    if (rename(from, to) == 0)
        log_warning("the unreadable state file is kept as %s", to);
    else if (errno != ENOENT)
        return -errno;
    job->must_set_aside = false;
    return 0;
}

static void load_work(void *data)
{
    StateJob *job = data;
    file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &job->boot_id);
    job->result = job->read_only ? 0 : lock_directory(job);
    if (job->result == -EWOULDBLOCK)
        return;

    AUTO_FREE char *path = xasprintf("%s/" STATE_FILE, job->directory);
    AUTO_BUFFER Buffer content = {0};
    int r = file_read(AT_FDCWD, path, STATE_LIMIT, &content);
    if (r == -ENOENT || r == -ENOTDIR)
        return;
    if (r < 0)
        error_set(&job->problem, r, "%s", errno_text(r));
    else if ((r = json_parse(buffer_text(&content), content.length, &job->document)) == -E2BIG)
        error_set(&job->problem, r, "it has more than %d levels or %d values", JSON_DEPTH_LIMIT, JSON_VALUE_LIMIT);
    else if (r < 0)
        error_set(&job->problem, r, "it is not JSON, or is cut short");
    else if (state_check(job->document, &job->problem) == 0)
        return;
    cJSON_Delete(TAKE(job->document));
    if (!job->read_only) {
        log_warning("cannot use %s, and go on without it: %s", path, job->problem.text);
        job->must_set_aside = true;
    }
}

static void load_done(void *data, void *owner)
{
    StateJob *job = data;
    Collector *collector = owner;
    collector->state.job = NULL;
    if (job->result == -EWOULDBLOCK) {
        error_set(&collector->failure, 0, "another agent is already running on the state directory %s", job->directory);
        collector->phase = PHASE_ENDED;
        return;
    }
    collector->state.lock = take_fd(&job->lock);
    collector->state.must_set_aside = job->must_set_aside;
    collector->state.loaded = true;
    TEXT_COPY(collector->state.boot_id, job->boot_id);
    if (job->document)
        state_from_json(collector, job->document);
    if (collector->phase == PHASE_WATCHING) {
        EACH (watch, &collector->watches)
            checks_request(*watch);
        discovery_take_in(collector);
    }
    collector_begin(collector);
    state_touch(collector);
}

static void save_work(void *data)
{
    StateJob *job = data;
    /* Someone may have removed the directory, or mended it, since the start. */
    job->result = job->locked ? directory_make(job->directory, 0700) : lock_directory(job);
    if (job->result == 0 && job->must_set_aside)
        job->result = set_aside(job);
    if (job->result < 0)
        return;
    AUTO_FREE char *text = json_print(job->document);
    job->result = file_replace(job->directory, STATE_FILE, text, strlen(text));
    if (job->result == 0)
        EACH (name, &job->forgotten)
            control_acknowledge_forget(job->directory, *name);
}

/* `why` is NULL while saving works. */
static void report_saving(Collector *collector, const char *why)
{
    Error problem = {0};
    if (why)
        error_set(&problem, 0, "cannot save the state in %s: %s; targets and times will not outlive the agent",
                  collector->config->settings->state_dir, why);
    if (text_equal(problem.text, collector->snapshot.state_problem))
        return;
    if (why)
        log_warning("%s", problem.text);
    TEXT_COPY(collector->snapshot.state_problem, problem.text);
    collector_changed(collector);
}

static void save_done(void *data, void *owner)
{
    StateJob *job = data;
    Collector *collector = owner;
    collector->state.job = NULL;
    collector->state.must_set_aside = job->must_set_aside;
    if (collector->state.lock < 0)
        collector->state.lock = take_fd(&job->lock);

    report_saving(collector, job->result < 0 ? errno_text(job->result) : NULL);
    collector->state.not_before = clock_monotonic() + (job->result < 0 ? RETRY_GAP : SAVE_GAP);
    timer_disarm(collector->state.timer);
    if (job->result < 0 || collector->state.dirty)
        state_touch(collector);
}

static const JobType load_job = {load_work, load_done, state_job_free, .urgent = true};
static const JobType save_job = {save_work, save_done, state_job_free, .urgent = true};

static void save(Collector *collector)
{
    if (collector->state.job || !collector->state.loaded)
        return;
    StateJob *job = state_job_new(collector);
    job->document = state_to_json(collector);
    job->forgotten = strings_copy(&collector->control.requests.forgotten);
    collector->state.dirty = false;
    collector->state.started_at = collector_now(collector);
    collector->state.job = job_start(collector->jobs, &save_job, job, collector);
}

static void supervise_save(Collector *collector)
{
    Usec left =
        elapsed(collector->state.started_at + collector->config->settings->hung_after, collector_now(collector));
    if (left > 0)
        timer_arm(collector->state.timer, left);
    else
        report_saving(collector, "the write is stuck");
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t time, void *userdata)
{
    Collector *collector = userdata;
    if (!collector->state.loaded) {
        collector_begin(collector); /* on a stuck disk the state is merged in whenever it comes */
    } else if (!collector->once) {
        save(collector);
        supervise_save(collector);
    }
    return 0;
}

void state_load(Collector *collector)
{
    collector->state.timer = timer_new(collector->loop, on_timer, collector);
    timer_arm(collector->state.timer, LOAD_PATIENCE);
    collector->state.job = job_start(collector->jobs, &load_job, state_job_new(collector), collector);
}

void state_touch(Collector *collector)
{
    collector->state.dirty = true;
    if (collector->once || !collector->state.loaded)
        return;
    Usec wait = elapsed(collector->state.not_before, clock_monotonic());
    timer_arm_within(collector->state.timer, wait > SAVE_DELAY ? wait : SAVE_DELAY);
}

static void await_job(Collector *collector, Usec deadline)
{
    while (collector->state.job && clock_monotonic() < deadline &&
           sd_event_run(collector->loop, elapsed(deadline, clock_monotonic())) >= 0)
        ;
}

void state_flush(Collector *collector)
{
    Usec deadline = clock_monotonic() + FLUSH_PATIENCE;
    await_job(collector, deadline);
    save(collector);
    await_job(collector, deadline);
}

void state_clear(Collector *collector)
{
    sd_event_source_unref(collector->state.timer);
    closep(&collector->state.lock);
}
