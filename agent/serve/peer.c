#include "agent/serve/peer.h"

#include <string.h>
#include <sys/socket.h>

Peer peer_of(int fd)
{
    Peer peer = {0};
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    struct ucred user;
    getpeername(fd, &address.any, &(socklen_t){sizeof(address)});
    if (address.any.sa_family == AF_INET6) {
        memcpy(peer.identity, &address.v6.sin6_addr, sizeof(address.v6.sin6_addr));
    } else if (address.any.sa_family == AF_INET) {
        memcpy(peer.identity, &address.v4.sin_addr, sizeof(address.v4.sin_addr));
    } else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &user, &(socklen_t){sizeof(user)}) == 0) {
        memcpy(peer.identity, &user.uid, sizeof(user.uid));
        peer.is_root = user.uid == 0;
    }
    return peer;
}

bool peer_equal(const Peer *a, const Peer *b)
{
    return memcmp(a->identity, b->identity, sizeof(a->identity)) == 0;
}
