/* Runs what may block on threads of its own. A stuck job keeps its thread; the others get a new one. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

typedef struct Jobs Jobs;
typedef struct Job Job;

typedef struct JobType {
    /* On a worker thread, with a stack of 512 KiB. It may touch only `data`, and what never changes. */
    void (*work)(void *data);
    /* On the loop afterwards, unless the job was abandoned. The Job is gone by then. */
    void (*done)(void *data, void *owner);
    /* On the loop, last, in every case. */
    void (*free)(void *data);
    /* Goes ahead of the queue. */
    bool urgent;
} JobType;

int jobs_new(sd_event *loop, Jobs **ret);
/* Waits a moment for running jobs; one that is stuck keeps its memory until the process ends. */
void jobs_free(Jobs *jobs);

Job *job_start(Jobs *jobs, const JobType *type, void *data, void *owner);
/* For an owner that goes away first. Takes NULL. */
void job_abandon(Job *job);
