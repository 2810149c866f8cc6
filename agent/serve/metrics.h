/* The body of /metrics, in Prometheus's text format 0.0.4. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

void metrics_write(const Snapshot *snapshot, bool stale, Buffer *page);
