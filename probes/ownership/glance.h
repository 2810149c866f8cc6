/* The cheap look between walks. */
#pragma once

#include "probes/ownership/plan.h"

/* The modes that keep secrets, and an OSD's devices. */
Verdict glance(const Target *target, const Plan *plan);
/* Text that changes when a walk is due for some reason other than time. The caller frees it. */
char *glance_fingerprint(const Target *target, const Plan *plan);
