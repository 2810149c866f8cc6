#include "probes/ceph/gateway.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/file.h"
#include "probes/ceph/address.h"
#include "probes/http.h"

#define TABLE_LIMIT (64 * MIB)
/* Only the status counts. */
#define BODY_LIMIT (16 * KIB)

/* The search for the gateway's addresses, off the loop. */
typedef struct Route {
    pid_t pid;
    Frontend frontend;
    bool apart;    /* it has a network namespace of its own */
    bool closed;   /* and nothing listens on the port there */
    Strings hosts; /* to try */
} Route;

struct Gateway {
    ProbeHost *host;
    GatewayFacts *facts;
    void (*changed)(void *owner);
    void *owner;
    Job *job;
    HttpClient *http;
    Route route;
    size_t choice; /* of the route's hosts */
    char *path;
};

static int read_table(pid_t pid, const char *entry, Buffer *text)
{
    return file_read(AT_FDCWD, PROC_PATH(pid, entry), TABLE_LIMIT, text);
}

static Strings own_addresses(pid_t pid)
{
    Strings hosts = {0};
    AUTO_BUFFER Buffer v4 = {0}, v6 = {0};
    if (read_table(pid, "net/fib_trie", &v4) == 0)
        addresses_from_fib_trie(v4.data, &hosts);
    buffer_clear(&v4);
    if (read_table(pid, "net/if_inet6", &v6) == 0)
        addresses_from_if_inet6(v6.data, &hosts);
    return hosts;
}

/* A table that cannot be read may hold the listener. A kernel without IPv6 has no tcp6. */
static bool may_be_listening(pid_t pid, unsigned port)
{
    AUTO_BUFFER Buffer v4 = {0}, v6 = {0};
    if (read_table(pid, "net/tcp", &v4) < 0 || tcp_table_has_listener(v4.data, port))
        return true;
    buffer_clear(&v4);
    int r = read_table(pid, "net/tcp6", &v6);
    return r < 0 ? r != -ENOENT : tcp_table_has_listener(v6.data, port);
}

/* rgw_frontends is the daemon's word, so an address in it is dialled only if the kernel agrees that it has it. */
static void find_route(void *data)
{
    Route *route = data;
    const Address *address = &route->frontend.address;
    bool any = address_is_any(address);
    if (address->port == 0)
        return;
    route->apart = !process_shares_network(route->pid);
    if (!route->apart && (any || address_is_loopback(address->host))) {
        strings_add(&route->hosts, !any ? address->host : address->host[0] == '[' ? "[::1]" : "127.0.0.1");
        return;
    }
    route->closed = route->apart && !may_be_listening(route->pid, address->port);
    AUTO_STRINGS Strings theirs = own_addresses(route->pid), ours = route->apart ? own_addresses(0) : (Strings){0};
    EACH (host, &theirs)
        if ((any || text_equal(*host, address->host)) && !address_is_loopback(*host) && !strings_contain(&ours, *host))
            strings_add(&route->hosts, *host);
}

static void free_route(void *data)
{
    strings_clear(&((Route *)data)->hosts);
    free(data);
}

static void finish(Gateway *gateway, GatewayState state, long status, const char *detail)
{
    GatewayFacts *facts = gateway->facts;
    facts->state = state;
    facts->status = status;
    facts->has_served = facts->has_served || (ceph_gateway_passes(status) && status != 500);
    TEXT_COPY(facts->detail, detail);
    gateway->changed(gateway->owner);
}

static void set_url(Gateway *gateway, const char *host)
{
    const Frontend *frontend = &gateway->route.frontend;
    snprintf(gateway->facts->url, sizeof(gateway->facts->url), "%s://%s:%u%s", frontend->tls ? "https" : "http", host,
             frontend->address.port, gateway->path);
}

static void send_request(Gateway *gateway)
{
    set_url(gateway, gateway->route.hosts.items[gateway->choice]);
    /* Its certificate is for a name that we do not know, and we send it nothing secret. */
    http_send(gateway->http, &(HttpRequest){.url = gateway->facts->url,
                                            .trust = TRUST_ANYONE,
                                            .close = true,
                                            .limit = BODY_LIMIT,
                                            .timeout = gateway->host->settings->timeout});
}

