#include "probes/etcd/url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/address.h"
#include "common/text.h"

#define HOST_SIZE 256

static void describe_ipv4(const uint8_t *address, char *host, EtcdUrl *url)
{
    inet_ntop(AF_INET, address, host, HOST_SIZE);
    url->wildcard = text_equal(host, "0.0.0.0");
    url->loopback = address[0] == 127;
    url->placeholder = text_after(host, "192.0.2.") != NULL;
}

static int parse_ipv6(char *host, EtcdUrl *url)
{
    AUTO_FREE char *text = xstrndup(host + 1, strlen(host) - 2);
    struct in6_addr address;
    if (inet_pton(AF_INET6, text, &address) != 1)
        return -EINVAL;
    if (IN6_IS_ADDR_V4MAPPED(&address)) {
        describe_ipv4(address.s6_addr + 12, host, url);
        return 0;
    }
    char shortest[INET6_ADDRSTRLEN];
    snprintf(host, HOST_SIZE, "[%s]", inet_ntop(AF_INET6, &address, shortest, sizeof(shortest)));
    url->wildcard = IN6_IS_ADDR_UNSPECIFIED(&address);
    url->loopback = IN6_IS_ADDR_LOOPBACK(&address);
    url->placeholder = text_after(shortest, "2001:db8:") != NULL;
    return 0;
}

static int parse_host(char *host, EtcdUrl *url)
{
    uint8_t address[4] = {0};
    if (*host == '[' && text_ends_with(host, "]"))
        return parse_ipv6(host, url);
    if (!*host || inet_pton(AF_INET, host, address) == 1) {
        describe_ipv4(address, host, url);
        return 0;
    }
    if (!host[strspn(host, "0123456789.")])
        return -EINVAL;
    for (char *at = host; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(".-_", *at))
            return -EINVAL;
        *at = (char)tolower((unsigned char)*at);
    }
    url->loopback = text_equal(host, "localhost");
    return 0;
}

static int parse_authority(const char *authority, EtcdUrl *url)
{
    char host[HOST_SIZE];
    size_t length = strcspn(authority, "/");
    if (length == 0 || length >= sizeof(host) || (authority[length] && authority[length + 1]))
        return -EINVAL;
    text_copy(host, length + 1, authority);

    url->port = url->tls ? 443 : 80;
    char *colon = strrchr(host, ':');
    if (colon && !strchr(colon, ']')) {
        *colon = '\0';
        if (!port_parse(colon + 1, &url->port) || url->port == 0)
            return -EINVAL;
    }
    int r = parse_host(host, url);
    snprintf(url->text, sizeof(url->text), "%s://%s:%u", url->tls ? "https" : "http", host, url->port);
    return r;
}

int etcd_url_parse(const char *text, EtcdUrl *ret)
{
    static const char *const schemes[] = {"http://", "https://", "unix://", "unixs://"};
    *ret = (EtcdUrl){0};
    for (size_t i = 0; text && i < COUNT_OF(schemes); i++) {
        size_t length = strlen(schemes[i]);
        if (strncasecmp(text, schemes[i], length) != 0)
            continue;
        const char *rest = text + length;
        ret->tls = text_ends_with(schemes[i], "s://");
        if (*schemes[i] == 'h')
            return parse_authority(rest, ret);
        /* A comma would split it in a joined list. */
        if (!*rest || strchr(rest, ',') || strlen(text) >= sizeof(ret->text))
            return -EINVAL;
        ret->socket = rest;
        snprintf(ret->text, sizeof(ret->text), "%s%s", schemes[i], rest);
        return text_equal(text_clean(ret->text) + length, rest) ? 0 : -EINVAL;
    }
    return -EINVAL;
}

char *etcd_url_choose(const char *listeners)
{
    AUTO_FREE char *copy = xstrdup(listeners);
    EtcdUrl best = {0};
    int best_score = -1;
    for (char *rest = copy; rest;) {
        EtcdUrl url;
        if (etcd_url_parse(text_trim(strsep(&rest, ",")), &url) < 0)
            continue;
        /* Plain HTTP needs no certificate, and loopback outlives a change of address. */
        bool usual = strstr(url.text, "//127.0.0.1:") != NULL; /* the one that certificates name */
        int score = (url.tls ? 0 : 8) + (url.loopback || url.wildcard ? 4 : 0) + (url.socket ? 0 : 2) + usual;
        if (score > best_score) {
            best = url;
            best_score = score;
        }
    }
    if (best.wildcard)
        return xasprintf("%s://%s:%u", best.tls ? "https" : "http", strchr(best.text, '[') ? "[::1]" : "127.0.0.1",
                         best.port);
    return best_score < 0 ? NULL : xstrdup(best.text);
}
