#include "agent/config/config.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "agent/config/reader.h"
#include "agent/config/words.h"
#include "common/address.h"
#include "common/file.h"

#define FILE_LIMIT MIB
#define DROP_IN_LIMIT 1024

static int read_file(Config *config, const char *path, Error *error)
{
    AUTO_BUFFER Buffer text = {0};
    AUTO_FREE char *real = realpath(path, NULL);
    int r = text_equal(real, "/dev/null") ? 0 : file_read(AT_FDCWD, path, FILE_LIMIT, &text);
    if (r == -EFBIG)
        return error_set(error, r, "%s: larger than %s, the limit for a configuration file", path, BYTES(FILE_LIMIT));
    if (r < 0)
        return error_set(error, r, "%s: cannot read it: %s", path, r == -EINVAL ? "Not a regular file" : errno_text(r));
    strings_add(&config->files, path);
    return config_read_text(config->files.items[config->files.count - 1], &text, &config->blocks, error);
}

static int read_drop_ins(Config *config, const char *main_path, Error *error)
{
    AUTO_FREE char *copy = xstrdup(main_path), *directory = xasprintf("%s/conf.d", dirname(copy));
    AUTO_STRINGS Strings names = {0};
    int r = directory_list(AT_FDCWD, directory, DROP_IN_LIMIT, &names);
    if (r == -ENOENT)
        return 0;
    if (r == -E2BIG)
        return error_set(error, r, "%s: holds more than %d files", directory, DROP_IN_LIMIT);
    if (r < 0)
        return error_set(error, r, "%s: cannot list it: %s", directory, errno_text(r));
    EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, *name);
        if (**name == '.')
            continue;
        if (text_ends_with(*name, ".yml"))
            strings_add(&config->passed_over, path);
        if (text_ends_with(*name, ".yaml") && (r = read_file(config, path, error)) < 0)
            return r;
    }
    return 0;
}

static void store(const Key *key, const Strings *words, void *field)
{
    if (words->count == 0)
        return;
    const char *word = words->items[0];
    switch (key->shape) {
    case SHAPE_TEXT:
        *(char **)field = xstrdup(word);
        break;
    case SHAPE_FLAG:
        *(bool *)field = text_equal(word, "true");
        break;
    case SHAPE_NUMBER:
        *(unsigned *)field = (unsigned)strtoul(word, NULL, 10);
        break;
    case SHAPE_DURATION:
        duration_parse(word, field);
        break;
    case SHAPE_LIST:
    case SHAPE_COMMAND:
        *(Strings *)field = strings_copy(words);
        break;
    }
}

static void finish_entry(Entry *entry, Section section)
{
    AUTO_FREE char *name = entry->name;
    entry->kind = section == SECTION_ETCD ? KIND_ETCD : KIND_DIR;
    entry->name = xasprintf("%s.%s", kind_name(entry->kind), name);
    place_set(&entry->place, PLACE_SOCKET, url_socket(entry->place.at[PLACE_URL]));
}

static int apply_block(Config *config, const Block *block, Error *error)
{
    Entry *entry = section_has_entries(block->section) ? LIST_ADD(&config->settings->entries) : NULL;
    void *const homes[] = {[HOME_CONFIG] = config, [HOME_SETTINGS] = config->settings, [HOME_ENTRY] = entry};
    for (const Key *key = keys; key < keys + KEY_COUNT; key++) {
        if (!block_holds(block, key))
            continue;
        const Value *value = block_value(block, key);
        if (key->needs && value->spot.file && !block_value(block, key_find(key->section, key->needs))->spot.file)
            return spot_fail(error, value->spot, key->section, key->name, "needs %s beside it", key->needs);
        store(key, &value->words, (char *)homes[key->home] + key->offset);
    }
    if (entry)
        finish_entry(entry, block->section);
    return 0;
}

static Spot spot_of(const Block *block, const char *key)
{
    return block_value(block, key_find(block->section, key))->spot;
}

/* Two owners for one file would each undo the other's repair. */
static int check_overlap(const Blocks *blocks, const Block *block, Error *error)
{
    const char *path = block_word(block, "path"), *owner = block_word(block, "owner");
    for (const Block *other = blocks->items; owner && other < block; other++) {
        if (other->section != SECTION_DIRECTORIES || !text_equal(block_word(other, "repair"), "true"))
            continue;
        const char *other_path = block_word(other, "path"), *other_owner = block_word(other, "owner");
        if (other_owner && !text_equal(owner, other_owner) &&
            (path_within(path, other_path) || path_within(other_path, path)))
            return spot_fail(error, spot_of(block, "path"), block->section, "path",
                             "overlaps %s of the entry \"%s\", which is repaired to another owner", other_path,
                             block_word(other, "name"));
    }
    return 0;
}

/* What only shows once all the files are read. */
static int check_whole(const Config *config, Error *error)
{
    const Block *top = config->blocks.items;
    if (config->listen.count > CONFIG_LISTEN_LIMIT)
        return spot_fail(error, spot_of(top, "listen"), SECTION_TOP, "listen", "has more than %d addresses",
                         CONFIG_LISTEN_LIMIT);
    EACH (listener, &config->listen)
        if (!address_is_loopback(*listener) && !config->tls.cert_file && !config->plaintext)
            return spot_fail(error, spot_of(top, "listen"), SECTION_TOP, "listen",
                             "%s is beyond loopback: set tls, or plaintext: true to serve it unencrypted", *listener);
    EACH (name, &config->expect)
        if (text_after(*name, "dir.") && !settings_entry(config->settings, *name))
            return spot_fail(error, spot_of(top, "expect"), SECTION_TOP, "expect", "%s has no entry in directories",
                             *name);
    EACH (block, &config->blocks)
        if (block->section == SECTION_DIRECTORIES && text_equal(block_word(block, "repair"), "true") &&
            check_overlap(&config->blocks, block, error) < 0)
            return -EINVAL;
    return 0;
}

int config_load(const char *path, Config **ret, Error *error)
{
    CLEANUP(config_freep) Config *config = NEW(Config);
    config->settings = settings_new();
    blocks_add(&config->blocks, SECTION_TOP);

    const char *main_path = path ? path : CONFIG_DEFAULT_PATH;
    int r = read_file(config, main_path, error);
    if (r == 0 || (r == -ENOENT && !path))
        r = read_drop_ins(config, main_path, error);
    for (size_t i = 0; r == 0 && i < config->blocks.count; i++)
        r = apply_block(config, &config->blocks.items[i], error);
    strings_sort_unique(&config->listen);
    if (r == 0)
        r = check_whole(config, error);
    if (r < 0)
        return r;
    *ret = TAKE(config);
    return 0;
}

void config_free(Config *config)
{
    if (!config)
        return;
    settings_unref(config->settings);
    strings_clear(&config->listen);
    free(config->socket);
    free(config->tls.cert_file);
    free(config->tls.key_file);
    free(config->tls.client_ca_file);
    strings_clear(&config->expect);
    strings_clear(&config->ignore);
    strings_clear(&config->files);
    strings_clear(&config->passed_over);
    blocks_clear(&config->blocks);
    free(config);
}
