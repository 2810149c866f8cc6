/* The memory check's facts, and its judge. */
#pragma once

#include "probes/host/cgroup.h"
#include "probes/host/oom.h"

#define THROTTLE_REMEMBERED (5 * MINUTE)

/* All sizes are in bytes, and 0 where there is none. */
typedef struct MemoryFacts {
    const char *name;
    Kind kind;
    bool running; /* if not, only `oom` counts */
    CgroupMemory cgroup;
    uint64_t page_size;
    uint64_t request;
    uint64_t target;
    const char *target_option;
    uint64_t node_memory, node_targets;
    bool throttled; /* memory.high was hit within THROTTLE_REMEMBERED */
    OomHistory oom;
} MemoryFacts;

Verdict memory_judge(const MemoryFacts *memory);
