/* What the operator asks of the agent: files that the commands write below state_dir, and the collector reads. */
#pragma once

#include "probes/target.h"

/* Below state_dir. Every request is a file directly in it, put there by a rename; the collector watches it. */
#define CONTROL_DIRECTORY "control"
#define CONTROL_LIMIT 10000 /* files */

typedef struct Hold {
    char target[NAME_SIZE]; /* empty for the node */
    Maintenance maintenance;
} Hold;

typedef struct Control {
    LIST(Hold) holds; /* expired ones too */
    Strings forgotten;
    Error problem; /* the first file that was passed over, and why; empty if there is none */
} Control;

/* A missing directory is an empty one. -E2BIG past CONTROL_LIMIT. It can block. */
int control_read(const char *state_dir, Control *control);
/* The maintenance that is in force: the target's own, else the node's. A NULL target is the node. */
Maintenance control_maintenance(const Control *control, const char *target, Usec wall);
/* Removes a `forget` request, once the state file records it. It can block. */
int control_acknowledge_forget(const char *state_dir, const char *target);
void control_clear(Control *control);

/* The commands' side. An empty target is the node. */

/* Begins or changes maintenance; ends it if `maintenance->on` is false. */
int control_set_maintenance(const char *state_dir, const char *target, const Maintenance *maintenance);
/* Also ends the target's own maintenance. */
int control_forget(const char *state_dir, const char *target);
/* The target's own maintenance, if it is in force. */
Maintenance control_own_maintenance(const Control *control, const char *target, Usec wall);
