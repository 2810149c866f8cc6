/* etcd's URLs in one form, so that they can be compared and sorted. */
#pragma once

#include <stdbool.h>

typedef struct EtcdUrl {
    bool tls;
    bool wildcard, loopback;
    bool placeholder;   /* in a range that installers use for "no address yet" */
    unsigned port;      /* 0 for a unix socket */
    const char *socket; /* what follows unix:// or unixs://; it points into the parsed text */
    char text[320];     /* canonical: lower case, the shortest form of the address, always a port, no path */
} EtcdUrl;

/* -EINVAL unless it is a URL that a client of etcd could use. Takes NULL. */
int etcd_url_parse(const char *text, EtcdUrl *ret);
/* The best of a comma-separated list of listeners to dial from this host, with a wildcard turned to loopback.
 * NULL if there is none; the caller frees it. */
char *etcd_url_choose(const char *listeners);
