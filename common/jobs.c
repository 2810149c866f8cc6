#include "common/jobs.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "common/file.h"
#include "common/thread.h"

/* This many threads start on demand and stay. More start only when the queue stops moving, and leave once it has not
 * for a while. Their own idleness would not do: the workers take turns, so a trickle of jobs would keep them all. */
#define STANDING_THREADS 2
#define THREAD_LIMIT 2048
#define STALL (10 * MILLISECOND)
#define SPARE_LIFE (2 * SECOND)

struct Job {
    const JobType *type;
    void *data;
    void *owner;
    bool abandoned; /* only the loop touches this */
    STAILQ_ENTRY(Job) next;
};

typedef STAILQ_HEAD(JobQueue, Job) JobQueue;

struct Jobs {
    int wake;
    sd_event_source *wake_source;
    sd_event_source *stall_timer;
    size_t taken_at_last_look;

    pthread_mutex_t lock; /* over all below */
    pthread_cond_t changed;
    JobQueue waiting, finished;
    size_t threads, busy, taken;
    struct timespec spares_until;
    bool closing;
    Jobs *next_forsaken;
};

/* Pools that were freed while a job ran. Its data may be freed only on the loop, so they stay, within reach. */
static Jobs *forsaken;

static void *work(void *argument)
{
    Jobs *jobs = argument;
    pthread_mutex_lock(&jobs->lock);
    while (!jobs->closing) {
        Job *job = STAILQ_FIRST(&jobs->waiting);
        if (job) {
            STAILQ_REMOVE_HEAD(&jobs->waiting, next);
            jobs->taken++;
            jobs->busy++;
            pthread_mutex_unlock(&jobs->lock);
            job->type->work(job->data);
            pthread_mutex_lock(&jobs->lock);
            jobs->busy--;
            if (STAILQ_EMPTY(&jobs->finished) && !jobs->closing)
                eventfd_write(jobs->wake, 1);
            STAILQ_INSERT_TAIL(&jobs->finished, job, next);
        } else if (jobs->threads <= STANDING_THREADS) {
            pthread_cond_wait(&jobs->changed, &jobs->lock);
        } else {
            struct timespec deadline = jobs->spares_until;
            if (pthread_cond_clockwait(&jobs->changed, &jobs->lock, CLOCK_MONOTONIC, &deadline) != 0 &&
                STAILQ_EMPTY(&jobs->waiting) && jobs->threads > STANDING_THREADS)
                break;
        }
    }
    jobs->threads--;
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}

/* With the lock held. A failure is made good at the next look at the queue. */
static void add_threads(Jobs *jobs, size_t count)
{
    for (; count > 0 && jobs->threads < THREAD_LIMIT && thread_start(work, jobs) == 0; count--)
        jobs->threads++;
}

static int on_stall_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    Jobs *jobs = userdata;
    pthread_mutex_lock(&jobs->lock);
    if (!STAILQ_EMPTY(&jobs->waiting)) {
        /* Growing by half gets past many stuck jobs in a few steps. */
        if (jobs->taken == jobs->taken_at_last_look && jobs->busy == jobs->threads) {
            jobs->spares_until = thread_deadline(SPARE_LIFE);
            add_threads(jobs, 1 + jobs->threads / 2);
        }
        jobs->taken_at_last_look = jobs->taken;
        timer_arm(jobs->stall_timer, STALL);
    }
    pthread_mutex_unlock(&jobs->lock);
    return 0;
}

static void finish_all(JobQueue *queue, bool tell_owners)
{
    for (Job *job; (job = STAILQ_FIRST(queue));) {
        STAILQ_REMOVE_HEAD(queue, next);
        if (tell_owners && !job->abandoned)
            job->type->done(job->data, job->owner);
        job->type->free(job->data);
        free(job);
    }
}

static int on_wake(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *userdata)
{
    Jobs *jobs = userdata;
    JobQueue finished = STAILQ_HEAD_INITIALIZER(finished);
    eventfd_read(fd, &(eventfd_t){0});
    pthread_mutex_lock(&jobs->lock);
    STAILQ_CONCAT(&finished, &jobs->finished);
    pthread_mutex_unlock(&jobs->lock);
    finish_all(&finished, true);
    return 0;
}

int jobs_new(sd_event *loop, Jobs **ret)
{
    AUTO_FREE Jobs *jobs = NEW(Jobs);
    AUTO_CLOSE int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int r = wake < 0 ? -errno : sd_event_add_io(loop, &jobs->wake_source, wake, EPOLLIN, on_wake, jobs);
    if (r < 0)
        return r;
    jobs->wake = take_fd(&wake);
    jobs->stall_timer = timer_new(loop, on_stall_timer, jobs);
    pthread_mutex_init(&jobs->lock, NULL);
    pthread_cond_init(&jobs->changed, NULL);
    STAILQ_INIT(&jobs->waiting);
    STAILQ_INIT(&jobs->finished);
    *ret = TAKE(jobs);
    return 0;
}

void jobs_free(Jobs *jobs)
{
    if (!jobs)
        return;
    sd_event_source_unref(jobs->stall_timer);
    sd_event_source_unref(jobs->wake_source);

    struct timespec deadline = thread_deadline(200 * MILLISECOND);
    JobQueue left = STAILQ_HEAD_INITIALIZER(left);
    pthread_mutex_lock(&jobs->lock);
    jobs->closing = true;
    pthread_cond_broadcast(&jobs->changed);
    while (jobs->threads > 0 && pthread_cond_clockwait(&jobs->changed, &jobs->lock, CLOCK_MONOTONIC, &deadline) == 0)
        ;
    bool stuck = jobs->threads > 0;
    STAILQ_CONCAT(&left, &jobs->waiting);
    STAILQ_CONCAT(&left, &jobs->finished);
    pthread_mutex_unlock(&jobs->lock);

    finish_all(&left, false);
    close(jobs->wake);
    if (stuck) {
        jobs->next_forsaken = forsaken;
        forsaken = jobs;
    } else {
        free(jobs);
    }
}

Job *job_start(Jobs *jobs, const JobType *type, void *data, void *owner)
{
    Job *job = NEW(Job);
    *job = (Job){.type = type, .data = data, .owner = owner};
    pthread_mutex_lock(&jobs->lock);
    if (type->urgent)
        STAILQ_INSERT_HEAD(&jobs->waiting, job, next);
    else
        STAILQ_INSERT_TAIL(&jobs->waiting, job, next);
    if (jobs->threads < STANDING_THREADS)
        add_threads(jobs, 1);
    pthread_mutex_unlock(&jobs->lock);
    pthread_cond_signal(&jobs->changed);
    timer_arm_within(jobs->stall_timer, STALL);
    return job;
}

void job_abandon(Job *job)
{
    if (job)
        job->abandoned = true;
}
