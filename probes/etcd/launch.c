/* The command line and environment that a unit or a static pod gives etcd. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/file.h"
#include "probes/etcd/flat_yaml.h"
#include "probes/etcd/options.h"
#include "probes/process.h"

/* Splits at blanks outside quotes, and drops the quotes. */
static void add_words(Strings *words, const char *text)
{
    AUTO_BUFFER Buffer word = {0};
    char quote = 0;
    for (const char *at = text;; at++) {
        if (!*at || (!quote && isspace((unsigned char)*at))) {
            if (word.length > 0)
                *LIST_ADD(words) = buffer_take(&word);
            if (!*at)
                return;
        } else if (*at == quote || (!quote && (*at == '"' || *at == '\''))) {
            quote = (char)(quote ? 0 : *at);
        } else {
            buffer_append(&word, at, 1);
        }
    }
}

/* The next "KEY=value" that is no comment, joined with the lines that continue it. */
static bool next_assignment(char **rest, char **key, char **value)
{
    while (*rest) {
        char *line = *rest + strspn(*rest, " \t\xef\xbb\xbf"), *end = strchr(line, '\n');
        bool comment = *line == '#' || *line == ';';
        for (; end && !comment && end > line; end = strchr(end, '\n')) {
            char *last = end - 1 - (end[-1] == '\r' && end - 1 > line);
            if (*last != '\\')
                break;
            memset(last, ' ', (size_t)(end - last) + 1);
        }
        *rest = end ? end + 1 : NULL;
        if (end)
            *end = '\0';
        *key = text_trim(strsep(&line, "="));
        if (line && !comment) {
            *value = text_trim(line);
            return true;
        }
    }
    return false;
}

int launch_read_unit(Launch *launch, char *text, const char *host)
{
    for (char *key = NULL, *value = NULL; next_assignment(&text, &key, &value);) {
        Strings *list = NULL;
        if (text_equal(key, "Environment"))
            list = &launch->environment;
        else if (text_equal(key, "EnvironmentFile"))
            list = &launch->environment_files;
        else if (text_equal(key, "ExecStart"))
            list = &launch->arguments;
        else
            continue;
        if (!*value)
            strings_clear(list);
        AUTO_BUFFER Buffer expanded = {0};
        for (const char *at = value + (*value == '-'); *at && expanded.length <= EXPANSION_LIMIT; at++)
            if (*at == '%' && at[1] && strchr("HpN", at[1]))
                buffer_puts(&expanded, *++at == 'H' ? host : "etcd");
            else
                buffer_append(&expanded, at, 1);
        if (expanded.length > EXPANSION_LIMIT)
            return -EFBIG;
        add_words(list, buffer_text(&expanded));
    }
    return 0;
}

void launch_read_environment(Launch *launch, char *text)
{
    for (char *key = NULL, *value = NULL; next_assignment(&text, &key, &value);) {
        size_t length = strlen(value);
        if (length >= 2 && (*value == '"' || *value == '\'') && value[length - 1] == *value) {
            value[length - 1] = '\0';
            value++;
        }
        *LIST_ADD(&launch->environment) = xasprintf("%s=%s", key, value);
    }
}

static const char *item_value(const Strings *values, const char *list, size_t index, const char *key)
{
    AUTO_FREE char *path = xasprintf("%s.%zu%s", list, index, key);
    return index <= POD_LIST_LIMIT ? environment_get(values, path) : NULL;
}

/* The path of the list's item that has this name, or NULL. */
static char *item_named(const Strings *values, const char *list, const char *name)
{
    const char *found = NULL;
    for (size_t i = 0; (found = item_value(values, list, i, ".name")); i++)
        if (text_equal(found, name))
            return xasprintf("%s.%zu", list, i);
    return NULL;
}

static int read_mounts(Launch *launch, const Strings *values, const char *container)
{
    AUTO_FREE char *list = xasprintf("%s.volumeMounts", container);
    const char *inner = NULL;
    for (size_t i = 0; (inner = item_value(values, list, i, ".mountPath")); i++) {
        if (i == POD_MOUNT_LIMIT)
            return -EFBIG;
        AUTO_FREE char *volume = item_named(values, "spec.volumes", item_value(values, list, i, ".name"));
        AUTO_FREE char *key = volume ? xasprintf("%s.hostPath.path", volume) : NULL;
        const char *outer = key ? environment_get(values, key) : NULL;
        if (text_after(outer, "/")) {
            strings_add(&launch->mounts, inner);
            strings_add(&launch->mounts, outer);
        }
    }
    return item_value(values, "spec.volumes", POD_LIST_LIMIT, ".name") ? -EFBIG : 0;
}

