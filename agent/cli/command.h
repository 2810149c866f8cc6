/* A subcommand of storvigil. Its words are parsed by these tables, and the configuration is loaded before it runs. */
#pragma once

#include "agent/config/config.h"
#include "common/json.h"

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
    bool needs_no_config;    /* `config` is NULL if this user may not read the default file */
    bool loads_config_itself;
    const Option *options;
    size_t option_count;
    int (*run)(Invocation *invocation);
};

/* Sets `config`, or says why it cannot. */
bool command_load_config(Invocation *invocation);

/* Prints "storvigil: …" on standard error, cleaned, and returns `status`. */
int command_fail(int status, const char *format, ...) PRINTF(2, 3);

/* The same, for what is no failure. */
void command_note(const char *format, ...) PRINTF(1, 2);
/* Leaves `*duration` alone if the option is absent. For a bad value it says why, and returns false. */
bool command_duration(const Invocation *invocation, size_t option, Usec least, Usec *duration);
/* Prints one line of JSON, and frees the document. */
void command_print_json(cJSON *document);
/* The first operand, or NULL. */
const char *command_operand(const Invocation *invocation);
void command_pause(Usec duration);

extern const Command check_command, chown_command, config_command, endpoints_command, fleet_command, forget_command,
    maintenance_command, reload_command, safe_to_stop_command, serve_command, status_command, wait_command;
