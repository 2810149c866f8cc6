/* The memory check: gathers a daemon's limits, use and OOM kills. */
#include "probes/host/memory.h"

#include <fcntl.h>
#include <string.h>

#include "common/file.h"
#include "probes/host/notes.h"

enum {
    WORKING_SET,
    LIMIT,
    LIMITED_WORKING_SET,
    HIGH,
    THROTTLES,
    TARGET,
    REQUEST,
    OOM_KILLS,
};

static const Metric metrics[] = {
    [WORKING_SET] = {"memory_working_set_bytes",
                     "The daemon's cgroup's memory less inactive page cache; with no limit, its RSS.", NULL},
    [LIMIT] = {"memory_limit_bytes", "The tightest memory limit of the daemon's cgroup and its ancestors.", NULL},
    [LIMITED_WORKING_SET] = {"memory_limited_working_set_bytes", "Working set of the cgroup that sets the limit.",
                             NULL},
    [HIGH] = {"memory_high_bytes", "The tightest memory.high of the daemon's cgroup and its ancestors.", NULL},
    [THROTTLES] = {"memory_high_events_total", "Times that memory.high was exceeded.", NULL},
    [TARGET] = {"memory_target_bytes", "The memory target that the daemon reports.", NULL},
    [REQUEST] = {"memory_request_bytes", "The memory request of a daemon that has a limit.", NULL},
    [OOM_KILLS] = {"memory_recent_oom_kills", "OOM kills of the daemon since it last went an hour without one.", NULL},
};

static uint64_t read_resident(pid_t pid, uint64_t page_size)
{
    AUTO_FREE char *pages = NULL;
    if (file_read_line(AT_FDCWD, PROC_PATH(pid, "statm"), &pages) < 0)
        return 0;
    return strtoull(strchrnul(pages, ' '), NULL, 10) * page_size;
}

/* Rook passes it through the downward API. A process's environment never changes, so it is read once. */
static int read_pod_request(const Process *process, cJSON *notes, uint64_t *ret)
{
    if (json_get_u64(notes, "requestPid") != (uint64_t)process->pid ||
        json_get_u64(notes, "requestStart") != process->start_ticks) {
        AUTO_STRINGS Strings environment = {0};
        int r = process_environment(process->pid, &environment);
        if (r < 0)
            return r;
        note_text(notes, "request", environment_get(&environment, "POD_MEMORY_REQUEST"));
        note_number(notes, "requestPid", (uint64_t)process->pid);
        note_number(notes, "requestStart", process->start_ticks);
    }
    *ret = json_get_u64(notes, "request");
    return 0;
}

/* At the first look any hit counts, since the judge also wants the working set to be near. */
static bool was_throttled(const Bound *high, cJSON *notes, Usec now)
{
    if (high->hits > 0 && high->hits != json_get_u64(notes, "highHits"))
        note_number(notes, "throttledUntil", now + THROTTLE_REMEMBERED);
    note_number(notes, "highHits", high->hits);
    return now < json_get_u64(notes, "throttledUntil");
}

static void measure_size(Finding *finding, size_t metric, uint64_t bytes)
{
    if (bytes > 0)
        measure(&finding->measurements, &metrics[metric], NULL, (double)bytes);
}

static void measure_running(const MemoryFacts *memory, pid_t pid, Finding *finding)
{
    const CgroupMemory *cgroup = &memory->cgroup;
    /* With nothing set, the cgroup may be a login session's or the root, and hold much more than the daemon. */
    measure_size(finding, WORKING_SET,
                 cgroup->working_set > 0 ? cgroup->working_set : read_resident(pid, memory->page_size));
    measure_size(finding, LIMIT, cgroup->limit.bytes);
    measure_size(finding, LIMITED_WORKING_SET, cgroup->limit.working_set);
    measure_size(finding, HIGH, cgroup->high.bytes);
    measure_size(finding, TARGET, memory->target);
    measure_size(finding, REQUEST, memory->request);
    if (cgroup->high.bytes > 0)
        measure(&finding->measurements, &metrics[THROTTLES], NULL, (double)cgroup->high.hits);
}

static void run(const Subject *subject, Finding *finding)
{
    const Target *target = &subject->target;
    const Process *process = &target->process;
    MemoryFacts memory = {
        .name = target->name,
        .kind = target->kind,
        .page_size = (uint64_t)sysconf(_SC_PAGESIZE),
        .target = target->report.memory_target,
        .target_option = target->report.memory_option,
        .node_targets = subject->node_memory_targets,
    };
    memory.node_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * memory.page_size;

    CLEANUP(cgroup_clear) Cgroup cgroup = {0};
    int cgroup_error = process->pid > 0 ? cgroup_locate(process->pid, &cgroup) : -ESRCH, request_error = 0;
    if (cgroup_error == 0)
        cgroup_error = cgroup_read_memory(&cgroup, &memory.cgroup);
    if (memory.cgroup.limit.bytes > 0 && kind_is_ceph(target->kind))
        request_error = read_pod_request(process, finding->notes, &memory.request);
    if (memory.request == 0)
        memory.request = memory.cgroup.reservation;
    memory.throttled = was_throttled(&memory.cgroup.high, finding->notes, clock_monotonic());
    /* What was read of a process on its way out means nothing. */
    memory.running = process_is_running(process);
    memory.oom = oom_follow(subject, memory.running ? &cgroup : NULL, memory.cgroup.limit.bytes, clock_wall(), finding);

    finding->absent = !memory.running && memory.oom.kills == 0;
    finding->verdict = memory_judge(&memory);
    measure(&finding->measurements, &metrics[OOM_KILLS], NULL, (double)memory.oom.kills);
    if (!memory.running)
        return;
    measure_running(&memory, process->pid, finding);
    if (cgroup_error < 0)
        finding->verdict = verdict_worse(
            finding->verdict,
            verdict_cannot(cgroup_error, "read the cgroup of process %d below " CGROUP_MOUNT, process->pid));
    else if (request_error < 0 && finding->verdict.level == LEVEL_OK)
        finding->verdict = verdict_cannot(request_error, "read the memory request of process %d", process->pid);
}

/* A daemon that has had a process may have been OOM-killed. */
static bool applies(const Target *target)
{
    return target->process.pid > 0 || target->place.at[PLACE_CGROUP];
}

const Check memory_check = {.applies = applies, .run = run, .metrics = metrics, .metric_count = COUNT_OF(metrics)};
