/* The etcd probe: it starts and ends cycles, and looks for the cause when the client port keeps us waiting. */
#include <fcntl.h>

#include "common/file.h"
#include "probes/etcd/cycle.h"
#include "probes/etcd/url.h"

/* Counted in intervals. It is how a reloaded desired_members or desired_version comes to show. */
#define CONDITIONS_PERIOD 5
/* Counted in timeouts: time enough for a first election. */
#define YOUTH 2
#define WAL_FILE_LIMIT 100000

bool prober_just_started(const Prober *prober)
{
    const Process *process = &prober->host->target->process;
    Reason last = prober->concluded ? prober->last.verdict.reason : REASON_DOWN;
    return process->pid && (last == REASON_DOWN || last == REASON_STARTING || last == REASON_PENDING) &&
           process_age(process) < YOUTH * prober->host->settings->timeout;
}

void prober_call(const Prober *prober, HttpClient *client, Call call)
{
    /* Loopback may be our own stand-in for a wildcard, and then the certificate has no cause to name it. */
    const Entry *entry = settings_entry(prober->host->settings, prober->host->target->name);
    EtcdUrl url;
    etcd_url_parse(call.url, &url);
    call.any_name = url.loopback && !(entry && entry->place.at[PLACE_URL]);
    etcd_call(prober->host, client, &call);
}

void prober_forget_session(Prober *prober)
{
    prober->session = (Session){0};
    prober->facts = (EtcdFacts){0};
    free(TAKE(prober->token));
}

static void tell(Prober *prober, Contact contact, const Verdict *verdict)
{
    bool established = contact == CONTACT_ANSWERED && verdict->reason != REASON_BAD_REPLY;
    prober->last = (Outcome){contact, *verdict, established};
    prober->concluded = true;
    prober->host->concluded(prober->host, &prober->last);
}

/* Each new client would leave another thread on a dead mount. */
static void release_aside(Prober *prober)
{
    if (!http_busy(prober->aside) && !prober->aside_stuck)
        http_free(TAKE(prober->aside));
}

static void on_aside(void *owner, const HttpReply *reply)
{
    Prober *prober = owner;
    Status metrics;
    bool read = reply->transfer == TRANSFER_DONE && etcd_parse_metrics(reply->body, &metrics) == 0;
    /* A member that is starting opens its metrics port a little after its client port. */
    if (!read && prober->aside_on_metrics_port && reply->transfer != TRANSFER_TIMED_OUT &&
        reply->transfer != TRANSFER_PATH_STUCK && (prober->session.answered || reply->transfer != TRANSFER_REFUSED))
        prober->session.metrics_port_bad = true;
    if (read && metrics.db_quota)
        prober->host->target->report.db_quota = metrics.db_quota;

    bool waiting = prober->step != STEP_IDLE && prober->step != STEP_PAUSE && prober->aside_at > prober->cycle.started;
    /* A read that waits for a leader ends by itself, and in time. */
    bool reading = step_waits_for_quorum(prober->step);
    prober->explained_at = 0;
    if (read && waiting && (!reading || metrics.defragmenting) &&
        etcd_judge_silence(&metrics, prober_just_started(prober), &prober->explanation)) {
        prober->explained_at = clock_monotonic();
        prober->cycle.interrupted = true;
        prober->host->target->report.membership.stale |= !metrics.has_leader;
        tell(prober, CONTACT_ANSWERED, &prober->explanation);
    }
    prober->aside_stuck = reply->transfer == TRANSFER_PATH_STUCK;
    if (!waiting)
        release_aside(prober);
    prober->host->reported(prober->host);
}

/* A second connection to the client port does for a defragmentation, though not for a wait for quorum. */
static void ask_aside(Prober *prober, bool by_metrics_port)
{
    if (http_busy(prober->aside))
        return;
    const char *url =
        by_metrics_port && !prober->session.metrics_port_bad ? prober_place(prober, PLACE_METRICS_URL) : NULL;
    if (!prober->aside)
        prober->aside = http_new(prober->host->loop, &prober->keyring.credentials.tls, on_aside, prober);
    prober->aside_at = clock_monotonic();
    prober->aside_on_metrics_port = url != NULL;
    Usec timeout = prober->host->settings->timeout;
    prober_call(prober, prober->aside,
                (Call){.url = url ? url : prober_place(prober, PLACE_URL),
                       .path = METRICS_PATH,
                       .timeout = prober->host->once ? timeout / 2 : PATIENCE * timeout});
}

