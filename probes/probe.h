/* The three ways to learn something: a source finds targets, a probe asks a daemon, a check looks at the host. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "common/jobs.h"
#include "common/json.h"
#include "probes/settings.h"
#include "probes/target.h"

/* ---- Sources. They run off the loop, and never connect to a daemon. ---- */

/* Where two sightings of one target differ, the first here wins. */
typedef enum Origin {
    ORIGIN_PROCESS,
    ORIGIN_SOCKET,      /* one that a process holds */
    ORIGIN_DIRECTORY,   /* a data directory, with what its installer's files say */
    ORIGIN_DEAD_SOCKET, /* a leftover file */
    ORIGIN_CLAIM,       /* an enabled unit, a manifest or a pod says that it should run here; makes no target */
    ORIGIN_COUNT
} Origin;

/* One sign of a target. The collector decides which belong together: by process, socket, data directory, URL,
 * fsid and name. */
typedef struct Sighting {
    Origin origin;
    Kind kind;
    char name[NAME_SIZE];
    Place place;
    Process process;
    struct {
        dev_t device;
        ino_t inode;
    } socket;       /* of PLACE_SOCKET, where it exists: one socket can have several paths */
    bool untrusted; /* a process that fails the account rule: it makes no target, and its paths are never opened */
    bool unread;    /* a process on whose paths an earlier scan is stuck: the same, and an etcd's name may be wrong */
    bool passing;   /* a process that is not the daemon, such as `ceph-osd --mkfs`, though it may have the socket */
} Sighting;

typedef LIST(Sighting) Sightings;
/* The name is "KIND.ID". The address holds until the next one is added. */
Sighting *sightings_add(Sightings *sightings, Origin origin, Kind kind, const char *id);
Sighting *sightings_add_copy(Sightings *sightings, const Sighting *sighting);
void sightings_clear(Sightings *sightings);

/* The listening unix sockets of one network namespace. */
typedef struct SocketTable {
    ino_t file;           /* its net/unix in /proc */
    Strings links, paths; /* as /proc/PID/fd shows each, and as it was bound */
} SocketTable;
void socket_table_clear(SocketTable *listeners);

typedef LIST(pid_t) Pids;

typedef struct Survey {
    const Settings *settings;
    const Sightings *previous; /* this source's last findings, to spare it work */
    const Sightings *absent;   /* the targets that have no process, with their names and places */
    int inotify;
    Pids stuck_on;         /* processes to leave `unread` */
    _Atomic pid_t reading; /* the process whose paths the scan is opening, for the loop to see; or 0 */
    SocketTable listeners; /* a recognizer's cache, for the length of one process scan */
    Mounts host_mounts;    /* the same */
    Sightings found;
    Error problem; /* the first thing that could not be read, if any */
} Survey;

/* Records that the findings may be incomplete. A path that does not exist is no problem, and is passed over. */
void survey_failed(Survey *survey, int code, const char *path);
/* directory_list(), with any failure recorded. */
void survey_list(Survey *survey, const char *directory, size_t limit, Strings *names);
/* The same for file_read(). What is no regular file, such as a masked unit's link to /dev/null, is no problem. */
int survey_read(Survey *survey, const char *path, size_t limit, Buffer *content);
/* Has the socket source run again when an entry comes or goes here, or when the directory itself appears.
 * Call it before listing the directory. */
void survey_watch(Survey *survey, const char *directory);

/* Each honours `discover`. */
void survey_processes(Survey *survey);
void ceph_survey_sockets(Survey *survey);
void ceph_survey_directories(Survey *survey);   /* with claims */
void etcd_survey_installations(Survey *survey); /* the same */

/* The account rule. Any user can start a program called etcd, and be root in a user namespace of their own. */
bool process_is_trusted(const Process *process, const Settings *settings);

/* survey_processes() offers each process to these, with `discover` off too: a configured target still needs its
 * process. It then fills in `process`, `untrusted`, `unread` and PLACE_CGROUP of what they added. */
typedef struct Recognizer {
    bool (*wants)(const char *comm);
    /* Of a process that is not `trusted`, only the arguments and the environment may be read. */
    void (*recognize)(Survey *survey, const Process *process, const char *comm, bool trusted);
} Recognizer;
extern const Recognizer ceph_recognizer, etcd_recognizer;

/* ---- Probes. They run on the loop and never block. ---- */

typedef enum Contact {
    CONTACT_ANSWERED, /* the verdict is the daemon's state, or BadReply */
    CONTACT_REFUSED,  /* nothing listens there, or no socket is known */
    CONTACT_BLIND,    /* we were kept from asking; the verdict is an unknown one that says why */
} Contact;

