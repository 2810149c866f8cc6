#include "agent/cli/usage.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const Command *const commands[] = {
    &serve_command,       &status_command, &check_command,     &wait_command,   &chown_command, &safe_to_stop_command,
    &maintenance_command, &forget_command, &endpoints_command, &reload_command, &fleet_command, &config_command,
};

enum {
    COMMON_CONFIG,
    COMMON_JSON,
    COMMON_HELP,
    COMMON_VERSION,
    COMMON_COUNT
};

static const Option common_options[] = {
    [COMMON_CONFIG] = {"config", "FILE", "read this file instead of " CONFIG_DEFAULT_PATH},
    [COMMON_JSON] = {"json", NULL, "print JSON"},
    [COMMON_HELP] = {"help", NULL, "show this help"},
    [COMMON_VERSION] = {"version", NULL, "show the version"},
};

static void print_option(const Option *option)
{
    AUTO_FREE char *form = xasprintf("--%s %s", option->name, option->value ? option->value : "");
    printf("  %-24s %s\n", form, option->help);
}

void usage_print(const Command *command)
{
    if (command) {
        printf("Usage: storvigil %s [OPTION...]%s%s\n\n%s\n", command->name, command->max_operands > 0 ? " " : "",
               command->max_operands > 0 ? command->operands : "", command->description);
        printf("%sOptions:\n", text_ends_with(command->description, "\n") ? "" : "\n");
        for (size_t i = 0; i < command->option_count; i++)
            print_option(&command->options[i]);
    } else {
        puts("Usage: storvigil COMMAND [OPTION...]\n\n"
             "Watches this node's etcd and Ceph daemons, and the ground that they stand on.\n\nCommands:");
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            printf("  %-14s %s\n", commands[i]->name, commands[i]->summary);
        puts("\n`storvigil COMMAND --help` says more.\n\nOptions:");
    }
    for (size_t i = 0; i < COMMON_COUNT; i++)
        if (i != COMMON_JSON || !command || command->prints)
            print_option(&common_options[i]);
    puts("\nExit status: 0 good or only warnings; 1 critical, unknown or not ready; 2 bad usage or configuration.");
}

static const Command *find_command(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(commands); i++)
        if (text_equal(name, commands[i]->name))
            return commands[i];
    return NULL;
}

/* The common options come first, and the last has no name. */
typedef LIST(struct option) LongOptions;

static void add_options(LongOptions *known, const Option *options, size_t count)
{
    for (const Option *option = options; count > 0; option++, count--)
        *LIST_ADD(known) = (struct option){option->name, option->value ? required_argument : no_argument, NULL, 0};
}

static LongOptions options_of(const Command *const *some, size_t count)
{
    LongOptions known = {0};
    add_options(&known, common_options, COMMON_COUNT);
    for (size_t i = 0; i < count; i++)
        add_options(&known, some[i]->options, some[i]->option_count);
    LIST_ADD(&known);
    return known;
}

static const char *next_operand(int argc, char **argv, const struct option *known)
{
    while (getopt_long(argc, argv, "+:", known, NULL) != -1)
        continue;
    return optind < argc ? argv[optind++] : NULL;
}

/* Options may come before the command, so finding it takes those of every command. */
static const char *command_name(int argc, char **argv, bool *ret_help)
{
    AUTO_FREE struct option *known = options_of(commands, COUNT_OF(commands)).items;
    optind = 0;
    const char *name = next_operand(argc, argv, known);
    *ret_help = text_equal(name, "help");
    return *ret_help ? next_operand(argc, argv, known) : name;
}

static int explain_option(const char *word, const struct option *known, Error *error)
{
    const char *name = text_after(word, "--");
    int length = (int)strcspn(word, "=");
    for (; name && known->name; known++)
        if (text_after(name, known->name) == word + length)
            return error_set(error, -EINVAL, "--%s %s value", known->name, known->has_arg ? "needs a" : "takes no");
    return error_set(error, -EINVAL, "no option %.*s", length, word);
}

/* An abbreviation is refused: `--v` for --version would exit 0, as a yes from safe-to-stop does. */
static int read_words(int argc, char **argv, Invocation *invocation, const char **common, Error *error)
{
    AUTO_FREE struct option *known = options_of(&invocation->command, invocation->command != NULL).items;
    optind = 0;
    for (int at = 1, index = 0, found; (found = getopt_long(argc, argv, "-:h", known, &index)) != -1; at = optind) {
        if (found == 1)
            invocation->operands[invocation->operand_count++] = optarg;
        else if (found == 'h' && text_equal(argv[at], "-h"))
            common[COMMON_HELP] = "";
        else if (found == 0 && text_after(argv[at] + strlen("--"), known[index].name))
            *(index < COMMON_COUNT ? &common[index] : &invocation->values[index - COMMON_COUNT]) = optarg ? optarg : "";
        else
            return explain_option(argv[at], known, error);
    }
    while (optind < argc)
        invocation->operands[invocation->operand_count++] = argv[optind++];
    return 0;
}

static int check_invocation(const Invocation *invocation, Error *error)
{
    const Command *command = invocation->command;
    if (invocation->json && !command->prints)
        return error_set(error, -EINVAL, "no option --json");
    if (text_equal(invocation->config_path, ""))
        return error_set(error, -EINVAL, "--config needs a value");
    if (invocation->operand_count < command->min_operands)
        return error_set(error, -EINVAL, "%s needs %s", command->name, command->operands);
    if (invocation->operand_count > command->max_operands)
        return error_set(error, -EINVAL, "\"%.200s\" is one argument too many",
                         invocation->operands[command->max_operands]);
    return 0;
}

Usage usage_parse(int argc, char **argv, Invocation *invocation, Error *error)
{
    bool help = false;
    const char *name = command_name(argc, argv, &help), *common[COMMON_COUNT] = {0};
    invocation->command = find_command(name);
    if (name && !invocation->command)
        return error_set(error, USAGE_BAD, "no command \"%.200s\"", name);
    if (read_words(argc, argv, invocation, common, error) < 0)
        return USAGE_BAD;
    if (common[COMMON_VERSION])
        return USAGE_VERSION;
    if (help || common[COMMON_HELP])
        return USAGE_HELP;
    if (!invocation->command)
        return error_set(error, USAGE_BAD, "name a command, such as status or check");

    /* The first is the command's name. */
    invocation->operands++;
    invocation->operand_count--;
    invocation->config_path = common[COMMON_CONFIG];
    invocation->json = common[COMMON_JSON] != NULL;
    return check_invocation(invocation, error) < 0 ? USAGE_BAD : USAGE_RUN;
}
