/* Requests, jobs and time that move only when the input says so. The linker's --wrap sends the product's calls here. */
#include <string.h>

#include "tests/fuzz/fuzz.h"

__typeof__(http_new) __wrap_http_new;
__typeof__(http_send) __wrap_http_send;
__typeof__(http_busy) __wrap_http_busy;
__typeof__(http_free) __wrap_http_free;
__typeof__(job_start) __wrap_job_start;
__typeof__(job_abandon) __wrap_job_abandon;
__typeof__(clock_monotonic) __real_clock_monotonic, __wrap_clock_monotonic;

struct HttpClient {
    HttpDone *done;
    void *owner;
    char *url; /* of the request in flight */
};

struct Job {
    const JobType *type;
    void *data;
    void *owner; /* NULL once abandoned */
};

/* A wrapped call has no argument that could carry it. */
static Stage *current;

void stage_open(Stage *stage)
{
    current = stage;
}

void stage_close(Stage *stage)
{
    stage_work(stage);
    REQUIRE(stage->clients.count == 0, "a client was not freed");
    free(stage->clients.items);
    free(stage->jobs.items);
    current = NULL;
}

Usec __wrap_clock_monotonic(void)
{
    return current ? ++current->now : __real_clock_monotonic();
}

Job *__wrap_job_start(UNUSED Jobs *jobs, const JobType *type, void *data, void *owner)
{
    Job *job = NEW(Job);
    *job = (Job){type, data, owner};
    return *LIST_ADD(&current->jobs) = job;
}

void __wrap_job_abandon(Job *job)
{
    if (job)
        job->owner = NULL;
}

void stage_work(Stage *stage)
{
    while (stage->jobs.count > 0) {
        Job *started = stage->jobs.items[--stage->jobs.count], job = *started;
        free(started);
        job.type->work(job.data);
        if (job.owner)
            job.type->done(job.data, job.owner);
        job.type->free(job.data);
    }
}

HttpClient *__wrap_http_new(UNUSED sd_event *loop, UNUSED const HttpIdentity *identity, HttpDone *done, void *owner)
{
    HttpClient *client = NEW(HttpClient);
    *client = (HttpClient){.done = done, .owner = owner};
    return *LIST_ADD(&current->clients) = client;
}

void __wrap_http_send(HttpClient *client, const HttpRequest *request)
{
    REQUIRE(!client->url, "a request is in flight already");
    client->url = xstrdup(request->url);
    current->sent(current, client->owner, request);
}

bool __wrap_http_busy(const HttpClient *client)
{
    return client && client->url;
}

void __wrap_http_free(HttpClient *client)
{
    if (!client)
        return;
    size_t kept = 0;
    EACH (other, &current->clients)
        if (*other != client)
            current->clients.items[kept++] = *other;
    current->clients.count = kept;
    free(client->url);
    free(client);
}

bool stage_reply(Stage *stage, const char *url, const HttpReply *reply)
{
    EACH (item, &stage->clients) {
        HttpClient *client = *item;
        if (client->url && strstr(client->url, url)) {
            free(TAKE(client->url));
            client->done(client->owner, reply);
            return true;
        }
    }
    return false;
}
