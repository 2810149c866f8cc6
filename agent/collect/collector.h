/* The collector's parts and what they share. All of it belongs to the loop's thread.
 *
 * Handlers only record facts and call watch_touch() or collector_touch(). When the loop has nothing else to do, one
 * pass then draws the conclusions, so no handler runs inside another. */
#pragma once

#include "agent/collect/collect.h"
#include "agent/collect/judge.h"
#include "agent/model/control.h"
#include "agent/model/events.h"

typedef struct Collector Collector;

/* A result's history, which Pending does not interrupt. */
typedef struct Standing {
    bool known;
    Level level;
    Reason reason;
    Usec since; /* wall clock */
    Usec reason_for, critical_for;
} Standing;

typedef struct CheckRun {
    Job *job;
    struct CheckJob *work; /* the job's data */
    bool due;
    bool ran; /* since the agent started or was reloaded */
    Usec started_at;
    Process exited;
    cJSON *notes, *saved;
} CheckRun;

/* What belongs to one process, and starts afresh with the next. */
typedef struct Contacts {
    bool heard;
    Outcome outcome;
    unsigned refusals;
    bool answered;
    Usec answered_at; /* the first time */
    bool waiting;
    Usec waiting_since;
    Effort effort;
} Contacts;

/* A target, and the collector's work on it. */
typedef struct Watch {
    Target target; /* first, for watch_of() */
    Collector *collector;
    bool touched;
    bool dropped;

    Place learned;                           /* by discovery; the target's place is the configuration laid over this */
    const Sighting *sightings[ORIGIN_COUNT]; /* only during reconcile() */
    Process located;                         /* the process that `learned` came from */
    char *former_name;                       /* until its maintenance has moved to the new one */
    bool configured, expected, claimed;
    bool surveyed; /* every source has looked for it, or was waited for long enough */
    bool seen_running;
    bool remembered;     /* it has answered, so it stays a target with no sign of it left */
    bool shadowed;       /* another target's process has its port */
    bool peer_invisible; /* its socket's process is outside our pid namespace */
    Usec absent_for;

    ProbeHost host;
    void *probe;
    bool probe_outdated;
    bool poll_due;
    Contacts contacts;
    sd_event_source *exit_source;
    bool exit_suspected;
    Process vetted; /* the process, with the account that passed the account rule */
    bool vetting_tried;
    Job *vetting_job;
    Job *activity_job;
    pid_t last_pid;
    pid_t unread_pid;            /* a process that may be this daemon, and whose paths the scan cannot open */
    uint64_t proven_start_ticks; /* of the last process that answered */
    Usec gone_at;                /* only a later scan proves that there is no process */
    Usec judged_at;

    CheckRun runs[CHECK_COUNT];
    Standing standings[CHECK_COUNT];
    struct {
        char *facts, *members;
        Conditions conditions;
        Strings endpoints;
    } announced;
} Watch;

typedef LIST(Watch *) Watches;

typedef enum SourceId {
    SOURCE_PROCESSES,
    SOURCE_SOCKETS,
    SOURCE_CEPH_DIRECTORIES,
    SOURCE_ETCD_INSTALLATIONS,
    SOURCE_COUNT
} SourceId;

typedef struct Findings {
    bool known;
    Usec begun_at;
    Sightings sightings;
    Error problem;
} Findings;

typedef struct Source {
    Job *job;
    struct SurveyJob *work; /* the job's data */
    Usec started_at;
    bool again;
    Findings findings;
} Source;

/* What differs between the agent and a single pass. */
typedef struct Driver {
    void (*settled)(Collector *collector);    /* after each pass */
    void (*heartbeat)(Collector *collector);  /* every second; optional */
    void (*reconciled)(Collector *collector); /* after the set of targets is made anew; optional */
} Driver;

typedef enum Phase {
    PHASE_LOADING, /* until the state is read, or was waited for long enough */
    PHASE_WATCHING,
    PHASE_ENDED,
} Phase;

struct Collector {
    sd_event *loop;
    Jobs *jobs;
    const Config *config;
    const Driver *driver;
    bool once;
    Depth depth;
    const char *only; /* the one target that a single pass asks, or NULL */
    Phase phase;
    Error failure; /* why the loop ended early */

    Snapshot snapshot; /* its targets are those of `watches` */
    Watches watches, touched;
    Strings gone; /* the names of retired and forgotten targets, and such etcds' data directories; oldest first */

    sd_event_source *settle, *tick, *deadline;
    bool node_touched;
    Usec daemons_judged_at;
    Usec born_at, read_at, paused;                        /* monotonic; see collector_now() */
    Usec ticked_at, next_poll, next_heartbeat, next_host; /* as all other times here, on collector_now() */

    struct {
        Source sources[SOURCE_COUNT];
        int inotify;
        sd_event_source *inotify_source, *inotify_timer, *reconcile_timer;
        bool complete;      /* every source has been taken in, or waited for long enough */
        bool current;       /* the same, since the last reload */
        bool failing;       /* some source has failed or is stuck */
        bool crowded;       /* the last reconcile() had to leave a target out */
        Usec scanned_at;    /* when the last process scan that was taken in began, or 0 */
        Error scan_problem; /* of that scan */
        Pids stuck_on;      /* running processes on which a scan is stuck, and which later ones leave unread */
        size_t stuck_scans;
    } discovery;

    struct {
        Control requests;
        Job *job;
        bool again, known;
        int failure; /* of the last reading */
        Usec moves_not_before;
    } control;

    struct {
        Job *job;
        sd_event_source *timer;
        int lock;
        bool loaded, dirty, must_set_aside;
        Usec not_before; /* monotonic */
        Usec started_at;
        char boot_id[40];
    } state;

