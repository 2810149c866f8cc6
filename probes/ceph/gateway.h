/* A real HTTP request to a gateway, at an address that is its own. */
#pragma once

#include "probes/ceph/judge.h"
#include "probes/probe.h"

typedef struct Gateway Gateway;

/* It keeps `facts` up to date, and calls `changed` at the end of each request, never from within gateway_request(). */
Gateway *gateway_new(ProbeHost *host, GatewayFacts *facts, void (*changed)(void *owner), void *owner);
void gateway_free(Gateway *gateway);

/* The arguments are the daemon's rgw_frontends, rgw_enable_apis and rgw_swift_url_prefix, each NULL if unknown. */
void gateway_request(Gateway *gateway, const char *frontends, const char *apis, const char *swift_prefix);
bool gateway_is_busy(const Gateway *gateway); /* takes NULL */
