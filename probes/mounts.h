/* A process's mount table. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/buffer.h"

#define MOUNTINFO_LIMIT (64 * MIB)

typedef struct Mount {
    unsigned id;
    dev_t device;
    const char *root;  /* the directory of its filesystem that is mounted */
    const char *point; /* where */
    const char *options;
    const char *type;
    const char *source;
    const char *super_options; /* the filesystem's own, the same through every mount */
} Mount;

typedef struct Mounts {
    Mount *items;
    size_t count;
    Buffer text; /* what the items point into */
} Mounts;

/* A pid of 0 is the agent. */
int mounts_read(pid_t pid, Mounts *mounts);
/* Makes the items from `mounts->text`, which is in the form of /proc/PID/mountinfo. Bad lines are passed over. */
void mounts_parse(Mounts *mounts);
void mounts_clear(Mounts *mounts);
#define AUTO_MOUNTS CLEANUP(mounts_clear)

/* The mount that holds a canonical path, or NULL. */
const Mount *mounts_holding(const Mounts *mounts, const char *path);
/* Whether a comma-separated list holds this option. */
bool mount_has_option(const char *options, const char *option);
