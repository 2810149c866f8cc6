#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"

static bool attempt_ended(const Snapshot *snapshot, const void *before)
{
    return snapshot->reload.attempts > *(const uint64_t *)before;
}

static int reload(Client *client, Error *error)
{
    pid_t pid = 0;
    int r = client_ask(client, 0, AGENT_PATIENCE, error);
    if (r == -ESRCH)
        return error_set(error, r, "%s: start it; or, if `socket` was changed, send it SIGHUP", error->text);
    if (r == 0)
        r = client_peer(client, &pid, error);
    if (r < 0)
        return r;
    if (pid <= 0)
        return error_set(error, -ESRCH, "the agent is outside this pid namespace: run the command on the host");
    uint64_t before = client->snapshot->reload.attempts;
    if (kill(pid, SIGHUP) < 0)
        return error_set(error, -errno, "cannot signal the agent, process %d: %s; run the command as root", (int)pid,
                         errno_text(errno));
    r = client_await(client, attempt_ended, &before, error);
    return r < 0 ? error_set(error, r, "the reload was asked for, but %s", error->text) : 0;
}

static int run_reload(Invocation *invocation)
{
    AUTO_CLIENT Client client = {.config = invocation->config};
    Error error = {0};
    if (reload(&client, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    const char *refusal = client.snapshot->reload.error;
    if (*refusal) {
        fprintf(stderr, "%s\n", refusal);
        return command_fail(EXIT_USAGE, "the agent keeps its old configuration");
    }
    if (invocation->json)
        puts("{\"reloaded\":true}");
    else
        puts("the agent has taken the configuration");
    return EXIT_GOOD;
}

const Command reload_command = {
    .name = "reload",
    .summary = "have the agent read its configuration again",
    .description = "Checks the configuration, has the agent read it, and waits for the outcome. If it is\n"
                   "refused, the agent keeps the old one and the exit status is 2.\n\n"
                   "  sudo storvigil reload",
    .prints = true,
    .run = run_reload,
};
