/* The tables of checks, probes and their metrics. */
#include "probes/probe.h"

static const Check *const checks[CHECK_COUNT] = {
#define X(id, name) [CHECK_##id] = &name##_check,
    HOST_CHECKS(X)
#undef X
};

static const Probe *const probes[] = {&ceph_probe, &etcd_probe};

const Check *check_by_id(CheckId id)
{
    return checks[id];
}

const Probe *probe_for_kind(Kind kind)
{
    if (kind == KIND_DIR)
        return NULL;
    return kind == KIND_ETCD ? &etcd_probe : &ceph_probe;
}

const Metric *metric_at(size_t index)
{
    for (size_t i = 0; i < COUNT_OF(probes); index -= probes[i++]->metric_count)
        if (index < probes[i]->metric_count)
            return &probes[i]->metrics[index];
    for (size_t i = CHECK_DAEMON + 1; i < CHECK_COUNT; index -= checks[i++]->metric_count)
        if (index < checks[i]->metric_count)
            return &checks[i]->metrics[index];
    return NULL;
}
