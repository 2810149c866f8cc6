/* Who is at the other end of a connection: a user on a unix socket, and an address on TCP. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

typedef struct Peer {
    unsigned char identity[sizeof(struct in6_addr)];
    bool is_root;
} Peer;

Peer peer_of(int fd);
bool peer_equal(const Peer *a, const Peer *b);
