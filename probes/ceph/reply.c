#include "probes/ceph/reply.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/buffer.h"

#define QUOTED_LENGTH 120

static bool is_in_token(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

static bool is_not_finite(const char *token, size_t length)
{
    size_t sign = *token == '-';
    return length >= sign + 3 && (strncasecmp(token + sign, "nan", 3) == 0 || strncasecmp(token + sign, "inf", 3) == 0);
}

/* cJSON refuses a whole document for one nan, and keeps numbers only as doubles. */
static void rewrite_numbers(const char *text, size_t length, bool exact, Buffer *out)
{
    /* At worst, one digit and a comma become four bytes. */
    char *start = buffer_reserve(out, 2 * length + 2), *to = start;
    for (const char *at = text, *end = text + length; at < end;) {
        const char *token = at++;
        bool bare = is_in_token(*token);
        if (*token == '"') {
            while (at < end && *at != '"')
                at += *at == '\\' && at + 1 < end ? 2 : 1;
            at += at < end;
        }
        while (bare && at < end && is_in_token(*at))
            at++;

        size_t size = (size_t)(at - token);
        if (bare && is_not_finite(token, size)) {
            to = mempcpy(to, "null", 4);
        } else if (bare && exact && !isalpha((unsigned char)*token)) {
            *to++ = '"';
            to = mempcpy(to, token, size);
            *to++ = '"';
        } else {
            to = mempcpy(to, token, size);
        }
    }
    buffer_commit(out, (size_t)(to - start));
}

int ceph_reply_parse(const char *text, size_t length, bool exact, cJSON **ret)
{
    if (text_after(text, "ERROR"))
        return strstr(text, "unknown command") ? -EOPNOTSUPP : -EREMOTEIO;
    AUTO_JSON cJSON *document = NULL;
    int r = exact ? -EBADMSG : json_parse(text, length, &document);
    if (r == -EBADMSG) {
        AUTO_BUFFER Buffer rewritten = {0};
        rewrite_numbers(text, length, exact, &rewritten);
        r = json_parse(rewritten.data, rewritten.length, &document);
    }
    if (r < 0)
        return r;
    if (!cJSON_IsObject(document))
        return -EBADMSG;
    *ret = TAKE(document);
    return 0;
}

void ceph_reply_explain(int code, const char *text, Error *error)
{
    char start[QUOTED_LENGTH];
    snprintf(start, sizeof(start), "%.*s", QUOTED_LENGTH - 1, text);
    for (char *newline = start; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    const char *quoted = text_clean(text_trim(start));

    if (code == -EPIPE)
        error_set(error, code, "was cut short");
    else if (code == -EMSGSIZE)
        error_set(error, code, "is larger than the limit of %s", BYTES(CEPH_REPLY_LIMIT));
    else if (code == -E2BIG)
        error_set(error, code, "has more than %d levels or %d values", JSON_DEPTH_LIMIT, JSON_VALUE_LIMIT);
    else if (code == -EOPNOTSUPP || code == -EREMOTEIO)
        error_set(error, code, "is \"%s\"", quoted);
    else if (!*text)
        error_set(error, code, "is empty");
    else
        error_set(error, code, "is not what Ceph sends: %s", quoted);
}

int ceph_reply_blocked_ops(const char *text, uint64_t *ret)
{
    static const char key[] = "\"num_blocked_ops\"";
    const char *at = strstr(text, key);
    if (!at)
        return -EBADMSG;
    at += strlen(key);
    at += strspn(at, ": \t\r\n\"");
    if (!isdigit((unsigned char)*at))
        return -EBADMSG;
    *ret = strtoull(at, NULL, 10);
    return 0;
}

void ceph_version_label(const char *version, char *label, size_t size)
{
    char major[10], minor[10], extra[10], build[10] = "0";
    *label = '\0';
    if (sscanf(version, "%9[0-9].%9[0-9].%9[0-9]-%9[0-9]", major, minor, extra, build) >= 3)
        snprintf(label, size, "%s.%s.%s-%s", major, minor, extra, build);
}
