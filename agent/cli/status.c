/* `status` and `check`: one report, from the agent or from a single pass. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"
#include "agent/cli/nagios.h"
#include "agent/cli/report.h"
#include "agent/cli/table.h"

/* The first option of both commands. */
enum {
    OPTION_ALL
};
#define ALL_OPTION                                                          \
    {                                                                       \
        "all", NULL, "also show the checks that are ok, and the conditions" \
    }

static void write_report(const Invocation *invocation, const Client *client, Target *only, Buffer *output)
{
    if (invocation->json) {
        AUTO_JSON cJSON *document = report_to_json(client->snapshot, only);
        json_print_line(document, output);
        return;
    }
    ReportStyle style = {
        .all = invocation->values[OPTION_ALL] != NULL, .colour = colour_is_wanted(), .times = client->from_agent};
    report_write(client->snapshot, only, style, output);
}

static int print_report(const Invocation *invocation, const Client *client, Target *only)
{
    AUTO_BUFFER Buffer output = {0};
    write_report(invocation, client, only, &output);
    fputs(buffer_text(&output), stdout);
    return report_assess(client->snapshot, only).good ? EXIT_GOOD : EXIT_BAD;
}

enum {
    STATUS_WATCH = OPTION_ALL + 1
};

static const Option status_options[] = {
    [OPTION_ALL] = ALL_OPTION,
    [STATUS_WATCH] = {"watch", NULL, "show it again whenever it changes, until interrupted"},
};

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
    bool redraws = isatty(STDOUT_FILENO) && !invocation->json && !text_equal(getenv("TERM"), "dumb");
    AUTO_FREE char *last = NULL;
    while (fflush(stdout) == 0) {
        Error error = {0};
        Target *only = NULL;
        int r = ask_agent(client, command_operand(invocation), SECOND, &only, &error);
        const char *state = r < 0 ? error.text : client->condition;
        if (redraws || !text_equal(state, last)) {
            AUTO_BUFFER Buffer output = {0};
            if (r == 0)
                write_report(invocation, client, only, &output);
            if (redraws)
                printf("\033[H\033[J%s", r < 0 ? error.text : output.data);
            else if (r < 0)
                command_note("%s", error.text);
            else
                printf("%s%s", output.data, invocation->json ? "" : "\n");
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
    if (invocation->values[STATUS_WATCH])
        return watch(invocation, &client);
    Error error = {0};
    Target *only = NULL;
    if (ask_agent(&client, command_operand(invocation), 0, &only, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    return print_report(invocation, &client, only);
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
    .options = status_options,
    .option_count = COUNT_OF(status_options),
    .run = run_status,
};

enum {
    CHECK_OPTION_NAGIOS = OPTION_ALL + 1,
    CHECK_OPTION_DAEMON_ONLY
};

static const Option check_options[] = {
    [OPTION_ALL] = ALL_OPTION,
    [CHECK_OPTION_NAGIOS] = {NAGIOS_OPTION, NULL, "print and exit as a Nagios plug-in does"},
    [CHECK_OPTION_DAEMON_ONLY] = {"daemon-only", NULL, "only ask the daemons; exit 0 only if they are ready"},
};

static int run_check(Invocation *invocation)
{
    const char *name = command_operand(invocation);
    bool nagios = invocation->values[CHECK_OPTION_NAGIOS] != NULL;
    if (nagios && invocation->json)
        return command_fail(EXIT_USAGE, "give --nagios or --json, not both");

    AUTO_CLIENT Client client = {.config = invocation->config};
    Error error = {0};
    if (client_probe(&client, invocation->values[CHECK_OPTION_DAEMON_ONLY] ? DEPTH_DAEMON : DEPTH_ALL, name, &error) <
        0)
        return command_fail(EXIT_BAD, "%s", error.text);
    Target *only = name ? snapshot_find(client.snapshot, name) : NULL;
    if (name && !only) {
        /* That pass left the other targets out. */
        if (client_probe(&client, DEPTH_DISCOVERY, NULL, &error) == 0)
            report_no_target(client.snapshot, name, &error);
        return command_fail(EXIT_BAD, "%s", error.text);
    }
    if (!nagios)
        return print_report(invocation, &client, only);

    AUTO_BUFFER Buffer output = {0};
    int status = nagios_report(client.snapshot, only, &output);
    fputs(output.data, stdout);
    return status;
}

const Command check_command = {
    .name = "check",
    .operands = "[TARGET]",
    .max_operands = 1,
    .summary = "probe once, with no agent, and change nothing",
    .description = "Finds the daemons, probes them and runs every check once. It needs no agent and changes\n"
                   "nothing. Run it as root: what it may not see is unknown.\n\n"
                   "  sudo storvigil check\n"
                   "  sudo storvigil check etcd --nagios",
    .prints = true,
    .options = check_options,
    .option_count = COUNT_OF(check_options),
    .run = run_check,
};
