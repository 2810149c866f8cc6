/* Connects to the agent's socket, for the hook and the commands. */
#pragma once

#include "common/clock.h"

/* Returns a blocking descriptor. It waits for room in the socket's queue, which a client can keep full. */
int dial_agent(const char *socket_path, Usec deadline);
/* Bounds the next send or receive: `option` is SO_SNDTIMEO or SO_RCVTIMEO. */
int limit_wait(int fd, int option, Usec deadline);
/* The error of a call that was so bounded. */
int wait_failure(void);
