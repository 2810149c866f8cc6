#include "agent/cli/client.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "agent/cli/command.h"
#include "agent/hook/dial.h"
#include "agent/hook/socket_path.h"
#include "common/file.h"

#define AWAIT_PERIOD (20 * MILLISECOND)

static const char *socket_path(const Client *client)
{
    return client->config ? client->config->socket : DEFAULT_SOCKET_PATH;
}

static int explain(const Client *client, int code, const char *cause, Error *error)
{
    if (code == -ENOENT || code == -ECONNREFUSED)
        return error_set(error, -ESRCH, "no agent is running at %s", socket_path(client));
    return error_set(error, code, "cannot ask the agent at %s: %s", socket_path(client), cause);
}

static void keep(Client *client, Snapshot *snapshot, bool from_agent)
{
    snapshot_free(client->snapshot);
    client->snapshot = snapshot;
    client->from_agent = from_agent;
    text_replace(&client->condition, NULL);
    struct curl_header *etag = NULL;
    if (from_agent && curl_easy_header(client->fetch.curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
        client->condition = xasprintf("If-None-Match: %s", etag->value);
}

/* libcurl gives up on a full queue, so that is waited out with a connection of our own. */
static int perform(Client *client, Usec deadline, Snapshot **ret, Error *error)
{
    CURLcode result;
    while ((result = curl_easy_perform(client->fetch.curl)) == CURLE_COULDNT_CONNECT) {
        AUTO_CLOSE int fd = dial_agent(socket_path(client), deadline);
        if (fd < 0)
            return error_set(error, fd, "%s", errno_text(fd));
    }
    return fetch_finish(&client->fetch, result, ret, error);
}

int client_ask(Client *client, Usec hold, Usec timeout, Error *error)
{
    struct curl_slist header = {.data = client->condition};
    bool holds = hold > 0 && client->condition;
    AUTO_FREE char *url = holds ? xasprintf("http://localhost" STATUS_PATH "?wait=%" PRIu64 "ms", hold / MILLISECOND)
                                : xstrdup("http://localhost" STATUS_PATH);
    fetch_prepare(&client->fetch, url, hold + timeout);
    CURL *curl = client->fetch.curl;
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket_path(client));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, holds ? &header : NULL);

    Snapshot *snapshot = NULL;
    Usec asked = clock_monotonic();
    int r = perform(client, asked + timeout, &snapshot, error);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    if (r == FETCH_UNCHANGED && holds) {
        /* An agent with too many waiting requests answers at once. */
        command_pause(elapsed(asked + (hold < SECOND ? hold : SECOND) / 4, clock_monotonic()));
        return 0;
    }
    keep(client, snapshot, snapshot != NULL);
    return snapshot ? 0 : explain(client, r < 0 ? r : -EBADMSG, error->text, error);
}

int client_probe(Client *client, Depth depth, const char *target, Error *error)
{
    Snapshot *snapshot = NULL;
    int r = collect_once(client->config, depth, target, &snapshot, error);
    keep(client, snapshot, false);
    return r;
}

static bool first_pass_is_over(const Snapshot *snapshot, UNUSED const void *data)
{
    return snapshot->first_pass_over;
}

int client_view(Client *client, Depth depth, Error *error)
{
    int r = client_await(client, first_pass_is_over, NULL, error);
    if (client->snapshot)
        return 0;
    if (client->config)
        return client_probe(client, depth, NULL, error);
    return r;
}

int client_await(Client *client, Shown *shown, const void *data, Error *error)
{
    for (Usec deadline = clock_monotonic() + AGENT_PATIENCE; clock_monotonic() < deadline;) {
        int r = client_ask(client, 0, elapsed(deadline, clock_monotonic()) + SECOND, error);
        if (r == -ESRCH || r == -EACCES || (r == 0 && shown(client->snapshot, data)))
            return r;
        command_pause(AWAIT_PERIOD);
    }
    return error_set(error, -ETIMEDOUT, "the agent has not responded after %s: see `journalctl -u storvigil`",
                     DURATION(AGENT_PATIENCE));
}

int client_peer(const Client *client, pid_t *ret, Error *error)
{
    struct ucred peer = {0};
    AUTO_CLOSE int fd = dial_agent(socket_path(client), clock_monotonic() + AGENT_PATIENCE);
    if (fd < 0)
        return explain(client, fd, errno_text(fd), error);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        return explain(client, -errno, errno_text(errno), error);
    *ret = peer.pid;
    return 0;
}

void client_clear(Client *client)
{
    keep(client, NULL, false);
    fetch_clear(&client->fetch);
}
