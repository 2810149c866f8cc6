/* A daemon's cgroup is often gone by the time its exit is known, so the evidence is laid down while it runs: the node's
 * count of OOM kills, and those of its cgroup and the ancestors. If the node's count has grown when the daemon ends,
 * the kernel log says who was killed. The cgroups' counts decide only where the log cannot. */
#include "probes/host/oom.h"

#include <fcntl.h>

#include "common/file.h"
#include "probes/host/notes.h"

#define HOST_PID_NAMESPACE_INODE 0xEFFFFFFCU
#define KMSG_RECORD_SIZE 8192
#define KMSG_RECORD_LIMIT 1000000

/* A count that cannot be read stays as it was: after a 0, old kills would seem new. */
static uint64_t node_kills(uint64_t kills)
{
    AUTO_BUFFER Buffer text = {0};
    if (file_read(AT_FDCWD, "/proc/vmstat", MIB, &text) == 0)
        text_field_u64(buffer_text(&text), "oom_kill", &kills);
    return kills;
}

static bool pids_are_the_hosts(void)
{
    struct stat space;
    return stat(PROC_PATH(0, "ns/pid"), &space) < 0 || space.st_ino == HOST_PID_NAMESPACE_INODE;
}

static Truth ask_log(const Suspect *suspect, uint64_t kills_before)
{
    CLEANUP(oom_log_clear) OomLog log = {0};
    AUTO_CLOSE int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char record[KMSG_RECORD_SIZE + 1];
    for (unsigned i = 0; fd >= 0; i++) {
        if (i > KMSG_RECORD_LIMIT)
            return TRUTH_UNKNOWN; /* the newest kills are among those not read */
        ssize_t length = read(fd, record, KMSG_RECORD_SIZE);
        if (length < 0 && errno == EPIPE)
            continue; /* the ring overtook us */
        if (length <= 0)
            break;
        record[length] = '\0';
        oom_log_add(&log, record);
    }
    /* Counted after reading, so that a later kill cannot push ours out of the window. */
    return oom_log_names(&log, node_kills(kills_before) - kills_before, suspect);
}

/* The inode tells a cgroup from one that a restart made under the same name. */
static int read_counter(const char *directory, bool unified, uint64_t *ret_inode, uint64_t *ret_kills)
{
    struct stat status;
    if (stat(directory, &status) < 0)
        return -errno;
    *ret_inode = (uint32_t)status.st_ino;
    return cgroup_read_oom_kills(directory, unified, ret_kills);
}

/* Innermost first. On v1 a kill is counted in the victim's cgroup alone. */
static cJSON *note_counters(const Cgroup *cgroup)
{
    cJSON *counters = cJSON_CreateArray();
    AUTO_FREE char *directory = xstrdup(cgroup->directory);
    for (bool more = directory; more; more = cgroup->unified && cgroup_ascend(cgroup, directory)) {
        uint64_t inode = 0, kills = 0;
        if (read_counter(directory, cgroup->unified, &inode, &kills) < 0)
            continue;
        cJSON *counter = json_append_object(counters);
        note_text(counter, "directory", directory);
        json_add_bool(counter, "unified", cgroup->unified);
        note_number(counter, "inode", inode);
        note_number(counter, "kills", kills);
    }
    return counters;
}

static bool nearest_counter_grew(const cJSON *counters)
{
    const cJSON *counter = NULL;
    cJSON_ArrayForEach (counter, counters) {
        uint64_t inode = 0, kills = 0;
        if (read_counter(json_get_text(counter, "directory"), json_get_bool(counter, "unified"), &inode, &kills) == 0 &&
            inode == json_get_u64(counter, "inode"))
            return kills > json_get_u64(counter, "kills");
    }
    return false;
}

static bool is_alone(const Cgroup *cgroup, pid_t pid)
{
    AUTO_FREE char *path = cgroup->directory ? xasprintf("%s/cgroup.procs", cgroup->directory) : NULL;
    uint64_t only = 0;
    return path && file_read_u64(AT_FDCWD, path, &only) == 0 && only == (uint64_t)pid;
}

static Process watched_process(const cJSON *watch)
{
    return (Process){.pid = (pid_t)json_get_u64(watch, "pid"), .start_ticks = json_get_u64(watch, "start")};
}

