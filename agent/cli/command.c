#include "agent/cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

static void PRINTF(1, 0) say(const char *format, va_list arguments)
{
    char text[4 * KIB];
    vsnprintf(text, sizeof(text), format, arguments);
    fflush(stdout);
    fprintf(stderr, "storvigil: %s\n", text_clean(text));
}

bool command_load_config(Invocation *invocation)
{
    Error error = {0};
    int r = config_load(invocation->config_path, &invocation->config, &error);
    if (r >= 0 || (r == -EACCES && invocation->command->needs_no_config && !invocation->config_path))
        return true;
    /* With nothing in front, as editors and compilers have FILE:LINE. */
    fprintf(stderr, "%s\n", error.text);
    return false;
}

int command_fail(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return status;
}

void command_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

bool command_duration(const Invocation *invocation, size_t option, Usec least, Usec *duration)
{
    const char *name = invocation->command->options[option].name, *value = invocation->values[option];
    if (!value)
        return true;
    if (duration_parse(value, duration) < 0)
        command_note("--%s: \"%s\" is not a duration such as 30s, 5m or 1h30m, of up to 100 years", name, value);
    else if (*duration < least)
        command_note("--%s must be at least %s", name, DURATION(least));
    else
        return true;
    return false;
}

void command_print_json(cJSON *document)
{
    AUTO_FREE char *text = json_print(document);
    puts(text);
    cJSON_Delete(document);
}

const char *command_operand(const Invocation *invocation)
{
    return invocation->operand_count > 0 ? invocation->operands[0] : NULL;
}

void command_pause(Usec duration)
{
    struct timespec pause = timespec_of(duration);
    nanosleep(&pause, NULL);
}
