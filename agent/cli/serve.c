#include "agent/cli/command.h"
#include "agent/collect/collect.h"

static int run_serve(Invocation *invocation)
{
    Server *server = server_new();
    if (!command_load_config(invocation)) {
        server_stop(server);
        return EXIT_USAGE;
    }
    Error error = {0};
    if (collect_forever(server, TAKE(invocation->config), invocation->config_path, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    return EXIT_GOOD;
}

const Command serve_command = {
    .name = "serve",
    .summary = "run the agent in the foreground",
    .description = "Runs the agent in the foreground, as storvigil.service does. SIGHUP reloads the\n"
                   "configuration; SIGTERM and SIGINT end it.\n\n"
                   "  storvigil serve --config ./storvigil.yaml",
    .loads_config_itself = true,
    .run = run_serve,
};
