#include "probes/ceph/address.h"

#include <stdio.h>
#include <string.h>

#define TCP_LISTEN "0A"

/* Beast has port, endpoint and their ssl_ forms. Civetweb has only port, as in "80+10.0.0.1:443s". */
static bool parse_listener(const char *key, char *value, Frontend *ret)
{
    const char *plain_key = text_after(key, "ssl_");
    *ret = (Frontend){.address.host = "0.0.0.0", .tls = plain_key || text_ends_with(value, "s")};
    key = plain_key ? plain_key : key;
    if (!text_equal(key, "port") && !text_equal(key, "endpoint"))
        return false;
    if (text_ends_with(value, "s"))
        value[strlen(value) - 1] = '\0';
    return (port_parse(value, &ret->address.port) || address_parse(value, ret->tls ? 443 : 80, &ret->address)) &&
           ret->address.port != 0;
}

bool ceph_parse_frontends(const char *frontends, Frontend *ret)
{
    AUTO_FREE char *copy = xstrdup(frontends);
    bool found = false;
    for (char *words = copy; words;) {
        char *values = strsep(&words, " \t,");
        const char *key = strsep(&values, "=");
        while (values) {
            Frontend frontend;
            if (parse_listener(key, strsep(&values, "+"), &frontend) && (!found || (ret->tls && !frontend.tls))) {
                *ret = frontend;
                found = true;
            }
        }
    }
    return found;
}

char *ceph_gateway_path(const char *apis, const char *swift_prefix)
{
    AUTO_FREE char *copy = xstrdup(apis ? apis : "s3");
    bool s3 = false, swift = false;
    for (char *rest = copy; rest;) {
        const char *api = strsep(&rest, " ,;");
        s3 = s3 || text_equal(api, "s3") || text_equal(api, "s3website");
        swift = swift || text_equal(api, "swift");
    }
    /* Swift at the root takes the place of S3. */
    if (swift && text_equal(swift_prefix, "/"))
        return xstrdup("/info");
    if (s3)
        return xstrdup("/");
    const char *prefix = swift_prefix && *swift_prefix ? swift_prefix : "swift";
    bool plain = !prefix[strspn(prefix, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_/")];
    return swift && plain ? xasprintf("/%s/info", prefix + (*prefix == '/')) : NULL;
}

static void add_host(Strings *hosts, const char *text)
{
    Address address;
    if (address_parse(text, 0, &address) && !strings_contain(hosts, address.host))
        strings_add(hosts, address.host);
}

void addresses_from_fib_trie(char *text, Strings *hosts)
{
    const char *leaf = "";
    for (char *rest = text; rest;) {
        const char *line = text_trim(strsep(&rest, "\n"));
        if (text_after(line, "|-- "))
            leaf = text_after(line, "|-- ");
        else if (text_equal(line, "/32 host LOCAL"))
            add_host(hosts, leaf);
    }
}

void addresses_from_if_inet6(char *text, Strings *hosts)
{
    for (char *rest = text; rest;) {
        const char *line = strsep(&rest, "\n");
        if (strspn(line, "0123456789abcdef") != 32 || text_after(line, "fe80"))
            continue;
        AUTO_FREE char *host = xasprintf("[%.4s:%.4s:%.4s:%.4s:%.4s:%.4s:%.4s:%.4s]", line, line + 4, line + 8,
                                         line + 12, line + 16, line + 20, line + 24, line + 28);
        add_host(hosts, host);
    }
}

bool tcp_table_has_listener(char *text, unsigned port)
{
    for (char *rest = text; rest;) {
        char local_port[5], state[3];
        if (sscanf(strsep(&rest, "\n"), "%*s %*[0-9A-F]:%4s %*s %2s", local_port, state) == 2 &&
            text_equal(state, TCP_LISTEN) && strtoul(local_port, NULL, 16) == port)
            return true;
    }
    return false;
}
