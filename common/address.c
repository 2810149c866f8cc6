#include "common/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

bool port_parse(const char *text, unsigned *ret)
{
    uint64_t port = 0;
    if (text_to_u64(text, &port) < 0 || port > UINT16_MAX)
        return false;
    *ret = (unsigned)port;
    return true;
}

bool socket_address_parse(const char *text, unsigned default_port, SocketAddress *ret)
{
    unsigned port = default_port;
    bool v6 = *text == '[';
    size_t length = strcspn(text, v6 ? "]" : ":");
    if (v6 && !text[length])
        return false;
    const char *rest = text + length + v6;
    if (*rest && !(*rest == ':' && port_parse(rest + 1, &port)))
        return false;
    AUTO_FREE char *host = xstrndup(text + v6, length - v6);
    if (v6) {
        ret->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
        return inet_pton(AF_INET6, host, &ret->v6.sin6_addr) == 1;
    }
    *ret = (SocketAddress){.v6 = {0}};
    ret->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    return inet_pton(AF_INET, host, &ret->v4.sin_addr) == 1;
}

bool unix_address(const char *path, struct sockaddr_un *ret)
{
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    return memccpy(ret->sun_path, path, '\0', sizeof(ret->sun_path)) != NULL;
}

bool address_parse(const char *text, unsigned default_port, Address *ret)
{
    SocketAddress binary;
    if (!socket_address_parse(text, default_port, &binary))
        return false;
    bool v6 = binary.any.sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN];
    inet_ntop(binary.any.sa_family, v6 ? (void *)&binary.v6.sin6_addr : &binary.v4.sin_addr, host, sizeof(host));
    snprintf(ret->host, sizeof(ret->host), v6 ? "[%s]" : "%s", host);
    ret->port = ntohs(v6 ? binary.v6.sin6_port : binary.v4.sin_port);
    return true;
}

bool address_is_any(const Address *address)
{
    return text_equal(address->host, "0.0.0.0") || text_equal(address->host, "[::]");
}

bool address_is_loopback(const char *host)
{
    return text_after(host, "127.") || text_after(host, "[::1]") || text_after(host, "[::ffff:127.");
}
