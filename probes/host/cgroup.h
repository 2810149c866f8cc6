/* A process's memory cgroup and those above it, on v1 and v2. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CGROUP_FILE_LIMIT (64 * KIB)
#define NEAR_LIMIT_PERCENT 90

typedef struct Cgroup {
    bool unified;
    char *directory; /* NULL where the kernel has no memory controller */
    size_t top;      /* the length of the part of `directory` that is the mount point */
} Cgroup;

/* -ENOENT if the agent's mounts do not show the process's cgroup. */
int cgroup_locate(pid_t pid, Cgroup *ret);
void cgroup_clear(Cgroup *cgroup);

/* Shortens a copy of `cgroup->directory` to its parent. False at the top. */
bool cgroup_ascend(const Cgroup *cgroup, char *directory);

/* The tightest setting of one kind on the way up. The figures are those of the cgroup that sets it. */
typedef struct Bound {
    uint64_t bytes; /* 0: none */
    char cgroup[512];
    bool inherited; /* an ancestor sets it, so it may be shared */
    uint64_t working_set;
    uint64_t hits; /* how often the kernel has had to reclaim or throttle there */
} Bound;

typedef struct CgroupMemory {
    Bound limit;
    Bound high;           /* v2 only */
    uint64_t working_set; /* the cgroup's own; read only under a bound, and 0 where it keeps no account */
    uint64_t reservation; /* memory.min, memory.low or v1's soft limit; read only under a limit */
} CgroupMemory;

int cgroup_read_memory(const Cgroup *cgroup, CgroupMemory *ret);
bool bound_is_near(const Bound *bound);
/* Grows while the cgroup is held back for memory. */
uint64_t cgroup_throttles(const CgroupMemory *memory);

/* On v2 the count takes in descendants, even those that are gone. */
int cgroup_read_oom_kills(const char *directory, bool unified, uint64_t *ret);
