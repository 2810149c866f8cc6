/* Numeric IP addresses with a port, and those of unix sockets. Nothing here resolves a name. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/un.h>

typedef struct Address {
    char host[INET6_ADDRSTRLEN + 2]; /* canonical, with brackets around an IPv6 address */
    unsigned port;
} Address;

bool port_parse(const char *text, unsigned *ret); /* takes 0 too */
/* "IP", "IP:PORT", "[IP]" or "[IP]:PORT". */
bool address_parse(const char *text, unsigned default_port, Address *ret);
bool address_is_any(const Address *address);
bool address_is_loopback(const char *host); /* a canonical host, with or without a port after it */

typedef union SocketAddress {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} SocketAddress;

/* The same forms, for bind() and connect(). */
bool socket_address_parse(const char *text, unsigned default_port, SocketAddress *ret);
bool unix_address(const char *path, struct sockaddr_un *ret); /* false if the path is too long */
