/* This node's agent, through its unix socket. */
#pragma once

#include "agent/cli/fetch.h"
#include "agent/collect/collect.h"

/* How long an agent may take to answer, or to show what it was asked to do. */
#define AGENT_PATIENCE (10 * SECOND)

/* All zeroes but for `config`, to start with. */
typedef struct Client {
    const Config *config; /* NULL if this user may not read it: the socket is then the default one */
    Snapshot *snapshot;   /* the latest; NULL after a failure */
    bool from_agent;      /* and not from a single pass */
    Fetch fetch;
    char *condition; /* the header that asks for anything but that snapshot */
} Client;

/* Asks for the status. With a `hold`, an agent whose verdicts are still those of the last answer keeps the request
 * that long for a change. -ESRCH if no agent runs. */
int client_ask(Client *client, Usec hold, Usec timeout, Error *error);
/* Fills `snapshot` by a single pass instead. */
int client_probe(Client *client, Depth depth, const char *target, Error *error);
/* The agent's view, once its first pass is over; that of a single pass if no agent answers. */
int client_view(Client *client, Depth depth, Error *error);
typedef bool Shown(const Snapshot *snapshot, const void *data);
/* Asks until `shown` is true of the status. -ESRCH if no agent runs, -ETIMEDOUT after AGENT_PATIENCE. */
int client_await(Client *client, Shown *shown, const void *data, Error *error);
/* The process behind the socket: the collector. 0 if it is outside our pid namespace. */
int client_peer(const Client *client, pid_t *ret, Error *error);
void client_clear(Client *client);
#define AUTO_CLIENT CLEANUP(client_clear)
