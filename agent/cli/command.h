/* A subcommand of storvigil. main() parses the options, prints --help from these tables, and loads the configuration.
 */
#pragma once

#include "agent/config/config.h"

enum {
    EXIT_GOOD = 0,  /* or only warnings */
    EXIT_BAD = 1,   /* critical, unknown or not ready */
    EXIT_USAGE = 2, /* or a bad configuration */
};

typedef struct Option {
    const char *name;  /* without the dashes */
    const char *value; /* "FILE", or NULL for a switch */
    const char *help;
} Option;

typedef struct Command Command;

#define OPTION_LIMIT 12

typedef struct Invocation {
    const Command *command;
    const char *config_path; /* NULL for the default */
    Config *config;          /* main() frees it unless the command takes it */
    bool json;
    const char *values[OPTION_LIMIT]; /* by index in the command's options: NULL if absent, "" for a switch */
    char **operands;
    size_t operand_count;
} Invocation;

struct Command {
    const char *name;
    const char *operands; /* "[TARGET]" */
    size_t min_operands, max_operands;
    const char *summary;
    const char *description; /* for --help, with an example */
    bool prints;             /* takes --json */
    const Option *options;
    size_t option_count;
    int (*run)(Invocation *invocation);
};

/* Prints "storvigil: …" on standard error, cleaned, and returns `status`. */
int command_fail(int status, const char *format, ...) PRINTF(2, 3);

extern const Command chown_command, config_command;
