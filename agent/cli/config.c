/* storvigil config: each value in force, and where it comes from. */
#include <stdio.h>
#include <string.h>

#include "agent/cli/command.h"
#include "agent/cli/table.h"
#include "agent/collect/collect.h"
#include "common/file.h"

static cJSON *add_row(cJSON *rows, const char *key, cJSON *value, const char *origin)
{
    cJSON *row = json_append_object(rows);
    json_add_text(row, "key", key);
    json_add(row, "value", value);
    json_add_text(row, "origin", origin);
    return row;
}

/* The options by which Ceph's tools and kubectl take a secret. */
static const char *const secret_options[] = {"--key", "--token", "--password"};

/* The length of what may be shown of a word, which can be a whole command line for a shell. */
static size_t public_length(const char *word, const char *previous)
{
    for (const char *at = word; *at; at++)
        for (size_t i = 0; i < COUNT_OF(secret_options); i++) {
            if (text_equal(previous, secret_options[i]))
                return 0;
            const char *rest = text_after(at, secret_options[i]);
            if (rest && (*rest == '=' || *rest == ' '))
                return (size_t)(rest + 1 - word);
        }
    return strlen(word);
}

static cJSON *list_to_json(const Strings *words)
{
    cJSON *list = cJSON_CreateArray();
    EACH (word, words) {
        size_t length = public_length(*word, word > words->items ? word[-1] : NULL);
        AUTO_FREE char *shown = xasprintf("%.*s%s", (int)length, *word, (*word)[length] ? "(hidden)" : "");
        cJSON_AddItemToArray(list, cJSON_CreateString(shown));
    }
    return list;
}

static cJSON *value_to_json(const Key *key, const Strings *words)
{
    if (shape_is_list(key->shape))
        return list_to_json(words);
    if (words->count == 0)
        return cJSON_CreateNull();
    if (key->shape == SHAPE_FLAG)
        return cJSON_CreateBool(text_equal(words->items[0], "true"));
    if (key->shape == SHAPE_NUMBER)
        return cJSON_CreateNumber(strtod(words->items[0], NULL));
    return cJSON_CreateString(words->items[0]);
}

static char *key_path(const Key *key, const char *entry)
{
    if (entry)
        return xasprintf("%s[%s].%s", section_name(key->section), entry, key->name);
    return xasprintf("%s%s%s", section_name(key->section), key->section == SECTION_TOP ? "" : ".", key->name);
}

static void add_discovered(cJSON *rows, const char *key, const char *text)
{
    AUTO_FREE char *clean = text_clean(xstrdup(text));
    add_row(rows, key, cJSON_CreateString(clean), "discovered");
}

/* What discovery found for a key of an entry, or NULL. */
static const char *discovered_word(const Target *target, const Key *key)
{
    size_t first = offsetof(Entry, place.at);
    if (!target || key->offset < first || key->offset >= first + sizeof(Place))
        return NULL;
    return target->place.at[(key->offset - first) / sizeof(char *)];
}

static void add_block(cJSON *rows, const Block *block, const char *entry, const Target *target)
{
    for (const Key *key = keys; key < keys + KEY_COUNT; key++) {
        if (!block_holds(block, key) || text_equal(key->name, "name"))
            continue;
        const Value *value = block_value(block, key);
        const char *found = discovered_word(target, key);
        AUTO_FREE char *path = key_path(key, entry);
        if (value->spot.file) {
            cJSON *row = add_row(rows, path, value_to_json(key, &value->words), "file");
            json_add_text(row, "file", value->spot.file);
            json_add(row, "line", cJSON_CreateNumber((double)value->spot.line));
        } else if (found) {
            add_discovered(rows, path, found);
        } else if (!entry || key->fallback) {
            add_row(rows, path, value_to_json(key, &value->words), "default");
        }
    }
}

static void add_unconfigured(cJSON *rows, const Target *target)
{
    if (target->kind == KIND_ETCD) {
        CLEANUP(blocks_clear) Blocks defaults = {0};
        add_block(rows, blocks_add(&defaults, SECTION_ETCD), text_after(target->name, "etcd."), target);
        return;
    }
    static const struct {
        const char *name;
        PlaceField field;
    } parts[] = {{"socket", PLACE_SOCKET}, {"data_dir", PLACE_DATA_DIR}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        AUTO_FREE char *path = xasprintf("ceph[%s].%s", target->name, parts[i].name);
        if (target->place.at[parts[i].field])
            add_discovered(rows, path, target->place.at[parts[i].field]);
    }
}

