#pragma once

#include "common/text.h"

/* Root becomes `storvigil`, or else `nobody`; any other user stays as it is. No capability is left, and none can be
 * gained. It can block, and must come before any thread. */
int privileges_drop(Error *error);
