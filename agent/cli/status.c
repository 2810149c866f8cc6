#include <errno.h>
#include <stdio.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"
#include "agent/cli/report.h"
#include "agent/cli/table.h"

enum {
    OPTION_ALL,
    OPTION_WATCH
};

static const Option options[] = {
    [OPTION_ALL] = {"all", NULL, REPORT_ALL_HELP},
    [OPTION_WATCH] = {"watch", NULL, "show it again whenever it changes, until interrupted"},
};

static void print_report(const Invocation *invocation, const Snapshot *snapshot, Target *only)
{
    report_print(snapshot, only,
                 (ReportStyle){.json = invocation->json, .all = invocation->values[OPTION_ALL] != NULL, .times = true});
}

static int ask_agent(Client *client, const char *name, Usec hold, Target **only, Error *error)
{
    int r = client_ask(client, hold, AGENT_PATIENCE, error);
    if (r == -ESRCH)
        return error_set(error, r, "%s: start storvigil.service, or probe once with `storvigil check`", error->text);
    if (r < 0 || !name)
        return r;
    *only = snapshot_find(client->snapshot, name);
    return *only ? 0 : report_no_target(client->snapshot, name, error);
}

/* A terminal is redrawn every second, for the ages; anything else gets a report for each change. */
static int watch(const Invocation *invocation, Client *client)
{
    bool redraws = output_is_terminal() && !invocation->json;
    AUTO_FREE char *last = NULL;
    while (fflush(stdout) == 0) {
        Error error = {0};
        Target *only = NULL;
        int r = ask_agent(client, command_operand(invocation), SECOND, &only, &error);
        const char *state = r < 0 ? error.text : client->condition;
        if (redraws || !text_equal(state, last)) {
            if (redraws)
                printf("\033[H\033[J%s", r < 0 ? error.text : "");
            else if (r < 0)
                command_note("%s", error.text);
            if (r == 0)
                print_report(invocation, client->snapshot, only);
            if (r == 0 && !redraws && !invocation->json)
                putchar('\n');
            text_replace(&last, state);
        }
        if (!client->condition) {
            fflush(stdout);
            command_pause(SECOND / 4);
        }
    }
    return EXIT_BAD;
}

static int run_status(Invocation *invocation)
{
    AUTO_CLIENT Client client = {.config = invocation->config};
    if (invocation->values[OPTION_WATCH])
        return watch(invocation, &client);
    Error error = {0};
    Target *only = NULL;
    if (ask_agent(&client, command_operand(invocation), 0, &only, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    print_report(invocation, client.snapshot, only);
    return report_assess(client.snapshot, only).good ? EXIT_GOOD : EXIT_BAD;
}

const Command status_command = {
    .name = "status",
    .operands = "[TARGET]",
    .max_operands = 1,
    .summary = "show the running agent's view, worst first",
    .description = "Shows the running agent's view, worst first; for one target, all that is known about it.\n"
                   "Any user may run it.\n\n"
                   "  storvigil status\n"
                   "  storvigil status osd.3 --watch",
    .prints = true,
    .needs_no_config = true,
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_status,
};
