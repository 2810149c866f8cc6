/* The node's four conditions, from its targets' results alone. */
#pragma once

#include "agent/model/snapshot.h"

#define DEGRADED_AFTER (2 * MINUTE)

/* How long a result has been critical, whatever its reasons were. */
typedef Usec CriticalFor(const Target *target, CheckId check);

/* Updates snapshot->conditions. One that depends on a Pending result keeps its value unless the rest decide it. */
void judge_node(Snapshot *snapshot, CriticalFor *critical_for, Usec wall);
