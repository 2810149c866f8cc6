#pragma once

#include "common/text.h"

/* Gives up the environment, the working directory and the descriptors that came from the collector. */
void privileges_disinherit(void);
/* Root becomes `storvigil`, or else `nobody`; any other user stays as it is. No capability is left, and none can be
 * gained. It can block, and must come before any thread. */
int privileges_drop(Error *error);
