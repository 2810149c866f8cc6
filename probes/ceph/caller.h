/* Puts requests to an admin socket from the event loop, even if the filesystem under the socket is dead. */
#pragma once

#include "common/jobs.h"
#include "probes/ceph/asok.h"

typedef struct CallerRequest {
    const char *path;
    char text[160];
    size_t limit;  /* of the reply */
    bool identify; /* find out which process listens */
    Usec patience; /* with the path's filesystem */
} CallerRequest;

/* The reply comes through `asok`, whose userdata the callbacks get. */
typedef struct Caller {
    Asok asok;
    sd_event *loop;
    Jobs *jobs;
    /* With the result of asok_ask(), which may be before caller_ask() returns. */
    void (*sent)(void *userdata, int result, pid_t peer);
    /* The path's filesystem has outlasted the patience. The request still goes on. */
    void (*got_stuck)(void *userdata);

    bool local;             /* the path was on a local filesystem when a job last looked */
    bool stuck;             /* from got_stuck() to sent() */
    Job *job;               /* while it connects off the loop */
    sd_event_source *timer; /* the same */
} Caller;

void caller_ask(Caller *caller, const CallerRequest *request);
static inline bool caller_is_busy(const Caller *caller)
{
    return caller->job || caller->asok.source;
}
void caller_close(Caller *caller);
