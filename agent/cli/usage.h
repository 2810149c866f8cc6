/* The command line and its help, both from the table of commands. */
#pragma once

#include "agent/cli/command.h"

typedef enum Usage {
    USAGE_RUN,
    USAGE_HELP,
    USAGE_VERSION,
    USAGE_BAD,
} Usage;

/* Fills in all but the configuration; `operands` must have room for `argc` words. Unless the answer is USAGE_RUN,
 * `command` may be NULL. */
Usage usage_parse(int argc, char **argv, Invocation *invocation, Error *error);
/* The help of one command, or for NULL of the program. */
void usage_print(const Command *command);
