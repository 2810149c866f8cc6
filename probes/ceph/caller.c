#include "probes/ceph/caller.h"

#include "common/file.h"
#include "probes/ceph/dial.h"

typedef struct Call {
    CallerRequest request;
    char *path; /* a copy of the request's, because the job may outlive the target */
    int fd;     /* or a negative errno */
    pid_t peer;
    bool local;
} Call;

static void call_work(void *data)
{
    Call *call = data;
    call->local = path_is_local(call->path);
    call->fd = asok_send(call->path, call->request.text, call->request.identify ? &call->peer : NULL);
}

static void call_done(void *data, void *owner)
{
    Call *call = data;
    Caller *caller = owner;
    caller->job = NULL;
    caller_close(caller);
    caller->local = call->local;
    int r = call->fd < 0 ? call->fd : asok_await(&caller->asok, caller->loop, &call->fd, call->request.limit);
    caller->sent(caller->asok.userdata, r, call->peer);
}

static void call_free(void *data)
{
    Call *call = data;
    closep(&call->fd);
    free(call->path);
    free(call);
}

static int on_patience_ended(UNUSED sd_event_source *source, UNUSED uint64_t time, void *userdata)
{
    Caller *caller = userdata;
    caller->stuck = true;
    caller->got_stuck(caller->asok.userdata);
    return 0;
}

/* connect() looks its path up and checks the file's mode, and a dead mount never answers either. A thread for each
 * request would be costly, so it takes one only where the kernel may have to ask. */
void caller_ask(Caller *caller, const CallerRequest *request)
{
    static const JobType calling = {.work = call_work, .done = call_done, .free = call_free, .urgent = true};
    if (caller->local && path_try_cached(request->path) == 0) {
        pid_t peer = 0;
        int r = asok_ask(&caller->asok, caller->loop, request->path, request->text, request->limit,
                         request->identify ? &peer : NULL);
        caller->sent(caller->asok.userdata, r, peer);
        return;
    }
    Call *call = NEW(Call);
    *call = (Call){.request = *request, .path = xstrdup(request->path), .fd = -1};
    caller->job = job_start(caller->jobs, &calling, call, caller);
    caller->timer = timer_new(caller->loop, on_patience_ended, caller);
    timer_arm(caller->timer, request->patience);
}

void caller_close(Caller *caller)
{
    job_abandon(TAKE(caller->job));
    caller->timer = sd_event_source_disable_unref(caller->timer);
    caller->stuck = false;
    asok_close(&caller->asok);
}
