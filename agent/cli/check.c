#include <stdio.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"
#include "agent/cli/nagios.h"
#include "agent/cli/report.h"

enum {
    OPTION_ALL,
    OPTION_NAGIOS,
    OPTION_DAEMON_ONLY
};

static const Option options[] = {
    [OPTION_ALL] = {"all", NULL, REPORT_ALL_HELP},
    [OPTION_NAGIOS] = {NAGIOS_OPTION, NULL, "print and exit as a Nagios plug-in does"},
    [OPTION_DAEMON_ONLY] = {"daemon-only", NULL, "only ask the daemons; exit 0 only if they are ready"},
};

static int run_check(Invocation *invocation)
{
    const char *name = command_operand(invocation);
    bool nagios = invocation->values[OPTION_NAGIOS] != NULL;
    if (nagios && invocation->json)
        return command_fail(EXIT_USAGE, "give --nagios or --json, not both");

    AUTO_CLIENT Client client = {.config = invocation->config};
    Error error = {0};
    Depth depth = invocation->values[OPTION_DAEMON_ONLY] ? DEPTH_DAEMON : DEPTH_ALL;
    if (client_probe(&client, depth, name, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    Target *only = name ? snapshot_find(client.snapshot, name) : NULL;
    if (name && !only) {
        /* That pass left the other targets out. */
        if (client_probe(&client, DEPTH_DISCOVERY, NULL, &error) == 0)
            report_no_target(client.snapshot, name, &error);
        return command_fail(EXIT_BAD, "%s", error.text);
    }
    if (!nagios) {
        report_print(client.snapshot, only,
                     (ReportStyle){.json = invocation->json, .all = invocation->values[OPTION_ALL] != NULL});
        return report_assess(client.snapshot, only).good ? EXIT_GOOD : EXIT_BAD;
    }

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
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_check,
};
