/* A request as etcd wants it. */
#pragma once

#include "probes/http.h"

typedef struct Call {
    const char *url; /* a listener's */
    const char *path;
    const char *body; /* JSON to POST, which must outlast the request; or NULL to GET */
    bool grpc;        /* a call with an empty message instead */
    bool any_name;    /* the server's certificate need not name the host that is dialled */
    bool anonymous;   /* without a token, the gateway must not lend us its own identity */
    const char *token;
    Usec deadline; /* if set, etcd is to fail the call after this long, and at once if it has no leader */
    Usec timeout;
} Call;

void etcd_call(HttpClient *client, const Call *call);
