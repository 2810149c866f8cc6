/* Asks the other members of the report's list how they are, and keeps their `healthy` and `version`. */
#pragma once

#include "probes/etcd/credentials.h"
#include "probes/etcd/reply.h"

typedef struct Peer Peer;

/* The owner fills in all but `list`. */
typedef struct Peers {
    ProbeHost *host;
    const Credentials *credentials;
    const Status *local;
    char *const *token;
    void (*changed)(void *owner);
    void *owner;
    LIST(Peer *) list;
} Peers;

/* False with `retries: 0`. */
bool peers_are_asked(const ProbeHost *host);
/* Follows the report's list, so it must be called as soon as that changes. Asks those whose turn it is; in a
 * `hurry`, also the leader and those that were well last time. */
void peers_poll(Peers *peers, bool hurry);
bool peers_busy(const Peers *peers);
/* Whether the leader, or so many voters that no quorum is left, answered once but were missing at some time `since`. */
bool peers_quorum_gone(const Peers *peers, Usec since);
/* Drops every connection; the next poll starts afresh. */
void peers_clear(Peers *peers);
