#include "probes/ceph/options.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

/* Enough for any path; it also ends variables that refer to each other. */
#define EXPANSION_LIMIT 64

enum {
    RANK_BUILT_IN,
    RANK_DEFAULT_FLAG,
    RANK_GLOBAL,
    RANK_TYPE,
    RANK_NAME,
    RANK_ARGUMENT
};

static const struct {
    const char *key, *value;
} built_in[] = {
    {"run_dir", "/var/run/ceph"},
    {"admin_socket", "$run_dir/$cluster-$name.asok"},
    {"log_file", "/var/log/ceph/$cluster-$name.log"},
    {"crash_dir", "/var/lib/ceph/crash"},
    {"mon_data", "/var/lib/ceph/mon/$cluster-$id"},
    {"mgr_data", "/var/lib/ceph/mgr/$cluster-$id"},
    {"osd_data", "/var/lib/ceph/osd/$cluster-$id"},
    {"mds_data", "/var/lib/ceph/mds/$cluster-$id"},
    {"rgw_data", "/var/lib/ceph/radosgw/$cluster-$id"},
};

static const char *const passing_flags[] = {
    "mkfs",
    "mkkey",
    "mkjournal",
    "flush_journal",
    "dump_journal",
    "dump_pg_log",
    "get_osd_fsid",
    "get_cluster_fsid",
    "get_journal_fsid",
    "get_device_fsid",
    "inject_monmap",
    "extract_monmap",
    "check_wants_journal",
    "check_needs_journal",
    "check_allows_journal",
    "show_config",
    "show_config_value",
    "version",
    "help",
    "v",
    "h",
};

static const struct {
    const char *flag, *key;
} aliases[] = {{"i", "id"}, {"user", "id"}, {"n", "name"}, {"c", "conf"}};

/* To Ceph, blanks, dashes and underscores in a key are all the same. */
static char *normalise(char *key)
{
    char *to = key;
    for (const char *at = key; *at; at++)
        if (!isblank((unsigned char)*at) || !isblank((unsigned char)at[1]))
            *to++ = *at == '-' || isblank((unsigned char)*at) ? '_' : *at;
    *to = '\0';
    return key;
}

static void add(CephOptions *options, const char *key, const char *value, int rank)
{
    *LIST_ADD(&options->values) = (CephOption){xstrdup(key), xstrdup(value), rank};
}

void ceph_options_set_default(CephOptions *options, const char *key, const char *value)
{
    if (value)
        add(options, key, value, RANK_BUILT_IN);
}

static const char *find(const CephOptions *options, const char *key)
{
    const CephOption *best = NULL;
    EACH (option, &options->values)
        if (text_equal(option->key, key) && (!best || option->rank >= best->rank))
            best = option;
    return best ? best->value : NULL;
}

static void read_flag(CephOptions *options, const char *word, const char *next)
{
    AUTO_FREE char *copy = xstrdup(word + strspn(word, "-"));
    char *value = copy;
    const char *key = normalise(strsep(&value, "="));
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (text_equal(key, aliases[i].flag))
            key = aliases[i].key;
    for (size_t i = 0; i < COUNT_OF(passing_flags); i++)
        options->passing = options->passing || text_equal(key, passing_flags[i]);
    if (!value && (!next || *next == '-'))
        return;

    const char *text = value ? value : next, *dot = strchr(text, '.'), *defaulted = text_after(key, "default_");
    if (text_equal(key, "id")) {
        text_replace(&options->id, text);
    } else if (text_equal(key, "name") && dot) {
        free(options->type);
        options->type = xstrndup(text, (size_t)(dot - text));
        text_replace(&options->id, dot + 1);
    } else {
        add(options, defaulted ? defaulted : key, text, defaulted ? RANK_DEFAULT_FLAG : RANK_ARGUMENT);
    }
}

static void read_words(CephOptions *options, const Strings *words)
{
    for (size_t i = 0; i < words->count; i++)
        if (words->items[i][0] == '-')
            read_flag(options, words->items[i], i + 1 < words->count ? words->items[i + 1] : NULL);
}

