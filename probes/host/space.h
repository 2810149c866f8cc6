/* The space check's facts, and its judge. */
#pragma once

#include <stdint.h>

#include "common/clock.h"
#include "probes/verdict.h"

#define CRASH_IS_RECENT (14 * DAY) /* as for Ceph's RECENT_CRASH */

/* The filesystem under one directory. A total of 0 means that it sets no bound. */
typedef struct Room {
    const char *role; /* "data", "wal", "log" or "crash" */
    const char *path;
    int error;
    bool read_only;
    uint64_t bytes, bytes_left; /* as df counts them: without what is kept for root */
    uint64_t inodes, inodes_left;
} Room;

typedef struct SpaceFacts {
    Room rooms[4];
    size_t room_count;
    uint64_t db_size, db_quota; /* etcd's, or 0 */
} SpaceFacts;

Verdict space_judge(const SpaceFacts *space);

/* Counts the reports since that time in a crash directory, those already posted to the cluster included. */
int crashes_count(int directory, Usec since, uint64_t *ret);
