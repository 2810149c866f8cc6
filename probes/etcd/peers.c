#include "probes/etcd/peers.h"

#include "probes/etcd/call.h"
#include "probes/etcd/url.h"

/* Counted in intervals. */
#define ROUND 5
#define METRICS_ROUND 30
#define CATCH_UP_PAUSE (50 * MILLISECOND)

/* A member's gateway may be off or on another port, and its status may need a login that we lack. */
typedef enum Way {
    WAY_GATEWAY,
    WAY_GRPC,
    WAY_METRICS,
    WAY_COUNT
} Way;

struct Peer {
    Peers *peers;
    char id[sizeof(((Member *)0)->id)];
    HttpClient *client;
    sd_event_source *timer;
    Way way;
    size_t url;
    size_t ways_tried, urls_tried; /* in this round */
    bool asking, reached;
    bool gone; /* it was silent when last asked, or has come back from that or a pause, and has no leader yet */
    unsigned failures;
    uint64_t mark; /* what the local member had applied a round ago: a member short of that is behind */
    Usec asked_at, due;
    Usec missed_at; /* when it was last gone or late */
};

static Membership *members_of(const Peers *peers)
{
    return &peers->host->target->report.membership;
}

static Member *find_member(const Peers *peers, const char *id)
{
    EACH (member, members_of(peers))
        if (text_equal(member->id, id))
            return member;
    return NULL;
}

static Member *member_of(const Peer *peer)
{
    return find_member(peer->peers, peer->id);
}

static unsigned retries_of(const ProbeHost *host)
{
    const Entry *entry = settings_entry(host->settings, host->target->name);
    if (host->once)
        return 1;
    return entry ? entry->retries : DEFAULT_RETRIES;
}

bool peers_are_asked(const ProbeHost *host)
{
    return retries_of(host) > 0;
}

static bool can_ask(const Peers *peers, const Member *member)
{
    /* A damaged list may have an ID twice, and a peer stands for the first. */
    return member && !member->self && member->urls.count > 0 && peers_are_asked(peers->host) &&
           find_member(peers, member->id) == member;
}

/* The one that the local member names. */
static bool is_leader(const Peer *peer)
{
    return text_equal(ETCD_ID(peer->peers->local->leader), peer->id);
}

/* A frozen or unplugged member refuses nothing, and our request to it outlasts the read that it held up. */
static bool is_missing(const Peer *peer, Usec now)
{
    return peer->gone || (peer->asking && elapsed(now, peer->asked_at) > peer->peers->host->settings->timeout / 4);
}

static void finish(Peer *peer, Truth healthy, Usec pause)
{
    Peers *peers = peer->peers;
    Member *member = member_of(peer);
    peer->asking = false;
    peer->mark = peers->local->applied;
    peer->failures = healthy == TRUTH_FALSE ? peer->failures + 1 : 0;
    Usec interval = peers->host->settings->interval;
    if (healthy == TRUTH_FALSE && peer->failures < retries_of(peers->host) && member->healthy != TRUTH_FALSE) {
        peer->due = peer->asked_at + interval / 2;
        return;
    }
    peer->due = peer->asked_at + (pause ? pause : (peer->way == WAY_METRICS ? METRICS_ROUND : ROUND) * interval);
    bool news = member->healthy != healthy;
    member->healthy = healthy;
    if (news)
        member->unhealthy_since = healthy == TRUTH_FALSE ? clock_wall() : 0;
    if (news || peers->host->once)
        peers->changed(peers->owner);
}

static HttpDone on_reply;

