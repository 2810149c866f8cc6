/* Whether a silent process is at work. Whatever cannot be told leaves it unreadable, which counts as busy. */
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "common/file.h"
#include "probes/host/cgroup.h"
#include "probes/process.h"

#define THREAD_LIMIT 65536

static int read_cpu(pid_t pid, Usec *ret)
{
    clockid_t clock = 0;
    struct timespec used = {0};
    int r = clock_getcpuclockid(pid, &clock);
    if (r != 0)
        return -r;
    if (clock_gettime(clock, &used) < 0)
        return -errno;
    *ret = usec_of(used);
    return 0;
}

/* Ceph serves its admin socket from one thread, which waits for good on a client that neither asks nor reads. In a
 * deadlock that thread waits on a lock instead. */
static bool waits_for_client(int tasks, const char *thread, const char *stat)
{
    AUTO_FREE char *path = strstr(stat, "(admin_socket) S") ? xasprintf("%s/wchan", thread) : NULL, *function = NULL;
    return path && file_read_line(tasks, path, &function) == 0 &&
           (text_after(function, "unix_stream_") || text_after(function, "sock_alloc_send"));
}

static int read_thread_states(pid_t pid, Activity *activity)
{
    AUTO_STRINGS Strings threads = {0};
    AUTO_CLOSE int tasks = open(PROC_PATH(pid, "task"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = tasks < 0 ? -errno : directory_list(tasks, ".", THREAD_LIMIT, &threads);
    for (size_t i = 0; r == 0 && i < threads.count && !activity->disk_wait; i++) {
        AUTO_FREE char *path = xasprintf("%s/stat", threads.items[i]);
        AUTO_BUFFER Buffer stat = {0};
        r = file_read(tasks, path, FILE_LINE_LIMIT, &stat);
        if (r == -ENOENT || r == -ESRCH)
            r = 0; /* threads come and go */
        const char *after_name = strrchr(buffer_text(&stat), ')');
        activity->disk_wait = after_name && text_after(after_name, ") D");
        activity->runnable |= after_name && text_after(after_name, ") R");
        activity->client_wait |= waits_for_client(tasks, threads.items[i], buffer_text(&stat));
    }
    return r;
}

/* A hybrid host has both freezers, so each line of /proc/PID/cgroup is a candidate. */
static bool may_be_frozen(pid_t pid)
{
    static const struct {
        const char *hierarchy, *mount, *file, *sign;
    } freezers[] = {
        {"::", CGROUP_MOUNT, "cgroup.events", "frozen 1"},
        {"::", CGROUP_MOUNT "/unified", "cgroup.events", "frozen 1"},
        {":freezer:", CGROUP_MOUNT "/freezer", "freezer.state", "FR"}, /* FREEZING or FROZEN */
    };
    AUTO_BUFFER Buffer cgroups = {0};
    if (file_read(AT_FDCWD, PROC_PATH(pid, "cgroup"), 256 * KIB, &cgroups) == -EFBIG)
        return true;
    for (char *rest = cgroups.data; rest;) {
        const char *line = strchrnul(strsep(&rest, "\n"), ':');
        for (size_t i = 0; i < COUNT_OF(freezers); i++) {
            const char *cgroup = text_after(line, freezers[i].hierarchy);
            AUTO_FREE char *path = cgroup ? xasprintf("%s%s/%s", freezers[i].mount, cgroup, freezers[i].file) : NULL;
            AUTO_BUFFER Buffer state = {0};
            if (path && (file_read(AT_FDCWD, path, CGROUP_FILE_LIMIT, &state) == -EFBIG ||
                         strstr(buffer_text(&state), freezers[i].sign)))
                return true;
        }
    }
    return false;
}

/* A process that its cgroup holds back also burns CPU in reclaim or sleeps uninterruptibly, so an agent that cannot
 * see cgroups can still tell a hang. */
static uint64_t read_throttles(pid_t pid)
{
    CLEANUP(cgroup_clear) Cgroup cgroup = {0};
    CgroupMemory memory;
    return cgroup_locate(pid, &cgroup) == 0 && cgroup_read_memory(&cgroup, &memory) == 0 ? cgroup_throttles(&memory)
                                                                                         : 0;
}

Activity process_activity(const Process *process)
{
    Activity activity = {0};
    if (process->pid <= 0 || read_cpu(process->pid, &activity.cpu) < 0 ||
        read_thread_states(process->pid, &activity) < 0 || may_be_frozen(process->pid))
        return (Activity){0};
    activity.throttles = read_throttles(process->pid);
    activity.readable = process_is_running(process); /* last, in case the pid went to another meanwhile */
    return activity;
}
