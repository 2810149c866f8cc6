/* The reports in Ceph's crash directory, those already posted to the cluster included. */
#pragma once

#include "common/json.h"
#include "probes/host/site.h"

int crashes_count(int directory, Usec since, uint64_t *ret);
/* Those of the last 14 days. `notes` keeps the count from one run to the next. */
int crashes_recent(const Site *site, cJSON *notes, uint64_t *ret);
