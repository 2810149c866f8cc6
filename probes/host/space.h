/* The space check's facts, and its judge. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "probes/verdict.h"

/* The filesystem under one directory. A total of 0 means that it sets no bound. */
typedef struct Room {
    const char *role; /* "data", "wal", "log" or "crash" */
    const char *path;
    int error;
    bool read_only;
    uint64_t bytes, bytes_left; /* as df counts them: without what is kept for root */
    uint64_t inodes, inodes_left;
    dev_t device;
} Room;

typedef struct SpaceFacts {
    Room rooms[4];
    size_t room_count;
    uint64_t db_size, db_quota; /* etcd's, or 0 */
} SpaceFacts;

Verdict space_judge(const SpaceFacts *space);
