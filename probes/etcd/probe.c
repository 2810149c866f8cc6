/* The etcd probe: it starts and ends cycles, and looks for the cause when the client port keeps us waiting. */
#include <fcntl.h>

#include "common/file.h"
#include "probes/etcd/url.h"
#include "probes/etcd/watch.h"

/* Counted in intervals. It is how a reloaded desired_members or desired_version comes to show. */
#define CONDITIONS_PERIOD 5
/* Counted in timeouts: time enough for a first election. */
#define YOUTH 2
#define WAL_FILE_LIMIT 100000

bool watch_just_started(const Watch *watch)
{
    const Process *process = &watch->host->target->process;
    Reason last = watch->concluded ? watch->last.verdict.reason : REASON_DOWN;
    return process->pid && (last == REASON_DOWN || last == REASON_STARTING || last == REASON_PENDING) &&
           process_age(process) < YOUTH * watch->host->settings->timeout;
}

void watch_call(const Watch *watch, HttpClient *client, Call call)
{
    /* Loopback may be our own stand-in for a wildcard, and then the certificate has no cause to name it. */
    const Entry *entry = settings_entry(watch->host->settings, watch->host->target->name);
    EtcdUrl url;
    etcd_url_parse(call.url, &url);
    call.any_name = url.loopback && !(entry && entry->place.at[PLACE_URL]);
    etcd_call(client, &call);
}

void watch_forget_session(Watch *watch)
{
    watch->session = (Session){0};
    watch->facts = (EtcdFacts){0};
    free(TAKE(watch->token));
}

static void tell(Watch *watch, Contact contact, const Verdict *verdict)
{
    bool established = contact == CONTACT_ANSWERED && verdict->reason != REASON_BAD_REPLY;
    watch->last = (Outcome){contact, *verdict, established};
    watch->concluded = true;
    watch->host->concluded(watch->host, &watch->last);
}

static void on_aside(void *owner, const HttpReply *reply)
{
    Watch *watch = owner;
    Status metrics;
    bool read = reply->transfer == TRANSFER_DONE && etcd_parse_metrics(reply->body, &metrics) == 0;
    /* A member that is starting opens its metrics port a little after its client port. */
    if (!read && reply->transfer != TRANSFER_TIMED_OUT &&
        (watch->session.answered || reply->transfer != TRANSFER_REFUSED))
        watch->session.metrics_port_bad = true;
    if (read && metrics.db_quota)
        watch->host->target->report.db_quota = metrics.db_quota;

    bool waiting = watch->step != STEP_IDLE && watch->step != STEP_PAUSE && watch->aside_at > watch->cycle.started;
    /* A read that waits for a leader ends by itself, and in time. */
    bool reading = step_waits_for_quorum(watch->step);
    watch->explained_at = 0;
    if (read && waiting && (!reading || metrics.defragmenting) &&
        etcd_judge_silence(&metrics, watch_just_started(watch), &watch->explanation)) {
        watch->explained_at = clock_monotonic();
        watch->host->target->report.membership.stale |= !metrics.has_leader;
        tell(watch, CONTACT_ANSWERED, &watch->explanation);
    }
    if (!waiting)
        http_free(TAKE(watch->aside));
    watch->host->reported(watch->host);
}

/* A second connection to the client port does for a defragmentation, though not for a wait for quorum. */
static void ask_aside(Watch *watch, bool by_metrics_port)
{
    if (http_busy(watch->aside))
        return;
    const char *url =
        by_metrics_port && !watch->session.metrics_port_bad ? watch_place(watch, PLACE_METRICS_URL) : NULL;
    if (!watch->aside)
        watch->aside = http_new(watch->host->loop, &watch->keyring.credentials.tls, on_aside, watch);
    watch->aside_at = clock_monotonic();
    Usec timeout = watch->host->settings->timeout;
    watch_call(watch, watch->aside,
               (Call){.url = url ? url : watch_place(watch, PLACE_URL),
                      .path = METRICS_PATH,
                      .timeout = watch->host->once ? timeout / 2 : PATIENCE * timeout});
}