/* How a cycle ended. Silence is not reported: the collector times it from the first poll() that has no outcome,
 * and itself concludes Unresponsive, Hung, Down, Dormant, SocketMissing, and Starting for a process that does not
 * listen yet. */
typedef struct Outcome {
    Contact contact;
    Verdict verdict;
    bool established; /* the reply is one that only a real, initialised daemon gives */
} Outcome;

/* The collector's side of a probe. It outlives the probe. Its callbacks only take note: they never call back into
 * the probe or free it, so they may be called at any point, inside poll() too. */
typedef struct ProbeHost ProbeHost;
struct ProbeHost {
    sd_event *loop;
    Jobs *jobs;
    Settings *settings; /* a reload replaces it between calls */
    Target *target;     /* the probe writes `report`, and only reads the rest */
    bool once;          /* there will be one cycle: it learns all that it can, membership and memory target included */
    bool settled;       /* ready, or the verdict has stood for a minute: see probe_may_disturb() */
    /* The process behind the socket, as soon as a connection is made. 0 if it is outside our pid namespace. */
    void (*connected)(ProbeHost *host, pid_t peer);
    void (*concluded)(ProbeHost *host, const Outcome *outcome);
    /* The report or the counters changed outside a cycle's conclusion, or the probe stopped being busy. */
    void (*reported)(ProbeHost *host);
    bool counters_changed; /* the probe sets it and the collector clears it */
};

/* For whatever makes a daemon log: true at most once in 10 s, or at each interval while the target has not settled.
 * `*last` starts at 0 and is this function's to keep. */
bool probe_may_disturb(const ProbeHost *host, Usec *last, Usec now);

typedef struct Probe {
    /* A probe serves one process at one address: the collector makes a new one when the process exits or is
     * replaced, or when PLACE_SOCKET or PLACE_URL changes. Other fields of the place can change at any time, and
     * the process can become known after the start. The report carries over, and may come from the state file. */
    void *(*create)(ProbeHost *host);
    /* Called every interval. Starts a cycle unless one is in flight. Each call must lead to concluded(), if need be
     * with the last outcome again, unless the daemon is silent. */
    void (*poll)(void *probe);
    /* Optional: still at work on the report, so that a single pass should wait. */
    bool (*busy)(const void *probe);
    /* Optional: some verdict of the target changed. */
    void (*verdicts_changed)(void *probe);
    void (*destroy)(void *probe);
    const Metric *metrics;
    size_t metric_count;
} Probe;
extern const Probe ceph_probe, etcd_probe;

/* The body of /metrics/ceph, from what these instances of ceph_probe last collected. */
void ceph_write_counters(void *const *probes, size_t count, Buffer *page);

/* ---- Checks. They run off the loop, one at a time for each target and check, on a copy of the target. ---- */

typedef struct Subject {
    Target target;
    const Settings *settings;
    bool once;                    /* `storvigil check`: change nothing, and give the final verdict in one run */
    bool first;                   /* the first run for this target since the agent started or was reloaded */
    Process exited;               /* the process that ended since the last run, if one did */
    uint64_t node_memory_targets; /* the sum over this node's running daemons */
    struct {
        char name[NAME_SIZE];
        char version[VERSION_SIZE];
    } other_version; /* a running local daemon of the same cluster whose version differs, if there is one */
    /* Set during a run when maintenance begins, the configuration changes or the target goes: stop changing things.
     * It may be NULL. */
    const atomic_bool *outdated;
} Subject;

typedef struct Finding {
    Verdict verdict;
    Measurements measurements;
    bool absent; /* the check turned out not to apply */
    bool again;  /* an interim verdict: run again at once */
    /* The check's own notes on this target, an object that comes back at its next run. `saved` also outlives the
     * agent, and costs a write of the state file whenever it changes. */
    cJSON *notes, *saved;
} Finding;

/* Runs when the target's daemon verdict is first known; when its process, place, version, memory target or
 * maintenance changes; and every host_interval. */
typedef struct Check {
    /* On the loop, so from memory only. */
    bool (*applies)(const Target *target);
    void (*run)(const Subject *subject, Finding *finding);
    bool walks; /* a run may take as long as walk_interval before it counts as stuck */
    const Metric *metrics;
    size_t metric_count;
} Check;

#define X(id, name) extern const Check name##_check;
HOST_CHECKS(X)
#undef X

/* NULL for CHECK_DAEMON. */
const Check *check_by_id(CheckId id);
/* NULL for a directory. */
const Probe *probe_for_kind(Kind kind);
/* Every metric of every probe and check, then NULL. */
const Metric *metric_at(size_t index);