int launch_read_manifest(Launch *launch, const char *text, size_t length)
{
    AUTO_STRINGS Strings values = {0};
    int r = yaml_flatten(text, length, &values);
    if (r < 0)
        return r;
    AUTO_FREE char *container = item_named(&values, "spec.containers", "etcd");
    if (!container)
        return -EBADMSG;
    AUTO_FREE char *command = xasprintf("%s.command.", container), *args = xasprintf("%s.args.", container),
                   *env = xasprintf("%s.env", container);
    EACH (value, &values) {
        const char *word = text_after(*value, command) || text_after(*value, args) ? strchr(*value, '=') + 1 : NULL;
        /* OpenShift starts etcd from a shell script, in which a quote may be a comment's apostrophe. */
        AUTO_FREE char *script = word && strchr(word, '\n') ? xstrdup(word) : NULL;
        for (char *rest = script; rest;)
            add_words(&launch->arguments, strsep(&rest, "\n"));
        if (word && !script)
            strings_add(&launch->arguments, word);
    }
    const char *name = NULL;
    for (size_t i = 0; (name = item_value(&values, env, i, ".name")); i++) {
        const char *value = item_value(&values, env, i, ".value");
        *LIST_ADD(&launch->environment) = xasprintf("%s=%s", name, value ? value : "");
    }
    return launch->environment.count > POD_LIST_LIMIT ? -EFBIG : read_mounts(launch, &values, container);
}

static const char *last_value(const Strings *environment, const char *name, size_t length)
{
    for (size_t i = environment->count; i-- > 0;)
        if (strncmp(environment->items[i], name, length) == 0 && environment->items[i][length] == '=')
            return environment->items[i] + length + 1;
    return NULL;
}

/* $NAME, ${NAME} and $(NAME). False if one is not known. */
static bool expand(const Strings *environment, const char *word, Buffer *expanded, size_t *budget)
{
    for (const char *at = word; *at;) {
        size_t plain = strcspn(at, "$");
        buffer_append(expanded, at, plain);
        if (!at[plain])
            break;
        at += plain + 1;
        bool enclosed = *at == '{' || *at == '(';
        size_t length = 0;
        for (at += enclosed; isalnum((unsigned char)at[length]) || at[length] == '_';)
            length++;
        const char *value = *budget > 0 ? last_value(environment, at, length) : NULL;
        size_t cost = (value ? strlen(value) : 0) + environment->count;
        *budget -= cost < *budget ? cost : *budget;
        if (!value)
            return false;
        buffer_puts(expanded, value);
        at += length + (enclosed && at[length]);
    }
    return true;
}

int launch_options(const Launch *launch, EtcdOptions *options)
{
    AUTO_STRINGS Strings arguments = {0};
    size_t budget = EXPANSION_LIMIT;
    EACH (word, &launch->arguments) {
        AUTO_BUFFER Buffer expanded = {0};
        if (!expand(&launch->environment, *word, &expanded, &budget))
            strings_add(&arguments, "");
        else if (**word == '$' && (*word)[1] != '{')
            add_words(&arguments, buffer_text(&expanded));
        else
            strings_add(&arguments, buffer_text(&expanded));
    }
    etcd_options_read_command(options, &arguments, &launch->environment);
    return budget > 0 ? 0 : -EFBIG;
}

char *launch_host_path(const Launch *launch, const char *path)
{
    const char *outer = "", *best = path;
    for (size_t i = 0; i + 1 < launch->mounts.count; i += 2) {
        const char *rest = path_within(path, launch->mounts.items[i]);
        if (rest && strlen(rest) < strlen(best)) {
            outer = launch->mounts.items[i + 1];
            best = rest;
        }
    }
    return xasprintf("%.*s%s", (int)strlen(outer) - text_ends_with(outer, "/"), outer, best);
}

void launch_clear(Launch *launch)
{
    strings_clear(&launch->arguments);
    strings_clear(&launch->environment);
    strings_clear(&launch->environment_files);
    strings_clear(&launch->mounts);
}
