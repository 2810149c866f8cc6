/* What a Ceph daemon's answers mean. No I/O. */
#pragma once

#include "common/json.h"
#include "probes/target.h"

#define STATE_SIZE 64

typedef enum GatewayState {
    GATEWAY_UNTRIED,
    GATEWAY_ANSWERED,  /* with `status` */
    GATEWAY_CLOSED,    /* nothing listens on its port */
    GATEWAY_FAILED,    /* the request failed or timed out */
    GATEWAY_UNCHECKED, /* there is no request that we could make */
} GatewayState;

typedef struct GatewayFacts {
    GatewayState state;
    long status;
    char url[200];
    char detail[200]; /* why it failed or is unchecked */
    bool has_served;  /* this process has passed before */
} GatewayFacts;

typedef struct CephFacts {
    Kind kind;
    Usec age;               /* of the process; gateways only */
    char state[STATE_SIZE]; /* empty while the daemon lacks the command that gives it */
    bool had_state;
    unsigned mons, mons_in_quorum;
    uint64_t workers, unhealthy_workers;
    uint64_t slow_ops;
    bool slow_ops_overflow; /* the list of them was past our limit */
    GatewayFacts gateway;
} CephFacts;

/* "status", "mon_status" or "mgr_status"; NULL for a kind that has none. */
const char *ceph_state_command(Kind kind);
/* Takes the reply to that command. -EBADMSG if it gives no state. */
int ceph_read_state(CephFacts *facts, const cJSON *reply);
/* Whether the state is one in which the daemon does work, so that workers and operations mean something. */
bool ceph_is_working(const CephFacts *facts);

/* Rook's rule: 503 is a gateway that sheds load, and 500 one whose cluster is in trouble. */
bool ceph_gateway_passes(long status);

Verdict ceph_judge(const CephFacts *facts);
