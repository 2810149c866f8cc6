#include "probes/ceph/judge.h"

#include <errno.h>
#include <inttypes.h>

/* Rook's start-up probe waits this long: a little more than a gateway's own rgw_init_timeout. */
#define GATEWAY_START_LIMIT (330 * SECOND)

typedef struct State {
    Kind kind;
    Reason reason;
    const char *name;
    const char *meaning;
} State;

static const State states[] = {
    {KIND_MON, REASON_HEALTHY, "leader", NULL},
    {KIND_MON, REASON_HEALTHY, "peon", NULL},
    {KIND_MON, REASON_NO_QUORUM, "probing",
     "it cannot reach a majority of the mons; start the others or check the network"},
    {KIND_MON, REASON_NO_QUORUM, "electing",
     "the mons have no leader; if this lasts, check their clocks and the network"},
    {KIND_MON, REASON_RECOVERING, "synchronizing", "it is copying its store from another mon; let it finish"},
    {KIND_MON, REASON_STARTING, "???", "it has not looked for the other mons yet"},
    {KIND_MON, REASON_NOT_SERVING, "shutdown", "it is shutting down"},

    {KIND_MGR, REASON_HEALTHY, "active", NULL},
    {KIND_MGR, REASON_STARTING, "activating", "it is loading its modules"},

    {KIND_OSD, REASON_HEALTHY, "active", NULL},
    {KIND_OSD, REASON_STARTING, "initializing", "it is loading its placement groups"},
    {KIND_OSD, REASON_STARTING, "preboot",
     "it is catching up on maps; if this lasts, check the noup flag and the mons"},
    {KIND_OSD, REASON_STARTING, "booting",
     "the mons have not marked it up; if this lasts, check the noup flag and the network"},
    {KIND_OSD, REASON_STARTING, "waiting_for_healthy",
     "it lacks heartbeats from its peers or its own threads; check the network and its disk"},
    {KIND_OSD, REASON_NOT_SERVING, "stopping", "it is shutting down"},

    {KIND_MDS, REASON_HEALTHY, "up:active", NULL},
    {KIND_MDS, REASON_STANDBY, "up:standby", NULL},
    {KIND_MDS, REASON_STANDBY, "up:standby-replay", NULL},
    {KIND_MDS, REASON_STARTING, "down:dne", "it is not in the MDS map yet; if this lasts, check the mons"},
    {KIND_MDS, REASON_STARTING, "up:boot", "it is announcing itself to the mons"},
    {KIND_MDS, REASON_STARTING, "up:creating", "it is creating a rank; if this lasts, check the metadata pool"},
    {KIND_MDS, REASON_STARTING, "up:starting", "it is restarting a rank; if this lasts, check the metadata pool"},
    {KIND_MDS, REASON_RECOVERING, "up:replay", "it is replaying its journal; a restart would begin that again"},
    {KIND_MDS, REASON_RECOVERING, "up:resolve", "it is settling operations with the other ranks; let it finish"},
    {KIND_MDS, REASON_RECOVERING, "up:reconnect", "it is waiting for its clients; let it finish"},
    {KIND_MDS, REASON_RECOVERING, "up:rejoin", "it is rebuilding its cache; let it finish"},
    {KIND_MDS, REASON_RECOVERING, "up:clientreplay", "it is replaying its clients' requests; let it finish"},
    {KIND_MDS, REASON_RECOVERING, "up:stopping", "it is handing its rank's work to the others; let it finish"},
    {KIND_MDS, REASON_NOT_SERVING, "down:stopped", "its rank has stopped; see `ceph fs status`"},
    {KIND_MDS, REASON_NOT_SERVING, "down:damaged", "its rank's metadata is damaged; see `ceph health detail`"},
};

const char *ceph_state_command(Kind kind)
{
    if (kind == KIND_MON)
        return "mon_status";
    if (kind == KIND_MGR)
        return "mgr_status";
    return kind == KIND_OSD || kind == KIND_MDS ? "status" : NULL;
}

int ceph_read_state(CephFacts *facts, const cJSON *reply)
{
    const char *state = json_get_text(reply, "state");
    if (facts->kind == KIND_MGR && cJSON_IsBool(json_get(reply, "initialized")))
        state = json_get_bool(reply, "initialized") ? "active" : "activating";
    if (!state || !*state)
        return -EBADMSG;
    TEXT_COPY(facts->state, state);
    facts->had_state = true;
    facts->mons = (unsigned)cJSON_GetArraySize(json_get(json_get(reply, "monmap"), "mons"));
    facts->mons_in_quorum = (unsigned)cJSON_GetArraySize(json_get(reply, "quorum"));
    return 0;
}

