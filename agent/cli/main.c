#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/cli/command.h"
#include "agent/cli/nagios.h"
#include "agent/cli/usage.h"
#include "agent/serve/server.h"
#include "probes/ownership/child.h"

static int usage_error(const Command *command, const char *why)
{
    return command_fail(EXIT_USAGE, "%s; see `storvigil %s%s--help`", why, command ? command->name : "",
                        command ? " " : "");
}

static int run_command(Invocation *invocation)
{
    const Command *command = invocation->command;
    if (!command->loads_config_itself && !command_load_config(invocation))
        return EXIT_USAGE;
    int status = command->run(invocation);
    config_free(invocation->config);
    return status;
}

static int run(int argc, char **argv)
{
    AUTO_FREE char **operands = xcalloc((size_t)argc + 1, sizeof(char *));
    Invocation invocation = {.operands = operands};
    Error error = {0};
    switch (usage_parse(argc, argv, &invocation, &error)) {
    case USAGE_RUN:
        return run_command(&invocation);
    case USAGE_HELP:
        usage_print(invocation.command);
        return EXIT_GOOD;
    case USAGE_VERSION:
        puts("storvigil " PACKAGE_VERSION);
        return EXIT_GOOD;
    default:
        return usage_error(invocation.command, error.text);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 && text_equal(argv[1], SERVER_ARGUMENT))
        return server_main();
    if (argc > 1 && text_equal(argv[1], WALKER_ARGUMENT))
        return walker_main();

    /* Nagios reads only standard output, and would take our status for bad usage to mean "critical". */
    bool nagios = false;
    for (int i = 1; i < argc; i++)
        nagios |= text_equal(argv[i], "--" NAGIOS_OPTION);
    if (nagios)
        dup2(STDOUT_FILENO, STDERR_FILENO);

    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        status = command_fail(EXIT_BAD, "cannot write the output: %s", errno_text(errno));
    return nagios ? nagios_exit_status(status) : status;
}
