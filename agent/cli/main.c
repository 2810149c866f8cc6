/* The table of commands, their options and their help. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/cli/command.h"
#include "agent/cli/nagios.h"
#include "agent/serve/server.h"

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

static void print_help(const Command *command)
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

/* `word` is "--NAME" or "--NAME=VALUE". */
static const Option *find_option(const Option *options, size_t count, const char *word)
{
    const char *name = text_equal(word, "-h") ? "help" : text_after(word, "--");
    for (size_t i = 0; i < count; i++) {
        const char *rest = text_after(name, options[i].name);
        if (rest && (*rest == '\0' || *rest == '='))
            return &options[i];
    }
    return NULL;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0';
}

/* Options may come before the command, so this is asked of every command's. */
static bool takes_next_word(const char *word)
{
    const Option *option = find_option(common_options, COMMON_COUNT, word);
    for (size_t i = 0; !option && i < COUNT_OF(commands); i++)
        option = find_option(commands[i]->options, commands[i]->option_count, word);
    return option && option->value && !strchr(word, '=');
}

/* Removes the first word that is neither an option nor its value from the NULL-terminated list. */
static const char *take_first_operand(char **words)
{
    while (*words && is_option(*words))
        words += words[1] && takes_next_word(*words) ? 2 : 1;
    const char *found = *words;
    for (; *words; words++)
        words[0] = words[1];
    return found;
}

/* The operands are gathered at the start of `words`. */
static int parse_words(char **words, Invocation *invocation, const char **common, Error *error)
{
    const Command *command = invocation->command;
    bool options_over = false;
    invocation->operands = words;
    for (char **word = words; *word; word++) {
        if (options_over || !is_option(*word)) {
            words[invocation->operand_count++] = *word;
            continue;
        }
        if (text_equal(*word, "--")) {
            options_over = true;
            continue;
        }
        const Option *own = command ? find_option(command->options, command->option_count, *word) : NULL;
        const Option *option = own ? own : find_option(common_options, COMMON_COUNT, *word);
        if (!option || (command && !command->prints && option == &common_options[COMMON_JSON]))
            return error_set(error, -EINVAL, "no option %.*s", (int)strcspn(*word, "="), *word);
        const char *equals = strchr(*word, '='), *value = "";
        if (option->value)
            value = equals ? equals + 1 : *++word;
        if (!value || (equals && !option->value))
            return error_set(error, -EINVAL, "--%s %s value", option->name, value ? "takes no" : "needs a");
        *(own ? &invocation->values[own - command->options] : &common[option - common_options]) = value;
    }
    return 0;
}

static int usage_error(const Command *command, const char *why)
{
    return command_fail(EXIT_USAGE, "%s; see `storvigil %s%s--help`", why, command ? command->name : "",
                        command ? " " : "");
}

static int run_command(Invocation *invocation)
{
    const Command *command = invocation->command;
    Error error = {0};
    if (invocation->operand_count < command->min_operands)
        error_set(&error, 0, "%s needs %s", command->name, command->operands);
    else if (invocation->operand_count > command->max_operands)
        error_set(&error, 0, "\"%.200s\" is one argument too many", invocation->operands[command->max_operands]);
    if (error.text[0])
        return usage_error(command, error.text);

    int r = config_load(invocation->config_path, &invocation->config, &error);
    if (r < 0 && !(r == -EACCES && command->needs_no_config && !invocation->config_path)) {
        /* With nothing in front, as editors and compilers have FILE:LINE. */
        fprintf(stderr, "%s\n", error.text);
        return EXIT_USAGE;
    }
    int status = command->run(invocation);
    config_free(invocation->config);
    return status;
}

static int run(char **words)
{
    const char *name = take_first_operand(words), *common[COMMON_COUNT] = {0};
    if (text_equal(name, "help")) {
        common[COMMON_HELP] = "";
        name = take_first_operand(words);
    }
    Invocation invocation = {.command = find_command(name)};
    Error error = {0};
    if (name && !invocation.command)
        error_set(&error, 0, "no command \"%.200s\"", name);
    if (error.text[0] || parse_words(words, &invocation, common, &error) < 0)
        return usage_error(invocation.command, error.text);
    if (common[COMMON_VERSION]) {
        puts("storvigil " PACKAGE_VERSION);
        return EXIT_GOOD;
    }
    if (common[COMMON_HELP]) {
        print_help(invocation.command);
        return EXIT_GOOD;
    }
    if (!invocation.command)
        return usage_error(NULL, "name a command, such as status or check");
    invocation.config_path = common[COMMON_CONFIG];
    invocation.json = common[COMMON_JSON] != NULL;
    return run_command(&invocation);
}

int main(int argc, char **argv)
{
    if (argc > 1 && text_equal(argv[1], SERVER_ARGUMENT))
        return server_main();

    /* Nagios reads only standard output, and would take our status for bad usage to mean "critical". */
    bool nagios = false;
    for (int i = 1; i < argc; i++)
        nagios |= text_equal(argv[i], "--" NAGIOS_OPTION);
    if (nagios)
        dup2(STDOUT_FILENO, STDERR_FILENO);

    int status = run(argv + (argc > 0));
    if (fflush(stdout) != 0 || ferror(stdout))
        status = command_fail(EXIT_BAD, "cannot write the output: %s", errno_text(errno));
    return nagios ? nagios_exit_status(status) : status;
}