static void add_values(cJSON *rows, const Config *config, const Snapshot *found)
{
    add_block(rows, config->blocks.items, NULL, NULL);
    /* Each block after the top made one entry. */
    for (size_t i = 1; i < config->blocks.count; i++) {
        const Block *block = &config->blocks.items[i];
        add_block(rows, block, block_word(block, "name"),
                  snapshot_find(found, config->settings->entries.items[i - 1].name));
    }
    EACH (target, &found->targets)
        if (!settings_entry(config->settings, (*target)->name))
            add_unconfigured(rows, *target);
}

static void note(Strings *notes, const char *subject, const char *remark)
{
    AUTO_FREE char *text = xasprintf("%s: %s", subject, remark);
    strings_add(notes, text);
}

/* What is allowed, but may not be what was meant. */
static Strings notes_on(const Config *config, const Snapshot *found)
{
    Strings notes = {0};
    EACH (path, &config->passed_over)
        note(&notes, *path, "not read: its name must end in .yaml");
    EACH (block, &config->blocks)
        for (const Key *key = keys; key < keys + KEY_COUNT; key++) {
            const Value *value = block_value(block, key);
            if (!value->spot.file || !text_ends_with(key->name, "_file") || access(value->words.items[0], R_OK) == 0)
                continue;
            Error remark;
            spot_fail(&remark, value->spot, key->section, key->name, "cannot read %s: %s", value->words.items[0],
                      errno_text(errno));
            strings_add(&notes, remark.text);
        }
    if (*found->discovery_problem)
        note(&notes, "discovery is incomplete", found->discovery_problem);
    return notes;
}

static char *value_text(const cJSON *value)
{
    if (cJSON_IsString(value) || cJSON_IsNull(value))
        return xstrdup(cJSON_IsNull(value) ? "-" : value->valuestring);
    if (!cJSON_IsArray(value))
        return json_print(value);
    AUTO_BUFFER Buffer items = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, value)
        buffer_join(&items, ", ", item->valuestring);
    return xasprintf("[%s]", buffer_text(&items));
}

static void print_table(const cJSON *rows)
{
    AUTO_TABLE Table table = {.columns = 3, .level_column = TABLE_NO_COLUMN};
    TABLE_ADD(&table, LEVEL_OK, "KEY", "VALUE", "ORIGIN");
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, rows) {
        const char *file = json_get_text(row, "file");
        AUTO_FREE char *value = value_text(json_get(row, "value"));
        AUTO_FREE char *spot = file ? xasprintf("%s:%d", file, json_get(row, "line")->valueint) : NULL;
        TABLE_ADD(&table, LEVEL_OK, json_get_text(row, "key"), value, spot ? spot : json_get_text(row, "origin"));
    }
    AUTO_BUFFER Buffer output = {0};
    table_write(&table, colour_is_wanted(), &output);
    fputs(buffer_text(&output), stdout);
}

static int run(Invocation *invocation)
{
    const Config *config = invocation->config;
    CLEANUP(snapshot_freep) Snapshot *found = NULL;
    Error error;
    if (collect_once(config, DEPTH_DISCOVERY, NULL, &found, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);

    AUTO_STRINGS Strings notes = notes_on(config, found);
    AUTO_JSON cJSON *document = cJSON_CreateObject();
    json_add_strings(document, "files", &config->files);
    add_values(json_add(document, "values", cJSON_CreateArray()), config, found);
    json_add_strings(document, "notes", &notes);
    if (invocation->json) {
        command_print_json(TAKE(document));
        return EXIT_GOOD;
    }
    print_table(json_get(document, "values"));
    EACH (text, &notes)
        printf("%snote: %s\n", text == notes.items ? "\n" : "", text_clean(*text));
    return EXIT_GOOD;
}

const Command config_command = {
    .name = "config",
    .operands = "",
    .summary = "check the configuration, and print each value with its origin",
    .description = "Reads the configuration as the agent would, and looks for daemons without asking them anything.\n"
                   "Each value is a default, from a FILE:LINE, or discovered. A bad configuration exits 2.\n"
                   "\n"
                   "  storvigil config && storvigil reload",
    .prints = true,
    .run = run,
};
