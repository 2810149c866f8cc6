/* The endpoint lists that clients of etcd and Ceph need. */
#pragma once

#include "probes/target.h"

/* The sorted list from one target's membership: started voters' client URLs, or every mon's addresses. */
Strings endpoints_of(const Target *target);
