/* The probe's state, shared by its parts: probe.c starts and ends cycles and explains silence, cycle.c and the
 * step_*.c make the requests, and report.c writes down what they found. */
#pragma once

#include "probes/etcd/call.h"
#include "probes/etcd/credentials.h"
#include "probes/etcd/judge.h"
#include "probes/etcd/peers.h"

/* Counted in timeouts. A request stays open for so long, as giving up makes etcd log. */
#define PATIENCE 10

typedef enum Step {
    STEP_IDLE,
    STEP_PAUSE, /* before the cycle starts over */
    STEP_HELLO, /* before the first STEP_AUTH: only HTTP/1.1 explains a refused handshake */
    STEP_AUTH,  /* a read over gRPC, under our own certificate, which succeeds only with auth off */
    STEP_STATUS,
    STEP_VERSION, /* where there is no status: it shows that the client port is served */
    STEP_METRICS,
    STEP_LOGIN,
    STEP_MEMBERS,
    STEP_RANGE,
    STEP_READYZ,
    STEP_HEALTH,
    STEP_COUNT
} Step;

static inline bool step_waits_for_quorum(Step step)
{
    return step == STEP_LOGIN || step == STEP_RANGE || step == STEP_READYZ;
}

/* What was learnt about one run of etcd with one set of credentials. */
typedef struct Session {
    bool answered;
    bool auth_off, auth_on; /* as far as we know */
    bool greeted, auth_test_failed;
    bool list_denied;
    bool gateway;            /* /v3 works, though its status call may be denied */
    const char *why_metrics; /* why there is no status, or NULL */
    Usec status_due;         /* when to try for one again */
    bool range_logs;         /* each range would make etcd log that it does not know us */
    bool no_readyz;
    bool metrics_elsewhere; /* the client port has no /metrics */
    bool metrics_port_bad;
    bool quota_asked;
    bool list_given;    /* by the last request for one */
    bool read_disturbs; /* the last read failed in a way that etcd logs */
    Usec metrics_at, listed_at, login_at, auth_tested_at, disturbed_at;
    Usec rejected_until;
} Session;

typedef struct Cycle {
    Usec started;
    bool restarted, confirming;
    bool interrupted;      /* by a defragmentation, or by silence */
    bool has_read;         /* and the status is being asked again, to see what became of the leader */
    uint64_t leader, term; /* as it named them before the read: an election may return the same leader */
    Membership listed;
} Cycle;

typedef struct Prober {
    ProbeHost *host;
    Keyring keyring;
    char *token;
    HttpClient *client;
    HttpClient *aside; /* for /metrics while `client` is taken */
    HttpClient *grpc;  /* for STEP_AUTH */
    sd_event_source *timer;
    Step step;
    Session session;
    Cycle cycle;
    EtcdFacts facts;
    Peers peers;

    bool concluded;
    Outcome last;
    Usec troubled_since;
    Verdict explanation; /* of the client port's silence */
    bool aside_on_metrics_port, aside_stuck;
    Usec explained_at, aside_at, conditions_at;

    Job *wal_job;
    Usec wal_sought_at;
    bool has_wal;
} Prober;

static inline const char *prober_place(const Prober *prober, PlaceField field)
{
    return prober->host->target->place.at[field];
}

/* probe.c */
void prober_conclude(Prober *prober, Contact contact, Verdict verdict);
void prober_forget_session(Prober *prober);
/* Fills in what every call to the local member has in common. */
void prober_call(const Prober *prober, HttpClient *client, Call call);
bool prober_just_started(const Prober *prober);

/* report.c */
#define ETCD_METRIC_COUNT 10
extern const Metric etcd_metrics[ETCD_METRIC_COUNT];
void prober_report_status(Prober *prober);
/* Takes the cycle's list if it is `trusted`, or if there is no other. */
void prober_report_members(Prober *prober, bool trusted);
/* Brings the local member's entry and the conditions in line with the verdicts. */
void prober_report_conditions(Prober *prober);
