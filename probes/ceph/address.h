/* Where a gateway listens, and a network namespace's own addresses. No I/O. */
#pragma once

#include "common/address.h"
#include "common/text.h"

typedef struct Frontend {
    Address address;
    bool tls;
} Frontend;

/* The first plain listener in the value of rgw_frontends, or else the first with TLS. */
bool ceph_parse_frontends(const char *frontends, Frontend *ret);
/* What Rook would request, given rgw_enable_apis and rgw_swift_url_prefix, either of which may be NULL. NULL if neither
 * S3 nor Swift is on. The caller frees it. */
char *ceph_gateway_path(const char *apis, const char *swift_prefix);

/* These take files of /proc/PID/net, and cut them up. The first two add hosts in the form of `Address`. */
void addresses_from_fib_trie(char *text, Strings *hosts);
void addresses_from_if_inet6(char *text, Strings *hosts); /* but for link-local ones */
bool tcp_table_has_listener(char *text, unsigned port);
