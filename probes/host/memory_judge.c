#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "probes/host/memory.h"

/* Rook's. It has none for an RGW. */
static const uint64_t minimums[KIND_COUNT] = {
    [KIND_MON] = 1024 * MIB, [KIND_MGR] = 512 * MIB,        [KIND_OSD] = 2048 * MIB,
    [KIND_MDS] = 4096 * MIB, [KIND_RBD_MIRROR] = 512 * MIB, [KIND_CEPHFS_MIRROR] = 512 * MIB,
};

typedef struct Advice {
    char text[320];
} Advice;

/* The kernel rounds a limit down to whole pages, so one of 4G reads as less than a request of 4G. */
static bool limit_is_under(const MemoryFacts *memory, uint64_t need)
{
    return memory->cgroup.limit.bytes + memory->page_size <= need;
}

static uint64_t with_headroom(uint64_t target)
{
    return target + target / 5;
}

static bool is_unit(const char *name)
{
    return (text_ends_with(name, ".service") || text_ends_with(name, ".slice")) && !strchr(name, '\'');
}

static Advice to_raise(const Bound *bound, const char *property, uint64_t need)
{
    Advice advice;
    const char *last = basename(bound->cgroup), *pods = strstr(bound->cgroup, "kubepods");
    uint64_t mib = (need + MIB - 1) / MIB;
    if (pods && (strstr(pods, "/pod") || strstr(pods, "-pod")))
        snprintf(advice.text, sizeof(advice.text), "raise the pod's resources.limits.memory to %" PRIu64 "Mi", mib);
    else if (pods)
        snprintf(advice.text, sizeof(advice.text), "give this node's pods more memory, or move some away");
    else if (is_unit(last))
        snprintf(advice.text, sizeof(advice.text), "run `systemctl set-property '%.200s' %s=%" PRIu64 "M`", last,
                 property, mib);
    else
        snprintf(advice.text, sizeof(advice.text), "raise it to %s in cgroup %.200s", BYTES(mib * MIB), bound->cgroup);
    return advice;
}

/* To 80% of the room, as Ceph does in a pod. */
static Advice to_lower_target(const MemoryFacts *memory, uint64_t room)
{
    Advice advice;
    uint64_t target = room / 5 * 4 / MIB * MIB;
    if (target < GIB) /* Ceph refuses an OSD target much below this */
        snprintf(advice.text, sizeof(advice.text), "lower %s", memory->target_option);
    else
        snprintf(advice.text, sizeof(advice.text), "run `ceph config set %.*s %s %" PRIu64 "`",
                 (int)strcspn(memory->name, "@"), memory->name, memory->target_option, target);
    return advice;
}

/* Enough for every rule, so that following the advice once clears the check. */
static Advice to_raise_limit(const MemoryFacts *memory)
{
    const Bound *limit = &memory->cgroup.limit;
    uint64_t needs[] = {minimums[memory->kind], with_headroom(memory->target), memory->request,
                        bound_is_near(limit) ? limit->bytes + limit->bytes / 4 : 0};
    uint64_t need = 0;
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        need = needs[i] > need ? needs[i] : need;
    return to_raise(limit, "MemoryMax", need);
}

/* A mon's default target is above Rook's minimum for it, and few mons ever reach it. */
static Level below_target_level(const MemoryFacts *memory)
{
    return memory->kind == KIND_MON ? LEVEL_WARNING : LEVEL_CRITICAL;
}

/* Ceph sizes its caches from the target and never looks at the cgroup. */
static Verdict judge_target(const MemoryFacts *memory)
{
    uint64_t limit = memory->cgroup.limit.bytes;
    if (limit_is_under(memory, memory->target))
        return verdict_at(below_target_level(memory), REASON_BELOW_TARGET, "limit %s is below %s %s: %s, or %s",
                          BYTES(limit), memory->target_option, BYTES(memory->target), to_raise_limit(memory).text,
                          to_lower_target(memory, limit).text);
    if (limit_is_under(memory, with_headroom(memory->target)))
        return verdict(REASON_TIGHT_FOR_TARGET, "limit %s leaves under 20%% above %s %s: %s, or %s", BYTES(limit),
                       memory->target_option, BYTES(memory->target), to_raise_limit(memory).text,
                       to_lower_target(memory, limit).text);
    if (memory->target > 0)
        return verdict(REASON_SUFFICIENT, "limit %s for %s %s", BYTES(limit), memory->target_option,
                       BYTES(memory->target));
    return verdict(REASON_SUFFICIENT, "limit %s", BYTES(limit));
}

