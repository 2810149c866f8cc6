/* The `daemon` check's verdict, from facts alone. */
#pragma once

#include "probes/probe.h"

/* After this, a daemon that is still on its way is critical. */
#define PROGRESS_LIMIT (2 * HOUR)

/* How a silent process has spent its time. All zeroes is a fresh start. */
typedef struct Effort {
    bool sampled;
    Activity last;
    Usec sampled_at;
    Usec still_for; /* with its CPU clock standing still */
    Usec idle_for;  /* nearly idle */
    Usec window, work;
} Effort;

void effort_add(Effort *effort, const Activity *sample, Usec now, const Settings *settings);

/* What the process list says about a target that has no process. */
typedef enum Absence {
    ABSENCE_UNCHECKED, /* no scan is recent enough */
    ABSENCE_PROVEN,
    ABSENCE_UNREADABLE, /* the list could not be read in full */
    ABSENCE_DISPUTED,   /* a process matches, but is not believed or cannot be seen */
    ABSENCE_STUCK,      /* a process may match, but reading its paths is stuck */
} Absence;

typedef struct DaemonFacts {
    pid_t pid;
    pid_t last_pid; /* the process that ended, if one did */
    bool newborn;   /* it started while the agent watched */
    bool answered;  /* this process has, at some time */
    const char *address;

    const Outcome *outcome; /* the latest, or NULL */
    unsigned refusals;      /* in a row */
    Usec silent_for;
    Effort effort;

    Absence absence;
    const char *doubt; /* why, if absence is unreadable, disputed or stuck */
    bool leftover;     /* never seen running, and nothing says that it should run */
    bool pod_left;
    bool url_only;
    bool once;

    Reason previous;
    Usec previous_stood_for;
} DaemonFacts;

/* Pending means that there is no news. */
Verdict judge_daemon(const DaemonFacts *facts, const Settings *settings);
