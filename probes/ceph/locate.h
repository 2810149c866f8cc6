/* Where a running Ceph daemon keeps things, in the host's paths. */
#pragma once

#include "probes/ceph/options.h"
#include "probes/probe.h"

/* Adds the daemon's ceph.conf to `options`, which hold its arguments, then fills in the sighting's place and socket.
 * It opens paths that the process names, so the process must have passed the account rule. */
void ceph_locate(Survey *survey, Sighting *sighting, CephOptions *options, pid_t pid);