static Verdict judge_limit(const MemoryFacts *memory)
{
    const Bound *limit = &memory->cgroup.limit;
    if (limit->bytes == 0)
        return verdict(REASON_UNLIMITED, "no memory limit");
    Verdict worst = judge_target(memory);
    if (limit_is_under(memory, minimums[memory->kind]))
        worst = verdict_worse(worst, verdict(REASON_BELOW_MINIMUM, "limit %s is below the %s minimum of %s: %s",
                                             BYTES(limit->bytes), kind_name(memory->kind),
                                             BYTES(minimums[memory->kind]), to_raise_limit(memory).text));
    if (limit_is_under(memory, memory->request))
        worst = verdict_worse(worst, verdict(REASON_BELOW_REQUEST,
                                             "limit %s is below the request of %s: %s, or lower the request",
                                             BYTES(limit->bytes), BYTES(memory->request), to_raise_limit(memory).text));
    if (bound_is_near(limit))
        worst = verdict_worse(worst, verdict(REASON_NEAR_LIMIT, "%s %s is over %d%% of the limit %s: %s",
                                             limit->inherited ? "an enclosing cgroup's working set" : "working set",
                                             BYTES(limit->working_set), NEAR_LIMIT_PERCENT, BYTES(limit->bytes),
                                             to_raise_limit(memory).text));
    return worst;
}

/* Page cache alone hits memory.high too, and is dropped at no cost to the daemon. */
static Verdict judge_high(const MemoryFacts *memory, Verdict worst)
{
    const Bound *high = &memory->cgroup.high;
    uint64_t need = with_headroom(memory->target > high->working_set ? memory->target : high->working_set);
    if (memory->throttled && bound_is_near(high))
        return verdict_worse(
            worst, verdict(REASON_THROTTLED, "throttled at memory.high %s with a working set of %s: %s",
                           BYTES(high->bytes), BYTES(high->working_set), to_raise(high, "MemoryHigh", need).text));
    if (high->bytes > 0 && high->bytes + memory->page_size <= memory->target && memory->kind != KIND_MON)
        return verdict_worse(worst,
                             verdict(REASON_THROTTLED,
                                     "memory.high %s is below %s %s, so it is throttled once its caches fill: %s",
                                     BYTES(high->bytes), memory->target_option, BYTES(memory->target),
                                     to_raise(high, "MemoryHigh", need).text));
    return worst;
}

static Verdict judge_node(const MemoryFacts *memory, Verdict worst)
{
    if (memory->target == 0 || memory->node_memory == 0)
        return worst;
    if (memory->target > memory->node_memory)
        return verdict_worse(worst, verdict_at(below_target_level(memory), REASON_BELOW_TARGET,
                                               "the node's memory %s is below %s %s: add memory, or %s",
                                               BYTES(memory->node_memory), memory->target_option, BYTES(memory->target),
                                               to_lower_target(memory, memory->node_memory / 2).text));
    if (memory->node_targets <= memory->node_memory)
        return worst;
    double share = (double)memory->target / (double)memory->node_targets;
    return verdict_worse(worst, verdict(REASON_NODE_OVERCOMMITTED,
                                        "the daemons' memory targets add up to %s on a node with %s: move daemons "
                                        "away or lower each target; for this one's %s, %s",
                                        BYTES(memory->node_targets), BYTES(memory->node_memory), BYTES(memory->target),
                                        to_lower_target(memory, (uint64_t)(share * (double)memory->node_memory)).text));
}

/* Whichever reason wins, the message tells of the kills and of what is wrong now, which is their likely cause. */
static Verdict judge_kills(const MemoryFacts *memory, Verdict now)
{
    const OomHistory *oom = &memory->oom;
    if (oom->kills == 0)
        return now;
    AUTO_BUFFER Buffer kills = {0};
    if (oom->kills == 1)
        buffer_printf(&kills, "OOM-killed at %s", TIMESTAMP(oom->last));
    else
        buffer_printf(&kills, "%" PRIu64 " OOM kills, the last at %s", oom->kills, TIMESTAMP(oom->last));
    if (now.level != LEVEL_OK)
        return verdict(now.level == LEVEL_CRITICAL ? now.reason : REASON_OOM_KILLED, "%s; %s", kills.data, now.message);

    if (oom->limit > 0)
        buffer_printf(&kills, " under a limit of %s", BYTES(oom->limit));
    if (memory->target > 0)
        buffer_printf(&kills, " with %s %s", memory->target_option, BYTES(memory->target));
    return verdict(REASON_OOM_KILLED, "%s: %s%s; `journalctl -k` has the kernel's report", kills.data,
                   oom->limit > 0 ? "raise the limit" : "free or add memory on the node",
                   memory->target > 0 ? ", or lower the target" : "");
}

Verdict memory_judge(const MemoryFacts *memory)
{
    if (!memory->running)
        return judge_kills(memory, verdict(REASON_UNLIMITED, "not running"));
    return judge_kills(memory, judge_node(memory, judge_high(memory, judge_limit(memory))));
}
