/* Which trees a target has, who should own them, and which of them may be changed. */
#pragma once

#include "probes/ownership/tree.h"
#include "probes/target.h"

#define PLAN_TREE_LIMIT 4

typedef enum Basis {
    BASIS_UNKNOWN,
    BASIS_ROOT, /* it runs as root, so any owner will do */
    BASIS_CONFIGURED,
    BASIS_RAN_AS,
    BASIS_DIRECTORY,
} Basis;

typedef struct Plan {
    Basis basis;
    Owner owner;
    struct statx top;            /* of the data directory */
    Tree trees[PLAN_TREE_LIMIT]; /* the data directory first; none unless there is an owner to hold them to */
    size_t count;
} Plan;

/* Opens no tree. Fails if the data directory cannot be seen; with -EDOM if it is a system directory; with -ENOMEDIUM
 * if it is an empty one of another owner, on which /etc/fstab wants something mounted. */
int plan_make(const Target *target, const Settings *settings, Plan *plan);
/* Opens the trees, and refuses those that may not be repaired. Shared ones that do not exist are dropped. */
void plan_open(Plan *plan, const Target *target, const Settings *settings);
void plan_clear(Plan *plan);
#define AUTO_PLAN CLEANUP(plan_clear)

/* A tree or file that the operator named. Clear it whatever the result. */
int tree_open_named(const char *path, Owner owner, Tree *tree, Error *error);

/* For a path below /proc/PID/root, what that process calls it; else NULL. */
const char *place_inner_path(const char *path, pid_t *ret_pid);
/* Follows links, those of a path below /proc/PID/root as that process would. */
int place_status(const char *path, struct statx *ret);
bool layout_is(const Target *target, const char *layout);

static inline bool runs_as_root(const Target *target)
{
    return target->process.pid && target->process.owner.uid == 0;
}
