#include "probes/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "common/file.h"
#include "probes/mounts.h"

#define PF_EXITING 0x4
#define WORDS_LIMIT (4 * MIB)

const char *format_proc_path(char *path, pid_t pid, const char *entry)
{
    if (pid == 0)
        snprintf(path, PROC_PATH_SIZE, "/proc/self/%s", entry);
    else
        snprintf(path, PROC_PATH_SIZE, "/proc/%d/%s", pid, entry);
    return path;
}

static int read_entry(pid_t pid, const char *entry, size_t limit, Buffer *content)
{
    int r = file_read(AT_FDCWD, PROC_PATH(pid, entry), limit, content);
    return r == -ENOENT ? -ESRCH : r;
}

/* Numbered as in proc(5). The name, field 2, may hold anything, so counting starts after it. */
static uint64_t stat_field(const char *after_name, unsigned number)
{
    const char *at = after_name;
    for (unsigned i = 2; at && i < number; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

static int read_identity(pid_t pid, Process *process)
{
    AUTO_BUFFER Buffer stat = {0};
    int r = pid > 0 ? read_entry(pid, "stat", 4 * KIB, &stat) : -ESRCH;
    if (r < 0)
        return r;
    const char *rest = strrchr(buffer_text(&stat), ')');
    if (!rest || stat_field(rest, 9) & PF_EXITING || stat_field(rest, 31) & (1U << (SIGKILL - 1)))
        return -ESRCH;
    *process = (Process){.pid = pid, .parent = (pid_t)stat_field(rest, 4), .start_ticks = stat_field(rest, 22)};
    return 0;
}

static int effective_id(const char *status, const char *key, uint32_t *ret)
{
    const char *real = text_field(status, key), *effective = real ? strchr(real, '\t') : NULL;
    if (!effective)
        return -EBADMSG;
    *ret = (uint32_t)strtoul(effective, NULL, 10);
    return 0;
}

int process_read(pid_t pid, Process *ret)
{
    Process process = {0};
    AUTO_BUFFER Buffer status = {0};
    int r = read_identity(pid, &process);
    if (r == 0)
        r = read_entry(pid, "status", MIB, &status);
    if (r == 0)
        r = effective_id(status.data, "Uid:", &process.owner.uid);
    if (r == 0)
        r = effective_id(status.data, "Gid:", &process.owner.gid);
    if (r == 0)
        *ret = process;
    return r;
}

bool process_is_running(const Process *process)
{
    Process now = {0};
    int r = read_identity(process->pid, &now);
    return r < 0 ? r != -ESRCH : process_same(process, &now); /* a failure to look is no sign of death */
}

Usec process_age(const Process *process)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return elapsed(usec_of(now), process->start_ticks * (SECOND / (Usec)sysconf(_SC_CLK_TCK)));
}

static int read_words(pid_t pid, const char *entry, Strings *words)
{
    AUTO_BUFFER Buffer content = {0};
    int r = read_entry(pid, entry, WORDS_LIMIT, &content);
    for (size_t at = 0; r == 0 && at < content.length; at += strlen(content.data + at) + 1)
        strings_add(words, content.data + at);
    return r;
}

int process_arguments(pid_t pid, Strings *arguments)
{
    return read_words(pid, "cmdline", arguments);
}

int process_environment(pid_t pid, Strings *environment)
{
    return read_words(pid, "environ", environment);
}

const char *environment_get(const Strings *environment, const char *name)
{
    EACH (variable, environment) {
        const char *rest = text_after(*variable, name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

int process_shares_namespace(pid_t pid, const char *type)
{
    AUTO_FREE char *entry = xasprintf("ns/%s", type);
    struct stat own, other;
    if (stat(PROC_PATH(0, entry), &own) < 0)
        return errno == ENOENT ? 1 : -errno; /* a kernel without this type has one for all */
    if (stat(PROC_PATH(pid, entry), &other) < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    return file_same(&own, &other);
}

bool process_shares_network(pid_t pid)
{
    /* Each namespace has its own inodes below /proc/PID/net. */
    struct stat own, other;
    return stat(PROC_PATH(0, "net/dev"), &own) < 0 || stat(PROC_PATH(pid, "net/dev"), &other) < 0 ||
           own.st_ino == other.st_ino;
}

int process_cgroup(pid_t pid, char **ret, bool *ret_unified)
{
    AUTO_BUFFER Buffer content = {0};
    int r = read_entry(pid, "cgroup", 256 * KIB, &content);
    if (r < 0)
        return r;
    const char *found = NULL;
    bool unified = true;
    for (char *rest = content.data; rest && unified;) {
        char *path = strsep(&rest, "\n");
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (path && (!*controllers || mount_has_option(controllers, "memory"))) {
            found = path;
            unified = !*controllers;
        }
    }
    if (!found)
        return -ENODATA;
    *ret = xstrdup(found);
    if (ret_unified)
        *ret_unified = unified;
    return 0;
}
