/* Other processes, through /proc. Only process_read() and process_is_running() are fit for the event loop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/clock.h"
#include "common/text.h"
#include "probes/mounts.h"
#include "probes/settings.h"

typedef struct Process {
    pid_t pid; /* 0: none */
    pid_t parent;
    uint64_t start_ticks; /* since boot; with the pid it names one process for good */
    Owner owner;          /* effective */
} Process;

/* "/proc/PID/ENTRY"; a pid of 0 is the agent. The macro's result lives to the end of the enclosing block. */
#define PROC_PATH_SIZE 96
const char *format_proc_path(char *path, pid_t pid, const char *entry);
#define PROC_PATH(pid, entry) format_proc_path((char[PROC_PATH_SIZE]){0}, pid, entry)

/* -ESRCH if it is gone, a zombie, or on its way out. */
int process_read(pid_t pid, Process *ret);
bool process_is_running(const Process *process);
static inline bool process_same(const Process *a, const Process *b)
{
    return a->pid == b->pid && a->start_ticks == b->start_ticks;
}
Usec process_age(const Process *process);

int process_arguments(pid_t pid, Strings *arguments);
int process_environment(pid_t pid, Strings *environment); /* "NAME=value" each */
const char *environment_get(const Strings *environment, const char *name);

/* 1 if the process shares the agent's namespace of this type ("mnt", "user"), else 0; or an error. */
int process_shares_namespace(pid_t pid, const char *type);
/* The same for the network, which takes no privilege. True where it cannot tell. */
bool process_shares_network(pid_t pid);

/* The process's memory cgroup as /proc names it: the v1 controller's if there is one, else the unified one. */
int process_cgroup(pid_t pid, char **ret, bool *ret_unified);

/* Opens `path` as the process would: in its root, with its links, and from its working directory if relative. */
int process_open(pid_t pid, const char *path, int flags);
/* The agent's name for what the process calls `path`: the host's own canonical path where it has one, else one
 * below /proc/PID/root. The caller frees it. The last component is kept as it is unless it is a directory, so a
 * file may be missing, or a link that rotation will move. */
int process_host_path(pid_t pid, const char *path, char **ret);

/* The same two for many paths of one process: its root is opened once, and each mount table is read at most once. */
typedef struct ProcessView {
    pid_t pid;
    int root; /* or a negative errno, which every lookup then gives */
    Mounts mounts;
    Mounts *host_mounts; /* the caller's, and empty at first; the views of one scan share it */
} ProcessView;
ProcessView process_view(pid_t pid, Mounts *host_mounts);
void process_view_clear(ProcessView *view);
#define AUTO_VIEW CLEANUP(process_view_clear)
int process_view_open(const ProcessView *view, const char *path, int flags);
int process_view_host_path(ProcessView *view, const char *path, char **ret);

/* The signs that a silent process is at work. */
typedef struct Activity {
    bool readable;
    Usec cpu;
    bool disk_wait;     /* some thread is in uninterruptible sleep */
    bool runnable;      /* some thread runs, or waits for a CPU */
    bool client_wait;   /* another client holds its admin socket */
    uint64_t throttles; /* grows while its cgroup holds it back for memory */
} Activity;
Activity process_activity(const Process *process);