static void ask(Peer *peer)
{
    static const char *const paths[] = {STATUS_PATH, "/etcdserverpb.Maintenance/Status", METRICS_PATH};
    Peers *peers = peer->peers;
    const Strings *urls = &member_of(peer)->urls;
    EtcdUrl url;
    /* The socket of a unix:// URL is on the other member's host. */
    if (etcd_url_parse(urls->items[peer->url % urls->count], &url) < 0 || url.socket) {
        peer->url++;
        finish(peer, TRUTH_UNKNOWN, 0);
        return;
    }
    Usec timeout = peers->host->settings->timeout;
    if (peers->host->once && peer->urls_tried < urls->count)
        timeout = elapsed(peer->asked_at + timeout * 2 / 3, clock_monotonic()) / (urls->count - peer->urls_tried);
    if (!peer->client)
        peer->client = http_new(peers->host->loop, &peers->credentials->tls, on_reply, peer);
    /* The address is whatever that member advertises, so only a verified server gets the token. */
    etcd_call(peers->host, peer->client,
              &(Call){.url = url.text,
                      .path = paths[peer->way],
                      .body = peer->way == WAY_GATEWAY ? "{}" : NULL,
                      .grpc = peer->way == WAY_GRPC,
                      .anonymous = peers->credentials->nameless,
                      .token = peer->way != WAY_METRICS && url.tls ? *peers->token : NULL,
                      .timeout = timeout});
}

static void try_next_url(Peer *peer, Truth otherwise, Usec pause)
{
    peer->url++;
    if (++peer->urls_tried < member_of(peer)->urls.count)
        ask(peer);
    else
        finish(peer, otherwise, pause);
}

static void try_next_way(Peer *peer, const HttpReply *reply)
{
    http_free(TAKE(peer->client));
    peer->way = (peer->way + 1) % WAY_COUNT;
    if (++peer->ways_tried < WAY_COUNT)
        ask(peer);
    else if (peer->reached && reply->transfer != TRANSFER_DONE)
        finish(peer, TRUTH_FALSE, 0);
    else
        finish(peer, TRUTH_UNKNOWN, REJECTED_PAUSE);
}

static int parse(const Peer *peer, const HttpReply *reply, Status *ret)
{
    if (reply->transfer != TRANSFER_DONE || reply->status != 200)
        return -1;
    if (peer->way == WAY_METRICS)
        return etcd_parse_metrics(reply->body, ret);
    if (peer->way == WAY_GRPC)
        return etcd_parse_grpc_status(reply->body, reply->length, ret);
    return etcd_parse_status(reply->body, reply->length, ret);
}

static void judge(Peer *peer, const Status *status)
{
    Peers *peers = peer->peers;
    Member *member = member_of(peer);
    peer->reached = true;
    if (!text_equal(member->version, status->version)) {
        TEXT_COPY(member->version, status->version);
        peers->changed(peers->owner);
    }
    /* A member whose disk is stalled still answers and names a leader, but applies nothing. */
    bool behind = status->applied && status->applied < peer->mark;
    if (behind && elapsed(clock_monotonic(), peer->asked_at) < peers->host->settings->timeout / 3 && peers->host->once)
        timer_arm(peer->timer, CATCH_UP_PAUSE);
    else
        finish(peer, status->has_leader && !behind && !status->defragmenting ? TRUTH_TRUE : TRUTH_FALSE, 0);
}

static void on_reply(void *owner, const HttpReply *reply)
{
    Peer *peer = owner;
    /* The collector empties the list when it finds another cluster in this one's place. */
    if (!can_ask(peer->peers, member_of(peer))) {
        peer->asking = false;
        return;
    }
    Transfer transfer = reply->transfer;
    Status status;
    bool silent = transfer == TRANSFER_REFUSED || transfer == TRANSFER_TIMED_OUT;
    bool parsed = parse(peer, reply, &status) == 0;
    Usec now = clock_monotonic();
    if (peer->reached && is_missing(peer, now))
        peer->missed_at = now;
    /* A paused leader steps down a little later. A quick restart shows only in the need for a new connection. */
    bool was_away = peer->gone || reply->connected ||
                    (peer->missed_at && elapsed(now, peer->missed_at) < 2 * peer->peers->host->settings->timeout);
    peer->gone = peer->reached && (silent || (parsed && !status.has_leader && was_away));
    if (silent) {
        /* It may come back with other settings, and a dying process makes a good way look bad. */
        if (peer->way == WAY_METRICS || peer->peers->credentials->nameless)
            peer->way = WAY_GRPC;
        try_next_url(peer, TRUTH_FALSE, 0);
    } else if (transfer == TRANSFER_NOT_SENT || transfer == TRANSFER_FORBIDDEN) {
        try_next_url(peer, TRUTH_UNKNOWN, 0);
    } else if (transfer == TRANSFER_SERVER_UNTRUSTED || transfer == TRANSFER_CLIENT_UNTRUSTED ||
               transfer == TRANSFER_NOT_TLS) {
        try_next_url(peer, TRUTH_UNKNOWN, REJECTED_PAUSE);
    } else if (!parsed) {
        try_next_way(peer, reply);
    } else if (!text_equal(ETCD_ID(status.member), peer->id)) {
        /* Members that all advertise localhost lead back to this one. */
        try_next_url(peer, TRUTH_UNKNOWN, 0);
    } else {
        judge(peer, &status);
    }
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    Peer *peer = userdata;
    peer->asking = can_ask(peer->peers, member_of(peer));
    if (peer->asking)
        ask(peer);
    return 0;
}