void watch_conclude(Watch *watch, Contact contact, Verdict verdict)
{
    ProbeHost *host = watch->host;
    Usec now = clock_monotonic();
    watch->step = STEP_IDLE;
    watch->explained_at = 0;
    timer_disarm(watch->timer);
    if (!http_busy(watch->aside))
        http_free(TAKE(watch->aside));

    Usec since = watch->troubled_since ? watch->troubled_since : watch->cycle.started;
    bool hold =
        watch->concluded && etcd_should_hold(&watch->last.verdict, &verdict, elapsed(now, since), host->settings);
    watch->troubled_since = hold ? since : 0;
    bool in_quorum = verdict.reason == REASON_HEALTHY || verdict.reason == REASON_ALARM;
    if (!hold)
        report_members(watch, in_quorum && watch->session.gateway && !watch->facts.status.learner);
    membership_clear(&watch->cycle.listed);
    if (!in_quorum)
        watch->session.listed_at = verdict.reason == watch->last.verdict.reason ? watch->session.listed_at : 0;
    else if (host->target->report.membership.stale && watch->session.list_given)
        watch->session.listed_at = 0;
    if (!hold && (contact != CONTACT_ANSWERED || verdict.reason == REASON_BAD_REPLY))
        measurements_clear(&host->target->report.measurements);
    if (contact == CONTACT_ANSWERED)
        watch->session.rejected_until = 0;

    /* Before 3.6 only /metrics has the quota. */
    if (watch->session.answered && !watch->session.quota_asked && !watch->facts.status.db_quota &&
        contact == CONTACT_ANSWERED) {
        watch->session.quota_asked = true;
        ask_aside(watch, false);
        watch->aside_at = 0;
    }
    if (host->once)
        peers_poll(&watch->peers, false);
    if (hold)
        host->concluded(host, &watch->last);
    else
        tell(watch, contact, &verdict);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    Watch *watch = userdata;
    Usec timeout = watch->host->settings->timeout;
    if (!watch->keyring.loaded) {
        Verdict pending = verdict(REASON_PENDING, "its certificate and password files are still being read");
        tell(watch, CONTACT_BLIND, &pending);
    } else if (watch->step == STEP_PAUSE) {
        timer_arm(watch->timer, timeout / 4);
        cycle_begin(watch);
    } else {
        ask_aside(watch, true);
        peers_poll(&watch->peers, true);
    }
    return 0;
}

static void start_cycle(Watch *watch)
{
    const Credentials *credentials = &watch->keyring.credentials;
    membership_clear(&watch->cycle.listed);
    watch->cycle = (Cycle){.started = clock_monotonic()};
    if (credentials->problem.level != LEVEL_OK) {
        watch_conclude(watch, CONTACT_BLIND, credentials->problem);
    } else if (watch->cycle.started < watch->session.rejected_until) {
        watch->host->concluded(watch->host, &watch->last);
    } else {
        timer_arm(watch->timer, watch->host->settings->timeout / 4);
        cycle_begin(watch);
    }
}

static void disconnect(Watch *watch)
{
    http_free(TAKE(watch->client));
    http_free(TAKE(watch->aside));
    peers_clear(&watch->peers);
    watch_forget_session(watch);
}

static void on_credentials(void *owner)
{
    disconnect(owner);
    start_cycle(owner);
}

static void on_peers(void *owner)
{
    Watch *watch = owner;
    report_conditions(watch);
    watch->host->reported(watch->host);
}

typedef struct WalSearch {
    char *directory;
    bool found;
} WalSearch;

static void wal_search(void *data)
{
    WalSearch *search = data;
    AUTO_STRINGS Strings names = {0};
    directory_list(AT_FDCWD, search->directory, WAL_FILE_LIMIT, &names);
    EACH (name, &names)
        search->found = search->found || text_ends_with(*name, ".wal");
}

static void wal_searched(void *data, void *owner)
{
    Watch *watch = owner;
    watch->wal_job = NULL;
    watch->has_wal = ((WalSearch *)data)->found;
    on_peers(watch);
}

static void wal_search_free(void *data)
{
    free(((WalSearch *)data)->directory);
    free(data);
}

/* A log shows that a member which has never answered us was once initialised. */
static void seek_wal(Watch *watch, Usec now)
{
    static const JobType job = {.work = wal_search, .done = wal_searched, .free = wal_search_free};
    const char *wal = watch_place(watch, PLACE_WAL_DIR), *data = watch_place(watch, PLACE_DATA_DIR);
    if (watch->wal_job || watch->has_wal || watch->host->target->report.cluster_id[0] || (!wal && !data) ||
        (watch->wal_sought_at && elapsed(now, watch->wal_sought_at) < watch->host->settings->host_interval))
        return;
    WalSearch *search = NEW(WalSearch);
    search->directory = wal ? xstrdup(wal) : xasprintf("%s/member/wal", data);
    watch->wal_sought_at = now;
    watch->wal_job = job_start(watch->host->jobs, &job, search, watch);
}

