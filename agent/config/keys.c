#include "agent/config/keys.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "agent/config/config.h"
#include "agent/config/words.h"
#include "agent/hook/socket_path.h"

#define CONFIG(field) .home = HOME_CONFIG, .offset = offsetof(Config, field)
#define SETTINGS(field) .home = HOME_SETTINGS, .offset = offsetof(Settings, field)
#define ENTRY(field) .home = HOME_ENTRY, .offset = offsetof(Entry, field)
#define PLACE(field) ENTRY(place.at[PLACE_##field])
#define KEY(in, key, form, parser, ...)                                                                    \
    {                                                                                                      \
        .section = SECTION_##in, .name = (key), .shape = SHAPE_##form, .parse = word_##parser, __VA_ARGS__ \
    }

const Key keys[] = {
    KEY(TOP, "listen", LIST, listener, CONFIG(listen), .fallback = "127.0.0.1:" DEFAULT_PORT),
    KEY(TOP, "plaintext", FLAG, flag, CONFIG(plaintext), .fallback = "false"),
    KEY(TOP, "socket", TEXT, socket, CONFIG(socket), .fallback = DEFAULT_SOCKET_PATH),
    KEY(TOP, "state_dir", TEXT, path, SETTINGS(state_dir), .fallback = "/var/lib/storvigil"),
    KEY(TOP, "interval", DURATION, duration, SETTINGS(interval), .fallback = "1s"),
    KEY(TOP, "timeout", DURATION, duration, SETTINGS(timeout), .fallback = "3s"),
    KEY(TOP, "hung_after", DURATION, duration, SETTINGS(hung_after), .fallback = "30s"),
    KEY(TOP, "busy_limit", DURATION, duration, SETTINGS(busy_limit), .fallback = "1h"),
    KEY(TOP, "host_interval", DURATION, duration, SETTINGS(host_interval), .fallback = "10s"),
    KEY(TOP, "walk_interval", DURATION, duration, SETTINGS(walk_interval), .fallback = "1h"),
    KEY(TOP, "retire_after", DURATION, duration, SETTINGS(retire_after), .fallback = "1h"),
    KEY(TOP, "discover", FLAG, flag, SETTINGS(discover), .fallback = "true"),
    KEY(TOP, "expect", LIST, target, CONFIG(expect)),
    KEY(TOP, "ignore", LIST, pattern, CONFIG(ignore)),
    KEY(TOP, "repair", FLAG, flag, SETTINGS(repair), .fallback = "false"),

    KEY(CEPH, "socket_dirs", LIST, path, SETTINGS(ceph.socket_dirs)),
    KEY(CEPH, "data_roots", LIST, tree, SETTINGS(ceph.data_roots)),
    KEY(CEPH, "allow_loop_devices", FLAG, flag, SETTINGS(ceph.allow_loop_devices), .fallback = "false"),
    KEY(CEPH, "counters", FLAG, flag, SETTINGS(ceph.counters), .fallback = "false"),
    KEY(CEPH, "command", COMMAND, text, SETTINGS(ceph.command), .fallback = "ceph"),
    KEY(CEPH, "owner", TEXT, owner, SETTINGS(ceph.owner)),

    KEY(TLS, "cert_file", TEXT, path, CONFIG(tls.cert_file), .needs = "key_file"),
    KEY(TLS, "key_file", TEXT, path, CONFIG(tls.key_file), .needs = "cert_file"),
    KEY(TLS, "client_ca_file", TEXT, path, CONFIG(tls.client_ca_file), .needs = "cert_file"),

    KEY(ETCD, "name", TEXT, name, ENTRY(name)),
    KEY(ETCD, "url", TEXT, etcd_url, PLACE(URL)),
    KEY(ETCD, "metrics_url", TEXT, metrics_url, PLACE(METRICS_URL)),
    KEY(ETCD, "ca_file", TEXT, path, PLACE(CA_FILE)),
    KEY(ETCD, "cert_file", TEXT, path, PLACE(CERT_FILE), .needs = "key_file"),
    KEY(ETCD, "key_file", TEXT, path, PLACE(KEY_FILE), .needs = "cert_file"),
    KEY(ETCD, "user", TEXT, user, PLACE(USER), .needs = "password_file"),
    KEY(ETCD, "password_file", TEXT, path, PLACE(PASSWORD_FILE), .needs = "user"),
    KEY(ETCD, "data_dir", TEXT, tree, PLACE(DATA_DIR)),
    KEY(ETCD, "owner", TEXT, owner, PLACE(OWNER)),
    KEY(ETCD, "desired_members", NUMBER, members, ENTRY(desired_members)),
    KEY(ETCD, "desired_version", TEXT, version, ENTRY(desired_version)),
    KEY(ETCD, "retries", NUMBER, retries, ENTRY(retries), .fallback = "5"),

    KEY(DIRECTORIES, "name", TEXT, name, ENTRY(name), .needs = "path"),
    KEY(DIRECTORIES, "path", TEXT, tree, PLACE(DATA_DIR)),
    KEY(DIRECTORIES, "owner", TEXT, owner, PLACE(OWNER)),
    KEY(DIRECTORIES, "repair", FLAG, flag, ENTRY(repair), .fallback = "false"),
};

