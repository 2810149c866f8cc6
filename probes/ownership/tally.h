/* What a walk found and did. It holds no pointers, so a child process can hand it over. */
#pragma once

#include "probes/ownership/tree.h"

/* What became of an entry that was not simply right. */
typedef enum Fate {
    FATE_CHANGED,
    FATE_WRONG, /* a repair would change it */
    FATE_MOUNT,
    FATE_LOST_AND_FOUND,
    FATE_DEVICE,
    FATE_RUN_BY_ROOT,
    FATE_MOVED,
    FATE_SHARED,
    FATE_LINKED_OUTSIDE,
    FATE_LINKS_UNPROTECTED,
    FATE_UNSETTLED,
    FATE_REFUSED,
    FATE_CHOWN_FAILED,
    FATE_UNREADABLE,
    FATE_TOO_DEEP,
} Fate;

typedef enum Bucket {
    BUCKET_CHANGED, /* or would be */
    BUCKET_SKIPPED,
    BUCKET_FAILED,
    BUCKET_COUNT
} Bucket;

Bucket fate_bucket(Fate fate);
/* Why it was skipped or failed; `code` is the errno that came with it. */
const char *fate_text(Fate fate, int code);

typedef struct Incident {
    Fate fate;
    Need need;
    Owner owner; /* as found */
    int code;
} Incident;

#define SAMPLE_PATH_SIZE 200

/* How many incidents of a sort there were, and the first. */
typedef struct Sample {
    uint64_t count;
    Incident first;
    char path[SAMPLE_PATH_SIZE];
} Sample;

typedef struct Tally {
    uint64_t examined;
    uint64_t buckets[BUCKET_COUNT];
    Sample repaired;
    Sample wrong[NEED_FOREIGN]; /* still with the wrong owner, by need */
    Sample unchangeable;        /* those of them that a repair failed at, and that are needed */
    Sample unseen;              /* could not be looked at */
} Tally;

/* Whether tally_record() would keep this incident's path, which is costly to make. */
bool tally_wants_path(Tally *tally, const Incident *incident);
void tally_record(Tally *tally, const Incident *incident, const char *path);
void tally_add(Tally *tally, const Tally *more);
/* The entries whose owner is a finding. */
static inline uint64_t tally_wrong(const Tally *tally)
{
    return tally->wrong[NEED_LITTLE].count + tally->wrong[NEED_VITAL].count;
}