static cJSON *watch_process(const Process *process, const Cgroup *cgroup)
{
    AUTO_FREE char *comm = NULL, *path = NULL;
    file_read_line(AT_FDCWD, PROC_PATH(process->pid, "comm"), &comm);
    process_cgroup(process->pid, &path, NULL);
    cJSON *watch = cJSON_CreateObject();
    note_number(watch, "pid", (uint64_t)process->pid);
    note_number(watch, "start", process->start_ticks);
    note_text(watch, "comm", comm);
    note_text(watch, "cgroup", path);
    note_text(watch, "directory", cgroup->directory);
    json_add_bool(watch, "alone", is_alone(cgroup, process->pid));
    note(watch, "counters", note_counters(cgroup));
    return watch;
}

static bool was_killed(const Subject *subject, const cJSON *watch, uint64_t kills_before)
{
    Process watched = watched_process(watch);
    Suspect suspect = {.comm = json_get_text(watch, "comm"), .cgroup = json_get_text(watch, "cgroup")};
    bool by_pid = pids_are_the_hosts();

    if (watched.pid > 0 && !json_get_bool(watch, "ended")) {
        if (process_is_running(&watched))
            return false;
        suspect.pid = by_pid ? watched.pid : 0;
        Truth named = ask_log(&suspect, kills_before);
        return named == TRUTH_UNKNOWN ? nearest_counter_grew(json_get(watch, "counters")) : named == TRUTH_TRUE;
    }
    if (subject->exited.pid > 0 && !process_same(&subject->exited, &watched)) {
        /* It came and went between two runs. */
        suspect.pid = by_pid ? subject->exited.pid : 0;
        suspect.cgroup = subject->target.place.at[PLACE_CGROUP];
        return ask_log(&suspect, kills_before) == TRUTH_TRUE;
    }
    /* Under a very small limit each restart dies before any scan finds it, in the cgroup that was the daemon's own. */
    return json_get_bool(watch, "alone") && ask_log(&suspect, kills_before) == TRUTH_TRUE;
}

static OomHistory recall(cJSON *saved, Usec wall)
{
    const cJSON *oom = json_get(saved, "oom");
    OomHistory history = {json_get_u64(oom, "kills"), json_get_time(oom, "last"), json_get_u64(oom, "limit")};
    /* Either way round, since the clock may have been set back. */
    if (elapsed(wall, history.last) < OOM_REMEMBERED && elapsed(history.last, wall) < OOM_REMEMBERED)
        return history;
    note(saved, "oom", NULL);
    return (OomHistory){0};
}

static void remember(cJSON *saved, const OomHistory *history)
{
    cJSON *oom = note(saved, "oom", cJSON_CreateObject());
    note_number(oom, "kills", history->kills);
    json_add_time(oom, "last", history->last);
    note_number(oom, "limit", history->limit);
}

OomHistory oom_follow(const Subject *subject, const Cgroup *cgroup, uint64_t limit, Usec wall, Finding *finding)
{
    OomHistory history = recall(finding->saved, wall);
    if (subject->once)
        return history;

    /* The kernel counts a kill before it sends the signal, so an end that is seen first is in the next reading. */
    cJSON *notes = finding->notes, *watch = cJSON_GetObjectItemCaseSensitive(notes, "watch");
    const Process *process = &subject->target.process, watched = watched_process(watch);
    bool ended = !(cgroup && process_same(process, &watched)) && !process_is_running(&watched);
    uint64_t kills_before = json_get_u64(notes, "nodeKills"), kills = node_kills(kills_before);
    bool grew = json_get(notes, "nodeKills") && kills > kills_before;
    if (grew && was_killed(subject, watch, kills_before)) {
        history = (OomHistory){history.kills + 1, wall, json_get_u64(notes, "limit")};
        remember(finding->saved, &history);
        ended = true;
    }
    note_number(notes, "nodeKills", kills);
    if (watch && ended)
        note(watch, "ended", cJSON_CreateTrue());

    if (!cgroup)
        return history;
    note_number(notes, "limit", limit);
    if (grew || !process_same(process, &watched) || !text_equal(cgroup->directory, json_get_text(watch, "directory"))) {
        AUTO_JSON cJSON *fresh = watch_process(process, cgroup);
        if (process_is_running(process))
            note(notes, "watch", TAKE(fresh));
    }
    return history;
}
