#include "agent/cli/command.h"
#include "agent/collect/collect.h"

static int run_serve(Invocation *invocation)
{
    Error error = {0};
    if (collect_forever(TAKE(invocation->config), invocation->config_path, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    return EXIT_GOOD;
}

const Command serve_command = {
    .name = "serve",
    .summary = "run the agent in the foreground",
    .description = "Runs the agent in the foreground, as storvigil.service does. SIGHUP reloads the\n"
                   "configuration; SIGTERM and SIGINT end it.\n\n"
                   "  storvigil serve --config ./storvigil.yaml",
    .run = run_serve,
};
