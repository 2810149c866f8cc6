/* Which admin socket a process listens on. */
#pragma once

#include "probes/probe.h"

/* Its path on the host, which the caller frees, or NULL. `expected` is the path that the process's settings give, or
 * NULL. `*ret_status` is all zeroes if the file has been deleted. */
char *ceph_held_socket(Survey *survey, ProcessView *view, const char *expected, struct stat *ret_status);
