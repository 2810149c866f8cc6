/* The facts of the `drift` check, and its judge. */
#pragma once

#include "probes/probe.h"

/* What a daemon reads only when it starts. */
typedef enum Input {
    INPUT_BINARY,
    INPUT_CONFIG,
    INPUT_SERVER_CA,
    INPUT_PEER_CA,
    INPUT_COUNT
} Input;

typedef enum Change {
    CHANGE_NONE,
    CHANGE_UNSEEN, /* written between the daemon's start and our first look, and the same since */
    CHANGE_CONTENT,
    CHANGE_REMOVED,
    CHANGE_UNREADABLE,
} Change;

typedef struct InputFacts {
    Change change;
    char path[256]; /* empty if the daemon has no such input */
    Usec time;      /* wall clock: of the write */
    int error;
} InputFacts;

/* `memo` is the check's notes. `baseline` belongs to this process alone, and is filled in at the first look. */
InputFacts drift_of_binary(const Process *process, cJSON *baseline, cJSON *memo);
InputFacts drift_of_file(Input input, const char *path, Usec started, cJSON *baseline, cJSON *memo);

Verdict drift_judge(const InputFacts inputs[INPUT_COUNT], const Subject *subject);
