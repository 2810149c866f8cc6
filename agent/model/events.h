/* The latest transitions. */
#pragma once

#include "common/json.h"
#include "probes/target.h"

#define EVENTS_KEPT 256

typedef struct Event {
    /* Counts up by one. An agent starts from the wall clock in milliseconds, so a restart shows as a gap. */
    uint64_t sequence;
    Usec time; /* wall clock */
    /* "verdict", "condition", "endpoints", "maintenance", "target" (retired, forgotten, removed) or "reload" */
    const char *type;
    const char *target; /* NULL for the node */
    const char *check;  /* a check's name or a condition's type, or NULL */
    Level level;
    const char *reason;
    const char *previous; /* the reason before, or NULL */
    const char *message;
} Event;

/* {"sequence", "time", "type", "target", "check", "level", "reason", "previousReason", "message"} */
cJSON *event_to_json(const Event *event);
