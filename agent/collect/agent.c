/* The agent: the collector with a server to publish to, signals, and systemd. */
#include <malloc.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "agent/collect/collector.h"
#include "common/log.h"

/* A burst of changes is published at most this late, and costs at most a fifth of a core. */
#define PUBLISH_GAP_LIMIT (40 * MILLISECOND)
#define PUBLISH_GAP_FACTOR 4
#define HEARTBEATS_PER_TRIM 10

typedef struct Agent {
    Collector collector; /* first, for agent_of() */
    Config *config;
    const char *config_path;
    Server *server;

    sd_event_source *publish_timer;
    uint64_t published_generation;
    Usec publish_not_before;
    unsigned heartbeats;
    char status[2 * MESSAGE_SIZE];

    Job *reload_job;
    bool reload_again;
} Agent;

static Agent *agent_of(Collector *collector)
{
    return (Agent *)collector;
}

static void notify_status(Agent *agent)
{
    char summary[MESSAGE_SIZE];
    snapshot_summary(&agent->collector.snapshot, summary, sizeof(summary));
    const Condition *available = condition_find(&agent->collector.snapshot.conditions, "Available");
    bool explained = agent->collector.snapshot.first_pass_over && available && available->status != TRUTH_TRUE;
    AUTO_FREE char *status = explained ? xasprintf("%s: %s", summary, available->message) : xstrdup(summary);
    if (text_equal(status, agent->status))
        return;
    TEXT_COPY(agent->status, status);
    sd_notifyf(0, "STATUS=%s", status);
    if (agent->collector.snapshot.first_pass_over && agent->collector.snapshot.targets.count == 0)
        log_info("%s", status);
}

static void publish(Agent *agent)
{
    Collector *collector = &agent->collector;
    Usec start = clock_monotonic();
    if (collector->events_changed)
        server_publish(agent->server, DOCUMENT_EVENTS, json_print(collector->events));
    collector->events_changed = false;

    collector->snapshot.observed_at = clock_wall();
    AUTO_JSON cJSON *status = snapshot_to_json(&collector->snapshot);
    server_publish(agent->server, DOCUMENT_STATUS, json_print(status));
    if (agent->published_generation != collector->snapshot.generation)
        notify_status(agent);
    agent->published_generation = collector->snapshot.generation;

    Usec now = clock_monotonic(), gap = (now - start) * PUBLISH_GAP_FACTOR;
    agent->publish_not_before = now + (gap < PUBLISH_GAP_LIMIT ? gap : PUBLISH_GAP_LIMIT);
}

static void publish_counters(Agent *agent)
{
    Collector *collector = &agent->collector;
    collector->counters_changed = false;
    if (!agent->config->settings->ceph.counters) {
        server_publish(agent->server, DOCUMENT_COUNTERS, NULL);
        return;
    }
    LIST(void *) probes = {0};
    EACH (target, &collector->snapshot.targets)
        if (kind_is_ceph((*target)->kind) && watch_of(*target)->probe && !target_is_dormant(*target))
            *LIST_ADD(&probes) = watch_of(*target)->probe;
    AUTO_BUFFER Buffer page = {0};
    ceph_write_counters(probes.items, probes.count, &page);
    free(probes.items);
    server_publish(agent->server, DOCUMENT_COUNTERS, buffer_take(&page));
}

static void on_settled(Collector *collector)
{
    Agent *agent = agent_of(collector);
    if (agent->published_generation == collector->snapshot.generation)
        return;
    Usec wait = elapsed(agent->publish_not_before, clock_monotonic());
    if (wait > 0)
        timer_arm_within(agent->publish_timer, wait);
    else
        publish(agent);
}

static int on_publish_timer(UNUSED sd_event_source *source, UNUSED uint64_t time, void *userdata)
{
    collector_touch(userdata);
    return 0;
}

static void on_heartbeat(Collector *collector)
{
    Agent *agent = agent_of(collector);
    /* Start-up and each round of checks leave more free heap behind than all that the agent keeps. */
    if (++agent->heartbeats % HEARTBEATS_PER_TRIM == 2)
        malloc_trim(0);
    if (collector->counters_changed)
        publish_counters(agent);
    /* Conclusions are still to be drawn from what was touched, and would be published half-made here. */
    if (sd_event_source_get_enabled(collector->settle, NULL) > 0)
        agent->published_generation = 0;
    else
        publish(agent);
}

