/* `fleet`: asks many agents at once. */
#include "agent/cli/fleet.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "agent/cli/command.h"
#include "agent/cli/fetch.h"
#include "agent/cli/table.h"
#include "common/file.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define LIST_SIZE_LIMIT (4 * MIB)
/* A socket, and a pair for the resolver's thread; then some for the rest of the process. */
#define FDS_PER_NODE 3
#define FDS_SPARE 32

enum {
    OPTION_FILE,
    OPTION_TIMEOUT,
    OPTION_CA_FILE,
    OPTION_CERT_FILE,
    OPTION_KEY_FILE
};

static const Option options[] = {
    [OPTION_FILE] = {"file", "FILE", "read URLs from this file, one on each line; - is standard input"},
    [OPTION_TIMEOUT] = {"timeout", "DURATION", "for each agent; 10s by default"},
    [OPTION_CA_FILE] = {"ca-file", "FILE", "trust this CA instead of the system's"},
    [OPTION_CERT_FILE] = {"cert-file", "FILE", "present this client certificate"},
    [OPTION_KEY_FILE] = {"key-file", "FILE", "its key, unless that file holds it too"},
};

static int add_file(const char *path, bool tls, Strings *urls, Error *error)
{
    /* It may well be a pipe. */
    AUTO_CLOSE int fd = text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    AUTO_BUFFER Buffer content = {0};
    int r = fd < 0 ? -errno : fd_read_all(fd, LIST_SIZE_LIMIT, &content);
    if (r == -EFBIG)
        return error_set(error, r, "%s is larger than %s", path, BYTES(LIST_SIZE_LIMIT));
    if (r < 0)
        return error_set(error, r, "cannot read %s: %s", path, errno_text(r));
    return fleet_parse_list(path, &content, tls, urls, error);
}

static int read_arguments(const Invocation *invocation, Strings *urls, Error *error)
{
    const char *const *values = invocation->values;
    if (values[OPTION_KEY_FILE] && !values[OPTION_CERT_FILE])
        return error_set(error, -EINVAL, "--key-file needs --cert-file");
    for (size_t i = OPTION_CA_FILE; i <= OPTION_KEY_FILE; i++)
        if (values[i] && access(values[i], R_OK) < 0)
            return error_set(error, -errno, "--%s: cannot read %s: %s", options[i].name, values[i], errno_text(errno));
    bool tls = values[OPTION_CA_FILE] || values[OPTION_CERT_FILE];
    int r = values[OPTION_FILE] ? add_file(values[OPTION_FILE], tls, urls, error) : 0;
    for (size_t i = 0; r == 0 && i < invocation->operand_count; i++)
        r = fleet_parse_url(invocation->operands[i], tls, urls, error);
    strings_sort_unique(urls);
    if (r == 0 && urls->count == 0)
        return error_set(error, -EINVAL, "there is no agent to ask: give URLs, or --file with some in it");
    return r;
}

static void start_fetch(const Invocation *invocation, Fetch *fetch, const char *base, Usec timeout)
{
    AUTO_FREE char *url = xasprintf("%s" STATUS_PATH, base);
    fetch_prepare(fetch, url, timeout);
    curl_easy_setopt(fetch->curl, CURLOPT_PRIVATE, fetch);
    curl_easy_setopt(fetch->curl, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(fetch->curl, CURLOPT_SSLCERT, invocation->values[OPTION_CERT_FILE]);
    curl_easy_setopt(fetch->curl, CURLOPT_SSLKEY, invocation->values[OPTION_KEY_FILE]);
    /* With no directory of CAs the system's are not trusted on top of ours, and the file is parsed only once. */
    curl_easy_setopt(fetch->curl, CURLOPT_CAPATH, NULL);
    if (invocation->values[OPTION_CA_FILE])
        curl_easy_setopt(fetch->curl, CURLOPT_CAINFO, invocation->values[OPTION_CA_FILE]);
}

static void finish_fetch(Fetch *fetch, CURLcode result, const char *url, Fleet *fleet)
{
    CLEANUP(snapshot_freep) Snapshot *snapshot = NULL;
    Error error = {0};
    if (fetch_finish(fetch, result, &snapshot, &error) == 0)
        fleet_add(fleet, url, snapshot);
    else
        fleet_add_unreachable(fleet, url, error.text);
}

/* All at once, unless even the hard limit on descriptors forbids it. */
static size_t fetches_at_once(void)
{
    size_t limit = fd_raise_limit();
    return limit > FDS_SPARE + FDS_PER_NODE ? (limit - FDS_SPARE) / FDS_PER_NODE : 1;
}

static void poll_agents(const Invocation *invocation, const Strings *urls, Usec timeout, Fleet *fleet)
{
    AUTO_FREE Fetch *fetches = xcalloc(urls->count, sizeof(Fetch));
    CURLM *multi = curl_multi_init();
    if (!multi)
        abort();
    size_t started = 0, window = fetches_at_once();
    while (fleet->nodes.count < urls->count) {
        for (; started < urls->count && started - fleet->nodes.count < window; started++) {
            start_fetch(invocation, &fetches[started], urls->items[started], timeout);
            curl_multi_add_handle(multi, fetches[started].curl);
        }
        int count = 0;
        curl_multi_poll(multi, NULL, 0, 1000, NULL);
        curl_multi_perform(multi, &count);
        for (const CURLMsg *message; (message = curl_multi_info_read(multi, &count));) {
            char *private = NULL;
            curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
            Fetch *fetch = (Fetch *)(void *)private;
            finish_fetch(fetch, message->data.result, urls->items[fetch - fetches], fleet);
            curl_multi_remove_handle(multi, fetch->curl);
            fetch_clear(fetch);
        }
    }
    curl_multi_cleanup(multi);
}

static int run_fleet(Invocation *invocation)
{
    Usec timeout = DEFAULT_TIMEOUT;
    AUTO_STRINGS Strings urls = {0};
    Error error = {0};
    if (!command_duration(invocation, OPTION_TIMEOUT, MILLISECOND, &timeout))
        return EXIT_USAGE;
    if (read_arguments(invocation, &urls, &error) < 0)
        return command_fail(EXIT_USAGE, "%s", error.text);

    signal(SIGPIPE, SIG_IGN); /* a TLS library writes without MSG_NOSIGNAL */
    CLEANUP(fleet_clear) Fleet fleet = {0};
    curl_global_init(CURL_GLOBAL_DEFAULT);
    poll_agents(invocation, &urls, timeout, &fleet);
    signal(SIGPIPE, SIG_DFL);
    bool good = fleet_conclude(&fleet);
    if (invocation->json) {
        command_print_json(fleet_to_json(&fleet));
    } else {
        AUTO_BUFFER Buffer output = {0};
        fleet_write(&fleet, colour_is_wanted(), &output);
        fputs(output.data, stdout);
    }
    return good ? EXIT_GOOD : EXIT_BAD;
}

const Command fleet_command = {
    .name = "fleet",
    .operands = "[URL...]",
    .max_operands = SIZE_MAX,
    .summary = "ask many agents at once, and show one table",
    .description = "Asks many agents at once, and shows them worst first, with those that are unreachable and\n"
                   "any version skew. A bare host name means port " DEFAULT_PORT ".\n\n"
                   "  storvigil fleet n1 n2 http://10.0.0.3:" DEFAULT_PORT "\n"
                   "  storvigil fleet --file nodes.txt --ca-file ca.crt --cert-file me.crt --key-file me.key",
    .prints = true,
    .needs_no_config = true,
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_fleet,
};
