/* From what was seen to a verdict, and from the clock to the next step. Nothing here touches the system. */
#pragma once

#include "probes/ownership/plan.h"
#include "probes/ownership/tally.h"

/* The verdict on one walked tree. */
Verdict judge_tree(const Target *target, const Tree *tree, const Tally *tally, bool repair_is_on);
Verdict judge_keyring(const char *path, const struct statx *keyring, Owner owner);
Verdict judge_etcd_directory(const char *path, const struct statx *directory);
/* It knows only the owner's own group: the caller passes over a device that another of the daemon's groups opens. */
Verdict judge_device(const Target *target, const char *link, const char *path, const struct statx *device, Owner owner);

/* What the check remembers of its schedule. */
typedef struct Schedule {
    Usec round_at;   /* the last of the walks that may repair; 0 before the first */
    Usec recheck_at; /* while something is wrong; else 0 */
    bool held;       /* by maintenance, at the last run */
    bool repair_next;
} Schedule;

typedef struct Occasion {
    Usec now, walk_interval;
    bool first, maintenance;
    bool exited;  /* the daemon just did */
    bool changed; /* a path, the expected owner, or the top of a tree */
} Occasion;

typedef enum Step {
    STEP_GLANCE,
    STEP_AUDIT,
    STEP_ROUND, /* an audit that a repair may follow */
    STEP_REPAIR,
} Step;

Step schedule_next(Schedule *schedule, const Occasion *occasion);
/* After any walk. `cost` is how long it took. */
void schedule_walked(Schedule *schedule, Usec now, Usec cost, bool clean);
