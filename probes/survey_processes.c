/* The process scan, and the rule for which processes are believed. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "probes/probe.h"

static const Recognizer *const recognizers[] = {&ceph_recognizer, &etcd_recognizer};

/* Anyone may start such a program, under any name and with any arguments, and no daemon is one. */
static bool is_set_uid(pid_t pid)
{
    struct statx program;
    return statx(AT_FDCWD, PROC_PATH(pid, "exe"), AT_STATX_DONT_SYNC, STATX_MODE, &program) == 0 &&
           program.stx_mode & S_ISUID;
}

bool process_is_trusted(const Process *process, const Settings *settings)
{
    uid_t uid = process->owner.uid;
    if (uid != 0 && uid != geteuid() && !settings_is_daemon_account(settings, uid))
        return false;
    if (is_set_uid(process->pid))
        return false;
    int shared = process_shares_namespace(process->pid, "user");
    if (shared >= 0)
        return shared;
    /* An agent that is not root may not look at the namespace, but may read its map. */
    AUTO_BUFFER Buffer own = {0}, other = {0};
    return file_read(AT_FDCWD, PROC_PATH(0, "uid_map"), 64 * KIB, &own) == 0 &&
           file_read(AT_FDCWD, PROC_PATH(process->pid, "uid_map"), 64 * KIB, &other) == 0 &&
           text_equal(own.data, other.data);
}

static bool pids_contain(const Pids *pids, pid_t pid)
{
    EACH (item, pids)
        if (*item == pid)
            return true;
    return false;
}

static void offer(Survey *survey, const Recognizer *recognizer, pid_t pid, const char *comm)
{
    Process process = {0};
    int r = process_read(pid, &process);
    if (r < 0) {
        survey_failed(survey, r, PROC_PATH(pid, "stat"));
        return;
    }
    bool unread = pids_contain(&survey->stuck_on, pid);
    bool trusted = !unread && process_is_trusted(&process, survey->settings);
    survey->reading = trusted ? pid : 0;
    /* A Ceph daemon's arguments name it. An etcd may have all its settings in a file. */
    if (unread && recognizer == &etcd_recognizer)
        sightings_add(&survey->found, ORIGIN_PROCESS, KIND_ETCD, comm);
    else
        recognizer->recognize(survey, &process, comm, trusted);
    survey->reading = 0;

    /* A recognizer may also drop what it added before, so go by what has no process yet. */
    EACH (sighting, &survey->found) {
        if (sighting->process.pid != 0 && sighting->process.pid != pid)
            continue;
        sighting->process = process;
        sighting->untrusted = !trusted;
        sighting->unread = unread;
        AUTO_FREE char *cgroup = NULL;
        process_cgroup(pid, &cgroup, NULL);
        place_set(&sighting->place, PLACE_CGROUP, cgroup);
    }
}

/* This runs for every process of the node, so it spends three system calls and no allocation. */
static int read_comm(int proc, pid_t pid, char *comm, size_t size)
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof(path), "%d/comm", pid);
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, comm, size);
    if (length <= 0)
        return length < 0 ? -errno : -ESRCH;
    comm[length - 1] = '\0';
    return 0;
}

void survey_processes(Survey *survey)
{
    CLEANUP(closedirp) DIR *proc = opendir("/proc");
    if (!proc) {
        error_set(&survey->problem, 0, "%s", verdict_cannot(errno, "list /proc").message);
        return;
    }
    bool saw_init = false;
    for (const struct dirent *entry; errno = 0, (entry = readdir(proc));) {
        uint64_t number = 0;
        if (text_to_u64(entry->d_name, &number) < 0)
            continue;
        pid_t pid = (pid_t)number;
        saw_init = saw_init || pid == 1;
        char comm[64];
        int r = read_comm(dirfd(proc), pid, comm, sizeof(comm));
        if (r < 0)
            survey_failed(survey, r, PROC_PATH(pid, "comm"));
        for (size_t i = 0; r == 0 && i < COUNT_OF(recognizers); i++)
            if (recognizers[i]->wants(comm))
                offer(survey, recognizers[i], pid, comm);
    }
    survey_failed(survey, errno, "/proc");
    socket_table_clear(&survey->listeners);
    mounts_clear(&survey->host_mounts);
    if (!saw_init)
        survey_failed(survey, EACCES, "other users' processes in /proc");
}