static void peer_free(Peer *peer)
{
    http_free(peer->client);
    sd_event_source_disable_unref(peer->timer);
    free(peer);
}

/* Where this member serves HTTP on a port that it does not advertise, so will the others. A gateway may log
 * each call under a nameless certificate. */
static Way first_way(const Peers *peers)
{
    if (peers->credentials->nameless)
        return WAY_GRPC;
    EtcdUrl own, advertised;
    etcd_url_parse(peers->host->target->place.at[PLACE_URL], &own);
    EACH (member, members_of(peers))
        EACH (url, &member->urls)
            if (member->self && etcd_url_parse(*url, &advertised) == 0 && advertised.port == own.port)
                return WAY_GATEWAY;
    return WAY_GRPC;
}

static Peer *peer_for(Peers *peers, const Member *member)
{
    EACH (known, &peers->list)
        if (text_equal((*known)->id, member->id))
            return *known;
    Peer *peer = NEW(Peer);
    *peer = (Peer){.peers = peers, .way = first_way(peers), .mark = peers->host->once ? peers->local->applied : 0};
    peer->timer = timer_new(peers->host->loop, on_timer, peer);
    TEXT_COPY(peer->id, member->id);
    return *LIST_ADD(&peers->list) = peer;
}

void peers_poll(Peers *peers, bool hurry)
{
    size_t kept = 0;
    EACH (peer, &peers->list)
        if (can_ask(peers, member_of(*peer)))
            peers->list.items[kept++] = *peer;
        else
            peer_free(*peer);
    peers->list.count = kept;

    Usec now = clock_monotonic();
    EACH (member, members_of(peers)) {
        if (!can_ask(peers, member)) {
            /* One that was added and never started counts towards the quorum, and gives no vote. */
            if (!member->self)
                member->healthy = member->name[0] ? TRUTH_UNKNOWN : TRUTH_FALSE;
            continue;
        }
        Peer *peer = peer_for(peers, member);
        bool due = now >= peer->due ||
                   (hurry && (member->healthy == TRUTH_TRUE || (member->healthy == TRUTH_FALSE && is_leader(peer))));
        if (peer->asking || (peers->host->once ? peer->asked_at != 0 : !due))
            continue;
        peer->asking = true;
        peer->asked_at = now;
        peer->ways_tried = peer->urls_tried = 0;
        ask(peer);
    }
}

bool peers_busy(const Peers *peers)
{
    EACH (peer, &peers->list)
        if ((*peer)->asking)
            return true;
    return false;
}

bool peers_quorum_gone(const Peers *peers, Usec since)
{
    Usec now = clock_monotonic();
    size_t voters = 0, gone = 0;
    EACH (member, members_of(peers))
        voters += member->voter;
    EACH (item, &peers->list) {
        const Peer *peer = *item;
        const Member *member = member_of(peer);
        if (!member || !peer->reached || (!is_missing(peer, now) && peer->missed_at < since))
            continue;
        if (is_leader(peer))
            return true;
        gone += member->voter;
    }
    return gone > 0 && voters - gone <= voters / 2;
}

void peers_clear(Peers *peers)
{
    EACH (peer, &peers->list)
        peer_free(*peer);
    free(TAKE(peers->list.items));
    peers->list.count = 0;
}
