/* A request as etcd wants it. */
#pragma once

#include "probes/http.h"
#include "probes/probe.h"

/* A refused handshake or login makes a member log. */
#define REJECTED_PAUSE MINUTE

/* Over gRPC it counts one key, from the member's own copy. */
#define GRPC_RANGE_PATH "/etcdserverpb.KV/Range"

typedef struct Call {
    const char *url; /* a listener's */
    const char *path;
    const char *body; /* JSON to POST, which must outlast the request; or NULL to GET */
    bool grpc;        /* a gRPC call instead */
    bool any_name;    /* the server's certificate need not name the host that is dialled */
    bool anonymous;   /* auth may be on, and our certificate names no user */
    const char *token;
    Usec deadline; /* if set, etcd is to fail the call after this long, and at once if it has no leader */
    Usec timeout;
} Call;

void etcd_call(const ProbeHost *host, HttpClient *client, const Call *call);