void ceph_options_read_arguments(CephOptions *options, const char *type, const Strings *arguments,
                                 const char *ceph_args)
{
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        ceph_options_set_default(options, built_in[i].key, built_in[i].value);
    options->type = xstrdup(type);
    options->id = text_equal(type, "client") ? xstrdup("admin") : NULL;

    AUTO_FREE char *copy = xstrdup(ceph_args);
    AUTO_STRINGS Strings inherited = {0};
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, " ");
        if (*word)
            strings_add(&inherited, word);
    }
    read_words(options, &inherited);
    read_words(options, arguments);

    /* Without --cluster, the name comes from that of the file. */
    const char *conf = find(options, "conf"), *slash = conf ? strrchr(conf, '/') : NULL;
    const char *file = slash ? slash + 1 : conf;
    AUTO_FREE char *cluster = file && text_ends_with(file, ".conf") && !strchr(file, '$')
                                  ? xstrndup(file, strlen(file) - strlen(".conf"))
                                  : xstrdup("ceph");
    ceph_options_set_default(options, "cluster", cluster);
    if (!options->id)
        return;
    AUTO_FREE char *name = xasprintf("%s.%s", options->type, options->id);
    add(options, "type", options->type, RANK_ARGUMENT);
    add(options, "id", options->id, RANK_ARGUMENT);
    add(options, "name", name, RANK_ARGUMENT);
}

/* Removes quotes and escapes, and cuts at a comment. */
static char *unquote(char *value)
{
    char quote = *value == '"' || *value == '\'' ? *value : '\0';
    char *to = value;
    for (const char *at = value + (quote != '\0'); *at && (quote ? *at != quote : !strchr(";#", *at)); at++) {
        at += *at == '\\' && at[1];
        *to++ = *at;
    }
    *to = '\0';
    return quote ? value : text_trim(value);
}

static void join_continued_lines(char *text)
{
    char *to = text;
    for (const char *at = text; *at;) {
        const char *after = *at != '\\' ? NULL : at[1] == '\r' ? text_after(at, "\\\r\n") : text_after(at, "\\\n");
        if (after)
            at = after;
        else
            *to++ = *at++;
    }
    *to = '\0';
}

static int section_rank(const CephOptions *options, const char *section)
{
    if (text_equal(section, "global"))
        return RANK_GLOBAL;
    const char *rest = text_after(section, options->type);
    if (rest && !*rest)
        return RANK_TYPE;
    return rest && *rest == '.' && text_equal(rest + 1, options->id) ? RANK_NAME : -1;
}

void ceph_options_read_conf(CephOptions *options, char *text)
{
    join_continued_lines(text);
    int rank = RANK_GLOBAL;
    for (char *rest = text + text_bom_length(text); rest;) {
        char *line = text_trim(strsep(&rest, "\n"));
        if (*line == '[') {
            line++;
            rank = section_rank(options, text_trim(strsep(&line, "]")));
        } else if (rank >= 0 && !strchr(";#", *line) && strchr(line, '=')) {
            const char *key = normalise(text_trim(strsep(&line, "=")));
            add(options, key, unquote(text_trim(line)), rank);
        }
    }
}

static bool expand(const CephOptions *options, const char *text, unsigned *budget, Buffer *out)
{
    for (const char *dollar; (dollar = strchr(text, '$'));) {
        bool braced = dollar[1] == '{';
        const char *start = dollar + 1 + braced;
        size_t length = strspn(start, "abcdefghijklmnopqrstuvwxyz_");
        const char *end = start + length + (braced && start[length] == '}');
        AUTO_FREE char *key = xstrndup(start, length);
        if ((*budget)-- == 0)
            return false;
        const char *value = find(options, key);
        buffer_append(out, text, (size_t)((value ? dollar : end) - text));
        if (out->length >= PATH_MAX || (value && !expand(options, value, budget, out)))
            return false;
        text = end;
    }
    buffer_puts(out, text);
    return out->length < PATH_MAX;
}

char *ceph_option(const CephOptions *options, const char *key)
{
    const char *value = find(options, key);
    AUTO_BUFFER Buffer out = {0};
    unsigned budget = EXPANSION_LIMIT;
    return value && expand(options, value, &budget, &out) && out.length > 0 ? buffer_take(&out) : NULL;
}

void ceph_options_clear(CephOptions *options)
{
    EACH (option, &options->values) {
        free(option->key);
        free(option->value);
    }
    free(options->values.items);
    free(options->type);
    free(options->id);
    *options = (CephOptions){0};
}