void prober_conclude(Prober *prober, Contact contact, Verdict verdict)
{
    ProbeHost *host = prober->host;
    Usec now = clock_monotonic();
    prober->step = STEP_IDLE;
    prober->explained_at = 0;
    timer_disarm(prober->timer);
    release_aside(prober);

    Usec since = prober->troubled_since ? prober->troubled_since : prober->cycle.started;
    bool hold =
        prober->concluded && etcd_should_hold(&prober->last.verdict, &verdict, elapsed(now, since), host->settings);
    prober->troubled_since = hold ? since : 0;
    bool in_quorum = verdict.reason == REASON_HEALTHY || verdict.reason == REASON_ALARM;
    if (!hold)
        prober_report_members(prober, in_quorum && prober->session.gateway && !prober->facts.status.learner);
    membership_clear(&prober->cycle.listed);
    if (!in_quorum)
        prober->session.listed_at = verdict.reason == prober->last.verdict.reason ? prober->session.listed_at : 0;
    else if (host->target->report.membership.stale && prober->session.list_given)
        prober->session.listed_at = 0;
    if (!hold && (contact != CONTACT_ANSWERED || verdict.reason == REASON_BAD_REPLY))
        measurements_clear(&host->target->report.measurements);
    if (contact == CONTACT_ANSWERED)
        prober->session.rejected_until = 0;

    /* Before 3.6 only /metrics has the quota. */
    if (prober->session.answered && !prober->session.quota_asked && !prober->facts.status.db_quota &&
        contact == CONTACT_ANSWERED) {
        prober->session.quota_asked = true;
        ask_aside(prober, false);
        prober->aside_at = 0;
    }
    if (host->once)
        peers_poll(&prober->peers, false);
    if (hold)
        host->concluded(host, &prober->last);
    else
        tell(prober, contact, &verdict);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    Prober *prober = userdata;
    Usec timeout = prober->host->settings->timeout;
    if (!prober->keyring.loaded) {
        Verdict pending = verdict(REASON_PENDING, "its certificate and password files are still being read");
        tell(prober, CONTACT_BLIND, &pending);
    } else if (prober->step == STEP_PAUSE) {
        timer_arm(prober->timer, timeout / 4);
        cycle_begin(prober);
    } else {
        if (prober->aside_at < prober->cycle.started)
            peers_poll(&prober->peers, true);
        ask_aside(prober, true);
    }
    return 0;
}

static void start_cycle(Prober *prober)
{
    const Credentials *credentials = &prober->keyring.credentials;
    membership_clear(&prober->cycle.listed);
    prober->cycle = (Cycle){.started = clock_monotonic()};
    if (credentials->problem.level != LEVEL_OK) {
        prober_conclude(prober, CONTACT_BLIND, credentials->problem);
    } else if (prober->cycle.started < prober->session.rejected_until) {
        prober->host->concluded(prober->host, &prober->last);
    } else {
        timer_arm(prober->timer, prober->host->settings->timeout / 4);
        cycle_begin(prober);
    }
}

static void disconnect(Prober *prober)
{
    http_free(TAKE(prober->client));
    http_free(TAKE(prober->grpc));
    http_free(TAKE(prober->aside));
    peers_clear(&prober->peers);
    prober_forget_session(prober);
}

static void on_credentials(void *owner)
{
    disconnect(owner);
    start_cycle(owner);
}

static void on_peers(void *owner)
{
    Prober *prober = owner;
    prober_report_conditions(prober);
    prober->host->reported(prober->host);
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
    Prober *prober = owner;
    prober->wal_job = NULL;
    prober->has_wal = ((WalSearch *)data)->found;
    on_peers(prober);
}

static void wal_search_free(void *data)
{
    free(((WalSearch *)data)->directory);
    free(data);
}

