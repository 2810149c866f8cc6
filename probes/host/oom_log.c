/* The kernel log's account of OOM kills. */
#include <string.h>

#include "common/log.h"
#include "probes/host/oom.h"

static void copy_between(char *to, size_t size, const char *start, const char *end)
{
    AUTO_FREE char *part = xstrndup(start, (size_t)(end - start));
    text_copy(to, size, part);
}

/* "oom-kill:constraint=CONSTRAINT_MEMCG,…,task_memcg=/a/b,task=ceph-osd,pid=8812,uid=167" */
static void parse_summary(const char *message, OomKill *chosen)
{
    const char *cgroup = strstr(message, ",task_memcg=");
    const char *task = cgroup ? strstr(cgroup, ",task=") : NULL, *pid = task ? strstr(task, ",pid=") : NULL;
    *chosen = (OomKill){0};
    if (!pid)
        return;
    chosen->pid = (pid_t)strtol(strchr(pid, '=') + 1, NULL, 10);
    copy_between(chosen->cgroup, sizeof(chosen->cgroup), strchr(cgroup, '=') + 1, task);
}

/* "Memory cgroup out of memory: Killed process 8812 (ceph-osd) total-vm:…", with other words before the colon for
 * a node that ran out. */
static void parse_kill(const char *message, OomLog *log)
{
    const char *killed = text_after(strchrnul(message, ':'), ": Killed process ");
    const char *end = killed ? strstr(killed, ") total-vm:") : NULL, *name = end ? strchr(killed, '(') : NULL;
    if (!name || name > end)
        return;
    OomKill *kill = LIST_ADD(log);
    kill->pid = (pid_t)strtol(killed, NULL, 10);
    copy_between(kill->comm, sizeof(kill->comm), name + 1, end);
    if (kill->pid == log->chosen.pid)
        TEXT_COPY(kill->cgroup, log->chosen.cgroup);
}

void oom_log_add(OomLog *log, const char *record)
{
    const char *message = text_after(strchrnul(record, ';'), ";");
    if (!message || LOG_FAC(strtoul(record, NULL, 10)) != 0)
        return; /* what programs write here never has the kernel's facility */
    if (text_after(message, "oom-kill:"))
        parse_summary(message, &log->chosen);
    else
        parse_kill(message, log);
}

void oom_log_clear(OomLog *log)
{
    free(log->items);
    *log = (OomLog){0};
}

/* The log writes a backslash as \x5c, and systemd's names are full of them. */
static bool same_cgroup(const char *logged, const char *cgroup)
{
    for (; *cgroup && *logged == *cgroup; cgroup++)
        logged += text_after(logged, "\\x5c") ? 4 : 1;
    return !*cgroup && !*logged;
}

Truth oom_log_names(const OomLog *log, uint64_t recent, const Suspect *suspect)
{
    Truth named = log->count >= recent ? TRUTH_FALSE : TRUTH_UNKNOWN;
    for (size_t i = log->count > recent ? log->count - recent : 0; i < log->count; i++) {
        const OomKill *kill = &log->items[i];
        if (suspect->pid > 0) {
            if (kill->pid == suspect->pid)
                return TRUTH_TRUE;
        } else if (!suspect->comm || text_equal(kill->comm, suspect->comm)) {
            if (suspect->cgroup && same_cgroup(kill->cgroup, suspect->cgroup))
                return TRUTH_TRUE;
            named = TRUTH_UNKNOWN;
        }
    }
    return named;
}
