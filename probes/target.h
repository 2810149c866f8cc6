/* Everything that is known about one daemon or directory. */
#pragma once

#include "common/clock.h"
#include "probes/place.h"
#include "probes/process.h"
#include "probes/verdict.h"

/* A series on /metrics, declared by the check or probe that measures it. It always has the label `target`. */
typedef struct Metric {
    const char *name; /* without "storvigil_"; a counter's ends in "_total" */
    const char *help;
    const char *label; /* the name of one more label, or NULL */
} Metric;

typedef struct Measurement {
    const Metric *metric;
    char *label; /* its value, if the metric has one */
    double value;
} Measurement;

typedef LIST(Measurement) Measurements;
/* Adds a value, or replaces the one with this metric and label. */
void measure(Measurements *measurements, const Metric *metric, const char *label, double value);
void measurements_clear(Measurements *measurements);

typedef enum Truth {
    TRUTH_UNKNOWN,
    TRUTH_FALSE,
    TRUTH_TRUE,
} Truth;
const char *truth_name(Truth truth); /* "Unknown", "False", "True" */

/* As Kubernetes' metav1.Condition. */
typedef struct Condition {
    char type[48];
    Truth status;
    char reason[64];
    char message[MESSAGE_SIZE];
    Usec since; /* wall clock */
} Condition;

typedef LIST(Condition) Conditions;
/* Adds or updates one. `since` moves only when the status does. */
void condition_set(Conditions *conditions, const char *type, Truth status, const char *reason, const char *message,
                   Usec wall);
const Condition *condition_find(const Conditions *conditions, const char *type);

#define VERSION_SIZE 64

/* An etcd member or a mon, as the local one knows it. */
typedef struct Member {
    char name[128]; /* empty until an etcd member has started */
    char id[20];    /* etcd's, in hex */
    Strings urls;   /* canonical: etcd's client URLs, or a mon's addresses as "v2:IP:PORT" and "v1:IP:PORT" */
    bool self;
    bool voter; /* false for a learner */
    bool leader;
    Truth healthy;        /* etcd: it passes our probe; a mon: it is in quorum */
    Usec unhealthy_since; /* wall clock, or 0 */
    char version[VERSION_SIZE];
} Member;

/* The last good list. A failure leaves it in place and sets `stale`. */
typedef struct Membership {
    Member *items;
    size_t count;
    Usec listed_at; /* wall clock */
    bool stale;
    Strings problems; /* entries that were skipped, and why */
} Membership;
void membership_clear(Membership *membership);

/* What a daemon has said about itself. Its probe keeps this up to date.
 * All is saved but the measurements and the database's sizes. */
typedef struct Report {
    char version[VERSION_SIZE];       /* "18.2.7" */
    char version_label[VERSION_SIZE]; /* Rook's form, "18.2.7-0"; Ceph only */
    char cluster_id[40];              /* Ceph's fsid, or etcd's cluster ID in hex */
    char memory_option[32];           /* "osd_memory_target", or empty */
    uint64_t memory_target;           /* its live value, or 0 */
    uint64_t db_size, db_quota;       /* etcd's, or 0 */
    Membership membership;
    Conditions conditions;
    Measurements measurements;
} Report;
void report_clear(Report *report);

/* Every check but `daemon`: identifier, and the NAME of its `const Check NAME_check`. */
#define HOST_CHECKS(X)            \
    X(OWNERSHIP, ownership)       \
    X(DEVICE, device)             \
    X(MEMORY, memory)             \
    X(SPACE, space)               \
    X(CERTIFICATES, certificates) \
    X(DRIFT, drift)

typedef enum CheckId {
    CHECK_DAEMON,
#define X(id, name) CHECK_##id,
    HOST_CHECKS(X)
#undef X
    CHECK_COUNT
} CheckId;
const char *check_name(CheckId check);

typedef struct Result {
    bool present; /* the check applies; `daemon` always does */
    bool ignored; /* by `ignore:`, or because the target is Dormant: shown, but left out of node verdicts */
    Verdict verdict;
    Usec since; /* wall clock: when the level or the reason last changed */
    Measurements measurements;
} Result;

typedef struct Maintenance {
    bool on;
    char reason[256];
    Usec since, until; /* wall clock; `until` may be 0 */
} Maintenance;

#define NAME_SIZE 200
/* Of that, what is kept for the "@" suffix that tells two running daemons of one name apart. */
#define NAME_SUFFIX_SIZE 12

typedef struct Target {
    char name[NAME_SIZE]; /* clean text */
    Kind kind;
    Place place;
    Process process;
    pid_t disputed_by; /* a process that matches but fails the account rule; only the collector knows this */
    Report report;
    Result results[CHECK_COUNT];
    Maintenance maintenance; /* its own, or else the node's */
} Target;

/* `to` must be empty. Measurements are left out. */
void target_copy(Target *to, const Target *from);
void target_clear(Target *target);

/* The verdicts as they are: maintenance changes neither. */
static inline bool target_is_live(const Target *target)
{
    return reason_is_live(target->results[CHECK_DAEMON].verdict.reason);
}

static inline bool target_is_ready(const Target *target)
{
    return reason_is_ready(target->results[CHECK_DAEMON].verdict.reason);
}

static inline bool target_is_dormant(const Target *target)
{
    return target->results[CHECK_DAEMON].verdict.reason == REASON_DORMANT;
}

/* Whether node verdicts take it in. */
static inline bool result_counts(const Result *result)
{
    return result->present && !result->ignored;
}
