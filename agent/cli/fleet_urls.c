#include <errno.h>
#include <string.h>

#include "agent/cli/fetch.h"
#include "agent/cli/fleet.h"
#include "agent/config/config.h"

#define NODE_LIMIT 20000

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)

static char *url_part(CURLU *url, CURLUPart part)
{
    char *value = NULL;
    curl_url_get(url, part, &value, 0);
    char *copy = xstrdup(value);
    curl_free(value);
    return copy;
}

int fleet_parse_url(const char *text, bool tls, Strings *urls, Error *error)
{
    bool bare = !strstr(text, "://");
    AUTO_FREE char *full = xasprintf("%s%s", !bare ? "" : tls ? "https://" : "http://", text);
    CLEANUP(curl_url_cleanupp) CURLU *url = curl_url();
    if (strchr(text, '@'))
        return error_set(error, -EINVAL, "an agent's URL takes no user or password: use --cert-file");
    if (curl_url_set(url, CURLUPART_URL, full, 0) != CURLUE_OK || strpbrk(text, "?#"))
        return error_set(error, -EINVAL,
                         "\"%.200s\" is not one agent's URL, such as n1, [fd00::1] or http://n1:" DEFAULT_PORT, text);
    AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME), *port = url_part(url, CURLUPART_PORT);
    if (!text_equal(scheme, "http") && !text_equal(scheme, "https"))
        return error_set(error, -EINVAL, "\"%.200s\" is neither http nor https", text);
    if (urls->count >= NODE_LIMIT)
        return error_set(error, -E2BIG, "more than %d URLs", NODE_LIMIT);
    if (bare && !port)
        curl_url_set(url, CURLUPART_PORT, DEFAULT_PORT, 0);
    char *base = *LIST_ADD(urls) = url_part(url, CURLUPART_URL);
    AUTO_FREE char *path = url_part(url, CURLUPART_PATH);
    if (text_ends_with(path, STATUS_PATH))
        base[strlen(base) - strlen(STATUS_PATH)] = '\0';
    if (text_ends_with(base, "/"))
        base[strlen(base) - 1] = '\0';
    return 0;
}

int fleet_parse_list(const char *path, Buffer *content, bool tls, Strings *urls, Error *error)
{
    buffer_puts(content, "");
    if (strlen(content->data) != content->length)
        return error_set(error, -EINVAL, "%s is not UTF-8 text", path);

    char *rest = content->data + text_bom_length(content->data);
    for (unsigned number = 1; rest; number++) {
        bool crlf = text_after(rest + strcspn(rest, "\r\n"), "\r\n") != NULL;
        char *line = strsep(&rest, crlf ? "\n" : "\r\n");
        line = text_trim(strsep(&line, "#"));
        if (*line && fleet_parse_url(line, tls, urls, error) < 0)
            return error_set(error, -EINVAL, "%s:%u: %s", path, number, error->text);
    }
    return 0;
}