const char *section_name(Section section)
{
    static const char *const names[] = {"", "ceph", "tls", "etcd", "directories"};
    return names[section];
}

const Key *key_find(Section section, const char *name)
{
    for (const Key *key = keys; key < keys + KEY_COUNT; key++)
        if (key->section == section && text_equal(key->name, name))
            return key;
    return NULL;
}

#define KEY_SIZE 32

/* Levenshtein's, blind to letter case. A key's first word alone, such as "password", counts as one edit. */
static size_t distance(const char *typed, const char *key)
{
    const char *rest = text_after(key, typed);
    if (rest && *rest == '_')
        return 1;
    size_t length = strnlen(key, KEY_SIZE - 1), row[KEY_SIZE];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)typed[i]) != key[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

int key_explain_unknown(Section section, const char *name, Error *error)
{
    AUTO_STRINGS Strings known = {0};
    for (const Key *key = keys; key < keys + KEY_COUNT; key++)
        if (key->section == section)
            strings_add(&known, key->name);
    for (Section other = SECTION_CEPH; section == SECTION_TOP && other < SECTION_COUNT; other++)
        strings_add(&known, section_name(other));

    const char *nearest = NULL;
    size_t least = 2 + strnlen(name, KEY_SIZE) / 4;
    EACH (key, &known) {
        size_t edits = distance(name, *key);
        if (edits < least) {
            least = edits;
            nearest = *key;
        }
    }
    if (nearest)
        return error_set(error, -EINVAL, "unknown key; did you mean %s?", nearest);
    for (Section other = SECTION_TOP; other < SECTION_COUNT; other++)
        if (key_find(other, name))
            return error_set(error, -EINVAL, "unknown key here; it belongs %s%s",
                             other == SECTION_TOP ? "at the top level" : "under ", section_name(other));
    return error_set(error, -EINVAL, "unknown key; storvigil.yaml(5) lists them");
}

int spot_fail(Error *error, Spot spot, Section section, const char *key, const char *format, ...)
{
    char why[sizeof(error->text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof(why), format, arguments);
    va_end(arguments);
    return error_set(error, -EINVAL, "%s:%zu: %s%s%.64s: %s", spot.file, spot.line, section_name(section),
                     key && section != SECTION_TOP ? "." : "", key ? key : "", why);
}

bool block_holds(const Block *block, const Key *key)
{
    return block->section == (section_has_entries(key->section) ? key->section : SECTION_TOP);
}

const char *block_word(const Block *block, const char *key)
{
    const Strings *words = &block_value(block, key_find(block->section, key))->words;
    return words->count > 0 ? words->items[0] : NULL;
}

Block *blocks_add(Blocks *blocks, Section section)
{
    Block *block = LIST_ADD(blocks);
    block->section = section;
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (keys[i].fallback && block_holds(block, &keys[i]))
            strings_add(&block->values[i].words, keys[i].fallback);
    return block;
}

void blocks_clear(Blocks *blocks)
{
    EACH (block, blocks)
        for (size_t i = 0; i < KEY_COUNT; i++)
            strings_clear(&block->values[i].words);
    free(blocks->items);
    *blocks = (Blocks){0};
}
