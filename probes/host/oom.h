/* Whether it was the kernel's OOM killer that ended a daemon. */
#pragma once

#include "probes/host/cgroup.h"
#include "probes/probe.h"

#define OOM_REMEMBERED HOUR

typedef struct OomKill {
    pid_t pid; /* as the host's pid namespace numbers it */
    char comm[16];
    char cgroup[512]; /* empty where the kernel's rate limit dropped that line */
} OomKill;

typedef struct OomLog {
    OomKill *items; /* oldest first */
    size_t count;
    OomKill chosen; /* from the summary that comes before a kill */
} OomLog;

/* Takes one record of /dev/kmsg. */
void oom_log_add(OomLog *log, const char *record);
void oom_log_clear(OomLog *log);

typedef struct Suspect {
    pid_t pid;        /* 0 if it cannot be compared with the log's */
    const char *comm; /* these two may be NULL */
    const char *cgroup;
} Suspect;

/* Whether the suspect is among the `recent` last kills. Counting, unlike the log's timestamps, does not drift. */
Truth oom_log_names(const OomLog *log, uint64_t recent, const Suspect *suspect);

typedef struct OomHistory {
    uint64_t kills; /* each within OOM_REMEMBERED of the next */
    Usec last;      /* wall clock */
    uint64_t limit; /* the one in force then, or 0 */
} OomHistory;

/* Looks into the end of any process since the last call, then watches the present one, whose cgroup and limit these
 * are; `cgroup` is NULL unless it was just seen running. Returns the kills that are still remembered. */
OomHistory oom_follow(const Subject *subject, const Cgroup *cgroup, uint64_t limit, Usec wall, Finding *finding);