/* A log shows that a member which has never answered us was once initialised. */
static void seek_wal(Prober *prober, Usec now)
{
    static const JobType job = {.work = wal_search, .done = wal_searched, .free = wal_search_free};
    const char *wal = prober_place(prober, PLACE_WAL_DIR), *data = prober_place(prober, PLACE_DATA_DIR);
    if (prober->wal_job || prober->has_wal || prober->host->target->report.cluster_id[0] || (!wal && !data) ||
        (prober->wal_sought_at && elapsed(now, prober->wal_sought_at) < prober->host->settings->host_interval))
        return;
    WalSearch *search = NEW(WalSearch);
    search->directory = wal ? xstrdup(wal) : xasprintf("%s/member/wal", data);
    prober->wal_sought_at = now;
    prober->wal_job = job_start(prober->host->jobs, &job, search, prober);
}

static void conclude_without_url(Prober *prober)
{
    pid_t pid = prober->host->target->process.pid;
    if (!pid)
        prober_conclude(prober, CONTACT_REFUSED, verdict(REASON_DOWN, "no URL is known for it"));
    else if (geteuid() != 0)
        prober_conclude(prober, CONTACT_BLIND,
                        verdict(REASON_PERMISSION_DENIED,
                                "cannot read where process %d listens: run storvigil as root, or set url", pid));
    else
        prober_conclude(prober, CONTACT_BLIND,
                        verdict(REASON_PROBE_REJECTED, "cannot tell where process %d listens: set url", pid));
}

static void poll_in_flight(Prober *prober, Usec now)
{
    ProbeHost *host = prober->host;
    Usec timeout = host->settings->timeout;
    bool reading = step_waits_for_quorum(prober->step);
    prober->cycle.interrupted |= elapsed(now, prober->cycle.started) > timeout;
    if (prober->explained_at && elapsed(now, prober->explained_at) < timeout + host->settings->interval)
        tell(prober, CONTACT_ANSWERED, &prober->explanation);
    else if (reading && prober->last.verdict.reason == REASON_STALLED)
        host->concluded(host, &prober->last);
    /* Not now: a silent process is sampled at each poll, and one that is serving our request looks busy. */
    if (prober->step != STEP_PAUSE && elapsed(now, prober->cycle.started) > timeout / 4 &&
        elapsed(now, prober->aside_at) > timeout / 4)
        timer_arm_within(prober->timer, host->settings->interval / 2);
}

static void etcd_poll(void *probe)
{
    Prober *prober = probe;
    const Settings *settings = prober->host->settings;
    Usec now = clock_monotonic();
    seek_wal(prober, now);
    if (elapsed(now, prober->conditions_at) >= CONDITIONS_PERIOD * settings->interval)
        prober_report_conditions(prober);
    if (!prober_place(prober, PLACE_URL)) {
        conclude_without_url(prober);
        return;
    }
    bool failing = prober->concluded && prober->last.contact == CONTACT_BLIND;
    keyring_refresh(&prober->keyring, failing ? settings->interval / 2 : settings->host_interval);
    if (!prober->keyring.loaded) {
        timer_arm_within(prober->timer, prober->concluded ? 0 : settings->timeout / 2);
        return;
    }
    if (prober->step == STEP_IDLE)
        start_cycle(prober);
    else
        poll_in_flight(prober, now);
    if (!prober->host->once && !failing)
        peers_poll(&prober->peers, false);
}

static bool etcd_busy(const void *probe)
{
    const Prober *prober = probe;
    return peers_busy(&prober->peers) || http_busy(prober->aside) || prober->wal_job;
}

static void etcd_verdicts_changed(void *probe)
{
    on_peers(probe);
}

static void *etcd_create(ProbeHost *host)
{
    Prober *prober = NEW(Prober);
    prober->host = host;
    prober->timer = timer_new(host->loop, on_timer, prober);
    prober->keyring = (Keyring){.host = host, .changed = on_credentials, .owner = prober};
    prober->peers = (Peers){.host = host,
                            .credentials = &prober->keyring.credentials,
                            .local = &prober->facts.status,
                            .token = &prober->token,
                            .changed = on_peers,
                            .owner = prober};
    Membership *members = &host->target->report.membership;
    members->stale = true;
    EACH (member, members)
        if (host->once)
            member->healthy = TRUTH_UNKNOWN;
    return prober;
}

static void etcd_destroy(void *probe)
{
    Prober *prober = probe;
    if (!prober)
        return;
    disconnect(prober);
    job_abandon(prober->wal_job);
    keyring_clear(&prober->keyring);
    membership_clear(&prober->cycle.listed);
    sd_event_source_disable_unref(prober->timer);
    free(prober);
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
