#include "agent/config/words.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/un.h>

#include "common/address.h"
#include "common/buffer.h"
#include "probes/ownership/guard.h"
#include "probes/target.h"

#define SHORTEST_DURATION (10 * MILLISECOND)
#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._-"
#define NAME_LIMIT 160

#define REFUSE(...) error_set(error, -EINVAL, __VA_ARGS__)

static bool made_of(const char *word, const char *characters)
{
    return *word && word[strspn(word, characters)] == '\0';
}

int word_text(const char *word, char **ret, UNUSED Error *error)
{
    *ret = xstrdup(word);
    return 0;
}

int word_flag(const char *word, char **ret, Error *error)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strcasecmp(word, spellings[i]) == 0)
            return word_text(spellings[i % 2], ret, error);
    return REFUSE("\"%.64s\" is neither true nor false", word);
}

int word_duration(const char *word, char **ret, Error *error)
{
    Usec duration = 0;
    int r = duration_parse(word, &duration);
    if (r == -ERANGE)
        return REFUSE("%.64s is longer than 100 years", word);
    if (r < 0)
        return REFUSE("\"%.64s\" is not a duration: write a number and a unit (ms, s, m, h or d), as in 30s", word);
    if (duration < SHORTEST_DURATION)
        return REFUSE("%.64s is too short: the least is %s", word, DURATION(SHORTEST_DURATION));
    return word_text(word, ret, error);
}

static int word_number(const char *word, unsigned least, unsigned most, char **ret, Error *error)
{
    uint64_t number = 0;
    if (text_to_u64(word, &number) < 0 || number < least || number > most)
        return REFUSE("\"%.64s\" is not a whole number from %u to %u", word, least, most);
    *ret = xasprintf("%u", (unsigned)number);
    return 0;
}

int word_members(const char *word, char **ret, Error *error)
{
    return word_number(word, 1, 255, ret, error);
}

int word_retries(const char *word, char **ret, Error *error)
{
    return word_number(word, 0, 1000000, ret, error);
}

int word_version(const char *word, char **ret, Error *error)
{
    const char *version = word + (tolower((unsigned char)*word) == 'v');
    if (!isdigit((unsigned char)*version) || !strchr(version, '.') || !made_of(version, NAME_CHARACTERS "+") ||
        strlen(version) >= VERSION_SIZE)
        return REFUSE("\"%.64s\" is not a version such as 3.5.16", word);
    return word_text(version, ret, error);
}

int word_path(const char *word, char **ret, Error *error)
{
    /* People do write a password where its file's name belongs. */
    if (*word != '/')
        return REFUSE("must be an absolute path, starting with /");
    AUTO_FREE char *copy = xstrdup(word);
    AUTO_BUFFER Buffer path = {0};
    for (char *rest = copy, *part = NULL; (part = strsep(&rest, "/"));) {
        if (text_equal(part, ".."))
            return REFUSE("write the path without \"..\"");
        if (*part && !text_equal(part, "."))
            buffer_printf(&path, "/%s", part);
    }
    return word_text(path.length > 0 ? path.data : "/", ret, error);
}

int word_socket(const char *word, char **ret, Error *error)
{
    size_t limit = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    if (strlen(word) > limit)
        return REFUSE("the path has %zu bytes, and a socket's may have %zu", strlen(word), limit);
    if (text_ends_with(word, "/") || text_ends_with(word, "/."))
        return REFUSE("must name the socket, not its directory");
    return word_path(word, ret, error);
}

int word_tree(const char *word, char **ret, Error *error)
{
    int r = word_path(word, ret, error);
    if (r == 0 && path_is_system(*ret))
        return REFUSE("%s is a system directory: name one that holds only the daemon's data", *ret);
    return r;
}

int word_owner(const char *word, char **ret, Error *error)
{
    Owner owner = {0};
    int r = owner_parse(word, &owner, error);
    return r < 0 ? r : word_text(OWNER_TEXT(owner), ret, error);
}

int word_user(const char *word, char **ret, Error *error)
{
    if (strchr(word, ':'))
        return REFUSE("write the name alone, and put the password in password_file");
    return word_text(word, ret, error);
}

int word_name(const char *word, char **ret, Error *error)
{
    if (!made_of(word, NAME_CHARACTERS) || strlen(word) > NAME_LIMIT)
        return REFUSE("\"%.64s\" cannot be in a target's name: use up to %d ASCII letters, digits, '.', '_' and '-'",
                      word, NAME_LIMIT);
    return word_text(word, ret, error);
}