static const State *find_state(const CephFacts *facts)
{
    for (size_t i = 0; i < COUNT_OF(states); i++)
        if (states[i].kind == facts->kind && text_equal(states[i].name, facts->state))
            return &states[i];
    return NULL;
}

bool ceph_is_working(const CephFacts *facts)
{
    const State *state = find_state(facts);
    return state && state->reason == REASON_HEALTHY;
}

bool ceph_gateway_passes(long status)
{
    return (status >= 200 && status < 400) || status == 500 || status == 503;
}

static Verdict judge_gateway(const GatewayFacts *gateway, Usec age)
{
    bool starting = !gateway->has_served && age < GATEWAY_START_LIMIT;
    switch (gateway->state) {
    case GATEWAY_UNTRIED:
        return verdict(REASON_PENDING, "waiting for its first answer over HTTP");
    case GATEWAY_UNCHECKED:
        return verdict(REASON_HEALTHY, "judged by its admin socket alone, because %s", gateway->detail);
    case GATEWAY_CLOSED:
        if (starting)
            return verdict(REASON_STARTING, "it does not listen at %s yet; if this lasts, check its pools",
                           gateway->url);
        return verdict(REASON_NOT_SERVING, "nothing listens at %s; see its log", gateway->url);
    case GATEWAY_FAILED:
        return verdict(REASON_NOT_SERVING, "GET %s failed: %s; see its log and `ceph health`", gateway->url,
                       gateway->detail);
    case GATEWAY_ANSWERED:
        break;
    }
    if (gateway->status == 500 && starting)
        return verdict(REASON_STARTING, "GET %s gives 500, and it has not served yet; see its log", gateway->url);
    if (!ceph_gateway_passes(gateway->status))
        return verdict(REASON_NOT_SERVING, "GET %s gives %ld; see its log", gateway->url, gateway->status);
    return verdict(REASON_HEALTHY, "GET %s gives %ld", gateway->url, gateway->status);
}

static Verdict judge_stateless(const CephFacts *facts)
{
    if (facts->kind == KIND_RGW)
        return judge_gateway(&facts->gateway, facts->age);
    if (facts->kind == KIND_MGR)
        return verdict(REASON_STANDBY, "standby");
    if (!ceph_state_command(facts->kind))
        return verdict(REASON_HEALTHY, "it answers on its admin socket");
    /* A mon or an MDS can execute itself anew between two questions. */
    if (facts->had_state)
        return verdict(REASON_STARTING,
                       "it no longer tells its state: it is starting anew or shutting down; see its log");
    return verdict(REASON_STARTING, "it answers but has no state yet: it is %s",
                   facts->kind == KIND_MDS ? "looking for the mons"
                                           : "opening its store, which a restart would begin again");
}

static Verdict judge_working(const CephFacts *facts)
{
    if (facts->unhealthy_workers > 0)
        return verdict(REASON_STUCK_WORKERS,
                       "%" PRIu64 " of %" PRIu64 " worker threads missed their heartbeat; check its disk and its log",
                       facts->unhealthy_workers, facts->workers);
    if (facts->slow_ops_overflow)
        return verdict(REASON_SLOW_OPS, "it has too many blocked operations to list; check its disk and its peers");
    if (facts->slow_ops > 0)
        return verdict(REASON_SLOW_OPS, "%" PRIu64 " %s blocked; see its dump_blocked_ops, its disk and its peers",
                       facts->slow_ops, facts->slow_ops == 1 ? "operation is" : "operations are");
    if (facts->mons > 0)
        return verdict(REASON_HEALTHY, "%s, with %u of %u mons in quorum", facts->state, facts->mons_in_quorum,
                       facts->mons);
    return verdict(REASON_HEALTHY, "%s", facts->state);
}

Verdict ceph_judge(const CephFacts *facts)
{
    if (!facts->state[0])
        return judge_stateless(facts);
    const State *state = find_state(facts);
    /* It is alive, and not in a state that is known to serve. */
    if (!state)
        return verdict(REASON_STARTING, "state is %s, which storvigil does not know; see the daemon's log",
                       facts->state);
    if (state->reason == REASON_HEALTHY)
        return judge_working(facts);
    if (!state->meaning)
        return verdict(state->reason, "%s", state->name);
    return verdict(state->reason, "state is %s: %s", state->name, state->meaning);
}
