/* The agent's walks. They run in a child process, which yields the disk to everyone else, can be left behind on a
 * frozen filesystem, and takes its memory with it. The child is this program started anew: a copy of the agent would
 * hold whatever locks its other threads held. */
#pragma once

#include "probes/ownership/plan.h"
#include "probes/ownership/tally.h"
#include "probes/probe.h"

/* Waits for its turn, opens the plan, and walks each tree into the tally of the same index.
 * -EBUSY if a repair gave way to `storvigil chown`; -ECANCELED if the subject became outdated. */
int child_walk(Plan *plan, const Subject *subject, bool repair, Tally tallies[PLAN_TREE_LIMIT]);

/* main() hands over to this when it is given this argument. */
#define WALKER_ARGUMENT "--walker"
int walker_main(void);
