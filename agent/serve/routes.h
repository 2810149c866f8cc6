/* The table of routes. */
#pragma once

#include "agent/serve/exchange.h"

enum {
    ROUTE_HEALTH = 1 << 0,     /* takes OPTIONS too, which is what HAProxy sends */
    ROUTE_TAGGED = 1 << 1,     /* has an ETag, and takes ?wait= */
    ROUTE_COMPRESSED = 1 << 2, /* for clients that accept gzip */
};

struct Route {
    const char *path; /* a final "*" stands for a name */
    void (*render)(const View *view, const Request *request, Reply *reply);
    unsigned flags;
    const char *parameters[3];
};

/* Starts a request. Where no route takes it, the result is false and `refusal` is the 404 or 405. */
bool request_route(Request *request, const char *method, const char *path, Reply *refusal);
/* Passes over what the route does not know. `value` may be NULL. */
void request_add_parameter(Request *request, const char *name, const char *value);
void route_render(const View *view, const Request *request, Reply *reply);