typedef struct ReloadJob {
    const char *path;
    Config *config;
    Buffer credentials;
    Error error;
} ReloadJob;

static void reload(Agent *agent);

static void reload_work(void *data)
{
    ReloadJob *job = data;
    if (config_load(job->path, &job->config, &job->error) == 0 &&
        server_prepare(job->config, &job->credentials, &job->error) < 0)
        config_free(TAKE(job->config));
}

static int take_config(Agent *agent, ReloadJob *job)
{
    if (!job->config)
        return -1;
    if (!text_equal(job->config->settings->state_dir, agent->config->settings->state_dir))
        return error_set(&job->error, -1, "state_dir: a change needs a restart");
    int r = server_reconfigure(agent->server, job->config, &job->credentials, &job->error);
    if (r < 0)
        return r;
    CLEANUP(config_freep) UNUSED Config *old = agent->config;
    agent->config = TAKE(job->config);
    collector_reconfigure(&agent->collector, agent->config);
    publish_counters(agent);
    return 0;
}

static void reload_done(void *data, void *owner)
{
    ReloadJob *job = data;
    Agent *agent = owner;
    Snapshot *snapshot = &agent->collector.snapshot;
    agent->reload_job = NULL;
    /* Whoever asked last must not be told of a reading from before they asked. */
    if (agent->reload_again) {
        reload(agent);
        return;
    }
    bool taken = take_config(agent, job) == 0;
    snapshot->reload.attempts++;
    TEXT_COPY(snapshot->reload.error, taken ? NULL : job->error.text);
    announce(&agent->collector, (Event){.type = "reload",
                                        .level = taken ? LEVEL_OK : LEVEL_WARNING,
                                        .reason = taken ? "Reloaded" : "ReloadRefused",
                                        .message = taken ? "the new configuration is in force" : job->error.text});
    sd_notify(0, "READY=1");
}

static void reload_free(void *data)
{
    ReloadJob *job = data;
    config_free(job->config);
    buffer_clear(&job->credentials);
    free(job);
}

static const JobType reload_job = {reload_work, reload_done, reload_free, .urgent = true};

static void reload(Agent *agent)
{
    agent->reload_again = agent->reload_job != NULL;
    if (agent->reload_job)
        return;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%ju", (uintmax_t)clock_monotonic());
    ReloadJob *job = NEW(ReloadJob);
    job->path = agent->config_path;
    agent->reload_job = job_start(agent->collector.jobs, &reload_job, job, agent);
}

static int on_signal(UNUSED sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata)
{
    Agent *agent = userdata;
    if (signal->ssi_signo == SIGHUP)
        reload(agent);
    else
        agent->collector.phase = PHASE_ENDED;
    return 0;
}

static const int signals[] = {SIGHUP, SIGINT, SIGTERM};

static int serve(Agent *agent, Error *error)
{
    Collector *collector = &agent->collector;
    log_start_background();
    int r = collector_init(collector, error);
    if (r == 0)
        r = server_start(agent->server, collector->loop, collector->jobs, agent->config, error);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(signals); i++)
        if ((r = sd_event_add_signal(collector->loop, NULL, signals[i], on_signal, agent)) < 0)
            error_set(error, r, "cannot watch for signals: %s", errno_text(r));
    if (r < 0)
        return r;

    agent->publish_timer = timer_new(collector->loop, on_publish_timer, collector);
    publish_counters(agent);
    sd_event_set_watchdog(collector->loop, true);
    sd_notify(0, "READY=1");
    r = collector_run(collector, error);
    sd_notify(0, "STOPPING=1");
    if (r == 0)
        state_flush(collector);
    return r;
}

int collect_forever(Server *server, Config *config, const char *path, Error *error)
{
    static const Driver driver = {.settled = on_settled, .heartbeat = on_heartbeat};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&blocked, signals[i]);
    sigprocmask(SIG_BLOCK, &blocked, NULL);

    Agent agent = {.collector = {.config = config, .driver = &driver, .depth = DEPTH_ALL},
                   .config = config,
                   .config_path = path,
                   .server = server};
    int r = serve(&agent, error);
    server_stop(agent.server);
    sd_event_source_unref(agent.publish_timer);
    collector_clear(&agent.collector);
    config_free(agent.config);
    log_flush();
    return r;
}