static void conclude_without_url(Watch *watch)
{
    pid_t pid = watch->host->target->process.pid;
    if (!pid)
        watch_conclude(watch, CONTACT_REFUSED, verdict(REASON_DOWN, "no URL is known for it"));
    else if (geteuid() != 0)
        watch_conclude(watch, CONTACT_BLIND,
                       verdict(REASON_PERMISSION_DENIED,
                               "cannot read where process %d listens: run storvigil as root, or set url", pid));
    else
        watch_conclude(watch, CONTACT_BLIND,
                       verdict(REASON_PROBE_REJECTED, "cannot tell where process %d listens: set url", pid));
}

static void poll_in_flight(Watch *watch, Usec now)
{
    ProbeHost *host = watch->host;
    Usec timeout = host->settings->timeout;
    bool reading = step_waits_for_quorum(watch->step);
    if (watch->explained_at && elapsed(now, watch->explained_at) < timeout + host->settings->interval)
        tell(watch, CONTACT_ANSWERED, &watch->explanation);
    else if (reading && watch->last.verdict.reason == REASON_STALLED)
        host->concluded(host, &watch->last);
    if (watch->step != STEP_PAUSE && elapsed(now, watch->cycle.started) > timeout / 4 &&
        elapsed(now, watch->aside_at) > timeout / 4)
        ask_aside(watch, true);
}

static void etcd_poll(void *probe)
{
    Watch *watch = probe;
    const Settings *settings = watch->host->settings;
    Usec now = clock_monotonic();
    seek_wal(watch, now);
    if (elapsed(now, watch->conditions_at) >= CONDITIONS_PERIOD * settings->interval)
        report_conditions(watch);
    if (!watch_place(watch, PLACE_URL)) {
        conclude_without_url(watch);
        return;
    }
    bool failing = watch->concluded && watch->last.contact == CONTACT_BLIND;
    keyring_refresh(&watch->keyring, failing ? settings->interval / 2 : settings->host_interval);
    if (!watch->keyring.loaded) {
        timer_arm_within(watch->timer, watch->concluded ? 0 : settings->timeout / 2);
        return;
    }
    if (watch->step == STEP_IDLE)
        start_cycle(watch);
    else
        poll_in_flight(watch, now);
    if (!watch->host->once && !failing)
        peers_poll(&watch->peers, false);
}

static bool etcd_busy(const void *probe)
{
    const Watch *watch = probe;
    return peers_busy(&watch->peers) || http_busy(watch->aside) || watch->wal_job;
}

static void etcd_verdicts_changed(void *probe)
{
    on_peers(probe);
}

static void *etcd_create(ProbeHost *host)
{
    Watch *watch = NEW(Watch);
    watch->host = host;
    watch->timer = timer_new(host->loop, on_timer, watch);
    watch->keyring = (Keyring){.host = host, .changed = on_credentials, .owner = watch};
    watch->peers = (Peers){.host = host,
                           .identity = &watch->keyring.credentials.tls,
                           .local = &watch->facts.status,
                           .token = &watch->token,
                           .changed = on_peers,
                           .owner = watch};
    Membership *members = &host->target->report.membership;
    members->stale = true;
    EACH (member, members)
        if (host->once)
            member->healthy = TRUTH_UNKNOWN;
    return watch;
}

static void etcd_destroy(void *probe)
{
    Watch *watch = probe;
    if (!watch)
        return;
    disconnect(watch);
    job_abandon(watch->wal_job);
    keyring_clear(&watch->keyring);
    membership_clear(&watch->cycle.listed);
    sd_event_source_disable_unref(watch->timer);
    free(watch);
}

const Probe etcd_probe = {
    .create = etcd_create,
    .poll = etcd_poll,
    .busy = etcd_busy,
    .verdicts_changed = etcd_verdicts_changed,
    .destroy = etcd_destroy,
    .metrics = etcd_metrics,
    .metric_count = ETCD_METRIC_COUNT,
};
