/* The mons of a cluster, from one mon's mon_status. No I/O. */
#pragma once

#include "common/json.h"
#include "probes/target.h"

/* Replaces the list, or marks it stale if the reply has none or the mon is out of quorum, where its map may be old. */
void ceph_update_membership(Membership *membership, const cJSON *mon_status, bool in_quorum, Usec wall);
/* For when this mon no longer tells who is in quorum. `own_health` is what is known of the mon itself. */
void ceph_doubt_membership(Membership *membership, Truth own_health, Usec wall);
