/* The engine: discovery, probes and checks, for good or for one pass. */
#pragma once

#include "agent/config/config.h"
#include "agent/model/snapshot.h"
#include "agent/serve/server.h"

/* Runs the agent until SIGTERM or SIGINT. It takes over `server` and `config`.
 * SIGHUP loads `path` anew, which may be NULL. SO_PEERCRED on the agent's unix socket gives the pid to signal. */
int collect_forever(Server *server, Config *config, const char *path, Error *error);

typedef enum Depth {
    DEPTH_DISCOVERY, /* find the targets and ask nothing: every result is Pending */
    DEPTH_DAEMON,    /* the `daemon` check only */
    DEPTH_ALL,
} Depth;

/* One pass that reads the state and changes nothing. With a `target`, only that one is probed and returned;
 * the snapshot is empty if there is no such target. Places are complete. */
int collect_once(const Config *config, Depth depth, const char *target, Snapshot **ret, Error *error);