/* The length of a name without the "@" and 8 hex digits that tell two daemons of one name apart. */
static size_t length_without_suffix(const char *name)
{
    const char *at = strrchr(name, '@');
    return at && strlen(at + 1) == 8 && made_of(at + 1, DIGITS "abcdef") ? (size_t)(at - name) : strlen(name);
}

int word_target(const char *word, char **ret, Error *error)
{
    if (text_equal(word, kind_name(KIND_ETCD)))
        return word_text(word, ret, error);
    AUTO_FREE char *base = xstrndup(word, length_without_suffix(word)), *checked = NULL;
    Kind kind = KIND_COUNT;
    const char *dot = strchr(base, '.');
    if (kind_of_name(base, &kind) < 0 || !dot || !dot[1] || (kind == KIND_OSD && !made_of(dot + 1, DIGITS)))
        return REFUSE("\"%.64s\" is not a target's name, such as osd.3, mon.a or etcd.NAME", word);
    int r = word_name(base, &checked, error);
    return r < 0 ? r : word_text(word, ret, error);
}

int word_pattern(const char *word, char **ret, Error *error)
{
    if (*word == '/' || strpbrk(word, " ,"))
        return REFUSE("\"%.64s\" is not one TARGET or TARGET/CHECK, such as osd.*/memory", word);
    const char *slash = strchr(word, '/');
    AUTO_BUFFER Buffer names = {0};
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        if (!slash || fnmatch(slash + 1, check_name(check), 0) == 0)
            return word_text(word, ret, error);
        buffer_join(&names, ", ", check_name(check));
    }
    return REFUSE("\"%.64s\" matches no check: they are %s", slash + 1, names.data);
}

int word_listener(const char *word, char **ret, Error *error)
{
    static const char local[] = "localhost:";
    bool named = strncasecmp(word, local, strlen(local)) == 0;
    AUTO_FREE char *numeric = named ? xasprintf("127.0.0.1:%s", word + strlen(local)) : xstrdup(word);
    Address address;
    if (address_parse(numeric, 0, &address) && address.port > 0) {
        *ret = xasprintf("%s:%u", address.host, address.port);
        return 0;
    }
    return REFUSE("\"%.64s\" is not IP:PORT with a port from 1 to 65535, such as 127.0.0.1:19926, 0.0.0.0:19926 or "
                  "\"[::1]:19926\"",
                  strchr(word, '@') ? "..." : word);
}

const char *url_socket(const char *url)
{
    const char *path = text_after(url, "unix://");
    return path ? path : text_after(url, "unixs://");
}

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)

/* `tail` is a path that says no more than the bare URL does. */
static int word_http_url(const char *word, const char *tail, char **ret, Error *error)
{
    if (strchr(word, '@'))
        return REFUSE("a URL may not hold a user or a password: set user and password_file");
    if (strncasecmp(word, "http://", strlen("http://")) != 0 && strncasecmp(word, "https://", strlen("https://")) != 0)
        return REFUSE("must start with http:// or https://");
    const char *host = strstr(word, "//") + 2, *path = host + strcspn(host, "/?#");
    if (path == host || strchr(host, ',') || (*path && !text_equal(path, "/") && !text_equal(path, tail)))
        return REFUSE("must be one URL with a host and no path, such as http://127.0.0.1:2379");
    CLEANUP(curl_url_cleanupp) CURLU *url = curl_url();
    CURLUcode code = curl_url_set(url, CURLUPART_URL, word, 0);
    if (code != CURLUE_OK)
        return REFUSE("is not a URL: %s", curl_url_strerror(code));
    *ret = xstrndup(word, (size_t)(path - word));
    for (char *at = *ret; *at != ':'; at++)
        *at = (char)tolower((unsigned char)*at);
    return 0;
}

int word_etcd_url(const char *word, char **ret, Error *error)
{
    const char *socket = url_socket(word);
    if (!socket)
        return word_http_url(word, NULL, ret, error);
    AUTO_FREE char *path = NULL;
    if (*socket != '/')
        return REFUSE("give the socket's absolute path, as in unix:///var/lib/etcd/localhost:2379");
    int r = word_socket(socket, &path, error);
    return r < 0 ? r : word_text(word, ret, error);
}

int word_metrics_url(const char *word, char **ret, Error *error)
{
    return word_http_url(word, "/metrics", ret, error);
}