    cJSON *events;
    uint64_t next_sequence;
    bool events_changed, counters_changed;
    Conditions announced;
};

static inline Watch *watch_of(const Target *target)
{
    return (Watch *)target;
}

/* collector.c: the loop. */
int collector_init(Collector *collector, Error *error); /* set config, driver and the single pass's fields first */
int collector_run(Collector *collector, Error *error);
void collector_clear(Collector *collector);
/* Begins to watch, unless it has. */
void collector_begin(Collector *collector);
/* Takes in a new `config`. */
void collector_reconfigure(Collector *collector, const Config *config);
/* Monotonic time less the spans in which the agent itself was stopped or starved. */
Usec collector_now(Collector *collector);
/* How old news from a daemon or the process list may be. */
Usec collector_patience(const Collector *collector);
/* Whether a single pass still waits for what only adds to its verdicts. */
bool collector_is_patient(const Collector *collector);
void collector_touch(Collector *collector);
/* Something that pollers wait for, and the state file holds, has changed. */
void collector_changed(Collector *collector);

/* roster.c: the set of targets. */
Watch *roster_find(const Collector *collector, const char *name);
/* The targets that a sighting of this name could be. It holds until the set changes. */
Targets roster_kin(const Collector *collector, Kind kind, const char *name);
Watch *roster_add(Collector *collector, Kind kind, const char *name); /* NULL past TARGET_LIMIT */
void roster_rename(Watch *watch, const char *name);
/* The watch is freed by roster_sweep(). With a `reason` there is an event. */
void roster_drop(Watch *watch, const char *reason, const char *message);
void roster_sweep(Collector *collector);
void watch_touch(Watch *watch);
bool watch_is_running(const Watch *watch);
/* For a process that is known to be the daemon itself. */
void watch_saw_running(Watch *watch);
/* The same name now means another daemon: nothing that the old one said still holds. */
void watch_start_afresh(Watch *watch);
/* Makes the target's place anew from what was learned and what is configured. */
void watch_locate(Watch *watch);

/* discovery.c: running the sources. */
#define STUCK_ON_PROCESS "reading the files of process %d is stuck: look for a dead disk or mount"
void discovery_init(Collector *collector);
void discovery_clear(Collector *collector);
void discovery_request(Collector *collector, SourceId id);
void discovery_request_unless_running(Collector *collector, SourceId id);
void discovery_request_all(Collector *collector);
void discovery_tick(Collector *collector);
/* Makes the targets anew from the findings so far. */
void discovery_take_in(Collector *collector);
/* Drops what was found under the settings `before`. */
void discovery_reconfigure(Collector *collector, const Settings *before);

/* reconcile.c: from the sources' findings to targets. */
void reconcile(Collector *collector);

/* binding.c: a target's process. */
bool binding_set(Watch *watch, const Process *process); /* false if it has ended */
void binding_refresh(Watch *watch);
void binding_note_account(Watch *watch);
void binding_release(Watch *watch);
/* Drops what lasts only as long as a process. `ended` is the process, or all zeroes if it has not ended. */
void binding_forget(Watch *watch, const Process *ended);
/* The same for a place: its paths that lead through a process's root. */
void binding_forget_paths(Place *place);
void binding_tick(Watch *watch);

/* daemon.c: the `daemon` check. */
void daemon_init(Watch *watch);
void daemon_clear(Watch *watch);
void daemon_tick(Watch *watch);
void daemon_settle(Watch *watch);
/* Whether a single pass should wait for more of its report. */
bool daemon_is_awaited(const Watch *watch);

/* checks.c: the other checks. */
void checks_clear(Watch *watch);
void checks_request(Watch *watch);
/* The same, and tells the runs in flight that what they were told no longer holds. */
void checks_restart(Watch *watch);
void checks_tick(Watch *watch);
/* Takes in what a check had saved. Of two notes under one key, the present one stands unless these `outrank` it. */
void checks_recall(Watch *watch, CheckId check, const cJSON *notes, bool outrank);
/* What the checks are told of the running daemons. It starts as all zeroes, and holds for one pass. */
typedef struct Neighbours {
    bool known;
    uint64_t memory_targets;
    LIST(const Target *) versions; /* one daemon for each version in each cluster */
} Neighbours;
void checks_settle(Watch *watch, bool may_start, Neighbours *neighbours);

/* results.c: verdicts over time. */
void result_set(Watch *watch, CheckId check, const Verdict *verdict);
void result_set_pending(Watch *watch, CheckId check);
void result_remove(Watch *watch, CheckId check);
void results_age(Watch *watch, Usec span);
void results_apply_ignore(Watch *watch);

/* announce.c: events and the journal. */
void announce(Collector *collector, Event event);
void announce_conditions(Collector *collector, const char *target, const Conditions *now, Conditions *before);
void announce_report(Watch *watch);

/* lifecycle.c: maintenance, forgetting and retirement. */
void lifecycle_read_requests(Collector *collector);
void lifecycle_tick(Collector *collector, Usec span);
void lifecycle_apply(Collector *collector);
/* Has the target take over the maintenance of a name that is going out of use. */
void lifecycle_inherit(Watch *watch, const char *name);
/* Whether this is what a retired or forgotten target left behind. */
bool lifecycle_is_gone(const Collector *collector, const Sighting *sighting);

/* state.c: the state file. state_json.c: what is in it. */
void state_load(Collector *collector);
void state_touch(Collector *collector);
void state_flush(Collector *collector); /* runs the loop for a moment */
void state_clear(Collector *collector);
cJSON *state_to_json(const Collector *collector);
int state_check(const cJSON *document, Error *error);
void state_from_json(Collector *collector, const cJSON *document);
