/* The node at one moment: what the collector hands to the server, and what the commands print. */
#pragma once

#include "common/json.h"
#include "probes/target.h"

#define API_VERSION "storvigil/v1"
/* An older snapshot means that the collector is stuck. A working one sends a snapshot every second. */
#define SNAPSHOT_LIFE (5 * SECOND)
#define TARGET_LIMIT 2048

typedef LIST(Target *) Targets;

typedef struct Snapshot {
    char node[256];
    char agent_version[VERSION_SIZE];
    Usec observed_at; /* wall clock */
    /* Grows with every change that a poller waits for: of a level, a reason, a condition, maintenance, membership
     * or the set of targets. It starts from the wall clock in milliseconds, so it is new after a restart too. */
    uint64_t generation;
    bool first_pass_over;
    char discovery_problem[MESSAGE_SIZE]; /* empty unless targets may have been missed */
    char state_problem[MESSAGE_SIZE];     /* empty unless the state cannot be saved */
    struct {
        uint64_t attempts;        /* reloads that have ended, either way */
        char error[MESSAGE_SIZE]; /* why the last one was refused; empty if it was taken */
    } reload;
    Maintenance maintenance; /* the node's */
    Conditions conditions;
    Targets targets; /* sorted by name */
} Snapshot;

/* The status document, which holds all of a snapshot but the fields of a place that are not shown. */
cJSON *snapshot_to_json(const Snapshot *snapshot);
/* Takes any agent's document: unknown fields are passed over, and text is cleaned. -EBADMSG if it is none. */
int snapshot_from_json(const cJSON *document, Snapshot **ret);
/* For a snapshot that owns its targets, as those from snapshot_from_json() and collect_once() do. */
void snapshot_free(Snapshot *snapshot);
DEFINE_CLEANUP(Snapshot *, snapshot_free)

void snapshot_sort(Snapshot *snapshot);
/* By exact name; "etcd" is the only etcd target, or the only one that runs or is in use. NULL if there is none. */
Target *snapshot_find(const Snapshot *snapshot, const char *name);
/* Makes every result Stale, every condition Unknown and every membership stale, for a snapshot of this age. */
void snapshot_make_stale(Snapshot *snapshot, Usec age);

/* Whether the target keeps the node from being ready. A Dormant target and an ignored one never do. */
bool target_blocks_readiness(const Target *target);
/* Whether this result makes the node unhealthy: not ignored, and critical, or an unknown `daemon` check. */
bool result_is_unhealthy(const Target *target, CheckId check);
/* Ok as on a healthy node, else a warning, or unknown. */
Level condition_level(const Condition *condition);
/* The worst level among the results that are not ignored. */
Level target_level(const Target *target);
/* Sorts the targets for people: worst first, then by name with numbers in order. The caller frees the array. */
Target **snapshot_worst_first(const Snapshot *snapshot);
/* "1 of 6 targets not ready", for the first line of a display. */
void snapshot_summary(const Snapshot *snapshot, char *text, size_t size);
