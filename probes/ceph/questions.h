/* The questions that a probe puts to its daemon, and what it keeps of the replies. */
#pragma once

#include "probes/ceph/caller.h"
#include "probes/ceph/counters.h"
#include "probes/ceph/gateway.h"

/* In the order of asking. Nothing else is ever sent. */
typedef enum Question {
    ASK_VERSION,
    ASK_HELP,
    ASK_STATE,
    ASK_WORKERS,
    ASK_BLOCKED_COUNT,
    ASK_BLOCKED_OPS,
    ASK_FSID,
    ASK_MEMORY,
    ASK_FRONTENDS,
    ASK_APIS,
    ASK_SWIFT_PREFIX,
    ASK_COUNTER_DUMP,
    ASK_COUNTER_SCHEMA,
    ASK_PERF_DUMP,
    ASK_PERF_SCHEMA,
    ASK_COUNT
} Question;

#define BIT(question) (1U << (question))
#define FOR_HEALTH (BIT(ASK_VERSION) | BIT(ASK_HELP) | BIT(ASK_STATE))
#define FOR_WORK (BIT(ASK_WORKERS) | BIT(ASK_BLOCKED_COUNT) | BIT(ASK_BLOCKED_OPS))
#define FOR_GATEWAY (BIT(ASK_FRONTENDS) | BIT(ASK_APIS) | BIT(ASK_SWIFT_PREFIX))
#define FOR_FIRST_VERDICT (BIT(ASK_COUNTER_DUMP) - 1)

/* On /metrics/ceph. */
typedef enum Presence {
    PRESENCE_NONE,
    PRESENCE_DOWN,
    PRESENCE_UP,
} Presence;

typedef struct CephProbe {
    ProbeHost *host;
    Caller caller;
    Question asking;
    unsigned due;    /* questions, the one in flight included */
    unsigned lacks;  /* questions that the daemon does not know */
    bool has_help;   /* it lists its commands, so a missing one can be waited for without an error in its log */
    bool retried;    /* the question in flight was cut short once already */
    bool owed;       /* a poll awaits its conclusion */
    bool overdue;    /* more than one does */
    bool introduced; /* the first cycle is over */
    Presence presence;
    Usec created, disturbed_at, memory_at;
    uint64_t work_round, counters_round;

    CephFacts facts;
    Error version_fault, state_fault; /* empty while the replies are good */
    char *frontends, *apis;
    Gateway *gateway;
    Counters counters;
    cJSON *dump; /* while its schema is being fetched */
} CephProbe;

/* As caller_ask(), with the first question that is due. The target must have a socket. */
void ceph_ask(CephProbe *probe);
/* Takes in the reply to the question in flight, which may make others due. */
void ceph_take_reply(CephProbe *probe, int result, const Buffer *body);

/* The setting that sizes this kind's caches, or NULL. */
const char *ceph_memory_option(Kind kind);
/* True once in each round of five intervals. `*last` starts at 0. */
bool ceph_begin_round(const CephProbe *probe, uint64_t *last);
void ceph_note_counters_changed(CephProbe *probe);
