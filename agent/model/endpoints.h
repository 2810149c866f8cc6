/* The endpoint lists that clients of etcd and Ceph need. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

/* The sorted list from one target's membership: started voters' client URLs, or every mon's addresses. */
Strings endpoints_of(const Target *target);

/* The ID of the target's cluster, as the daemon gave it or else as its files have it; "" if it is not known. */
const char *cluster_of(const Target *target);

typedef struct EndpointsQuery {
    const char *family; /* "etcd" or "ceph" */
    const char *format; /* NULL or "" is "json" */
    bool local;         /* etcd only: add the address at which this node reaches its own member */
    const char *target; /* whose cluster, on a node with several; NULL or "" otherwise */
} EndpointsQuery;

typedef struct EndpointsReply {
    const char *content_type; /* a literal */
    Buffer body;              /* the caller clears it */
    size_t count;             /* of addresses: 0 before there is a list */
    bool stale;
    Usec age; /* at the snapshot's time */
} EndpointsReply;

/* A pure function of its arguments; `reply` starts as all zeroes. Having no list is no error.
 * -ENOENT: no such family or target. -EINVAL: no such format, or the node has several clusters and none is named. */
int endpoints_render(const Snapshot *snapshot, const EndpointsQuery *query, EndpointsReply *reply, Error *error);
