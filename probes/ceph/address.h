/* IP addresses as Ceph writes them, where a gateway listens, and a network namespace's own addresses. No I/O. */
#pragma once

#include <netinet/in.h>

#include "common/text.h"

typedef struct Address {
    char host[INET6_ADDRSTRLEN + 2]; /* canonical, with brackets around an IPv6 address */
    unsigned port;
} Address;

/* "IP", "IP:PORT", "[IP]" or "[IP]:PORT"; never a name. */
bool address_parse(const char *text, unsigned default_port, Address *ret);
bool address_is_any(const Address *address);
bool address_is_loopback(const char *host);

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
