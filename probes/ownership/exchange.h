/* The memory that the agent shares with a walker, which gets it as standard input. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "probes/ownership/plan.h"
#include "probes/ownership/tally.h"

typedef struct Task {
    Tree tree; /* its descriptor is inherited; its text is below, since its pointers are the agent's */
    char path[PATH_MAX];
    char own_file[NAME_MAX + 1];
    Tally tally;
} Task;

typedef struct Exchange {
    pid_t agent;
    bool repair;
    size_t count;
    Task tasks[PLAN_TREE_LIMIT];
    atomic_uint progress;
    atomic_bool stop;
    int result;
} Exchange;

/* NULL, with errno, on failure. */
static inline Exchange *exchange_map(int fd)
{
    void *memory = mmap(NULL, sizeof(Exchange), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}