static void on_reply(void *owner, const HttpReply *reply)
{
    Gateway *gateway = owner;
    Transfer transfer = reply->transfer;
    /* Until it has served once, a failure to connect to a pod says more about the network than about the gateway. */
    bool never_reached = gateway->route.apart && !gateway->facts->has_served && !reply->connected;
    if (transfer == TRANSFER_DONE || transfer == TRANSFER_TOO_LARGE) {
        finish(gateway, GATEWAY_ANSWERED, reply->status, NULL);
    } else if (never_reached && gateway->choice + 1 < gateway->route.hosts.count) {
        gateway->choice++;
        send_request(gateway);
    } else if (never_reached || transfer == TRANSFER_FORBIDDEN || transfer == TRANSFER_NOT_SENT) {
        AUTO_FREE char *detail = xasprintf("%s cannot be reached from this host", gateway->facts->url);
        finish(gateway, GATEWAY_UNCHECKED, 0, detail);
    } else if (transfer == TRANSFER_TIMED_OUT) {
        AUTO_FREE char *detail = xasprintf("no answer within %s", DURATION(gateway->host->settings->timeout));
        finish(gateway, GATEWAY_FAILED, 0, detail);
    } else {
        finish(gateway, transfer == TRANSFER_REFUSED ? GATEWAY_CLOSED : GATEWAY_FAILED, 0, reply->error);
    }
}

static void on_route(void *data, void *owner)
{
    Gateway *gateway = owner;
    Route *found = data, *route = &gateway->route;
    gateway->job = NULL;
    if (!gateway->facts->has_served || !strings_equal(&found->hosts, &route->hosts))
        gateway->choice = 0;
    strings_clear(&route->hosts);
    *route = *found;
    found->hosts = (Strings){0};

    if (route->frontend.address.port == 0) {
        finish(gateway, GATEWAY_UNCHECKED, 0, "its rgw_frontends names no port");
    } else if (!gateway->path) {
        finish(gateway, GATEWAY_UNCHECKED, 0, "it serves neither S3 nor Swift");
    } else if (route->closed) {
        set_url(gateway, route->hosts.count > 0 ? route->hosts.items[gateway->choice] : route->frontend.address.host);
        finish(gateway, GATEWAY_CLOSED, 0, NULL);
    } else if (route->hosts.count == 0) {
        finish(gateway, GATEWAY_UNCHECKED, 0, "it listens at no address of its own that can be reached from this host");
    } else {
        if (!gateway->http)
            gateway->http = http_new(gateway->host->loop, NULL, on_reply, gateway);
        send_request(gateway);
    }
}

void gateway_request(Gateway *gateway, const char *frontends, const char *apis, const char *swift_prefix)
{
    static const JobType routing = {.work = find_route, .done = on_route, .free = free_route, .urgent = true};
    free(gateway->path);
    gateway->path = ceph_gateway_path(apis, swift_prefix);
    Route *route = NEW(Route);
    route->pid = gateway->host->target->process.pid;
    ceph_parse_frontends(frontends, &route->frontend);
    gateway->job = job_start(gateway->host->jobs, &routing, route, gateway);
}

bool gateway_is_busy(const Gateway *gateway)
{
    return gateway && (gateway->job || http_busy(gateway->http));
}

Gateway *gateway_new(ProbeHost *host, GatewayFacts *facts, void (*changed)(void *owner), void *owner)
{
    Gateway *gateway = NEW(Gateway);
    *gateway = (Gateway){.host = host, .facts = facts, .changed = changed, .owner = owner};
    return gateway;
}

void gateway_free(Gateway *gateway)
{
    if (!gateway)
        return;
    job_abandon(gateway->job);
    http_free(gateway->http);
    strings_clear(&gateway->route.hosts);
    free(gateway->path);
    free(gateway);
}
