/* Our configuration: the main file, conf.d and the list of agents. */
#include <string.h>

#include "agent/cli/fleet.h"
#include "agent/config/config.h"
#include "common/address.h"
#include "tests/fuzz/fuzz.h"

#define DIRECTORY "/fuzz/"

/* What `storvigil config` prints must mean the same when it is pasted back. */
static void require_canonical(const Key *key, const char *word)
{
    AUTO_FREE char *again = NULL;
    Error error = {0};
    require_clean(word);
    REQUIRE(*word && key->parse(word, &again, &error) == 0, word);
    require_same(word, again);
}

static void require_safe(const Config *config)
{
    const Settings *settings = config->settings;
    REQUIRE(settings->interval > 0 && settings->timeout > 0 && settings->host_interval > 0, "a period is 0");
    REQUIRE(*settings->state_dir == '/' && *config->socket == '/', "a path is relative");
    REQUIRE(settings->ceph.command.count > 0, "there is no command");
    EACH (listener, &config->listen)
        REQUIRE(config->plaintext || config->tls.key_file || address_is_loopback(*listener), *listener);
    EACH (entry, &settings->entries) {
        const char *tree = entry->place.at[PLACE_DATA_DIR];
        REQUIRE(settings_entry(settings, entry->name) == entry, entry->name);
        REQUIRE(strlen(entry->name) < NAME_SIZE - NAME_SUFFIX_SIZE, entry->name);
        REQUIRE(tree || entry->kind == KIND_ETCD, entry->name);
        REQUIRE(!tree || (*tree == '/' && tree[1] && !strstr(tree, "/../") && !text_ends_with(tree, "/..")), tree);
    }
}

static bool fuzz_config(Part *parts)
{
    CLEANUP(config_freep) Config *config = NULL;
    Error error = {0};
    pretend_files(parts);
    if (config_load(DIRECTORY "storvigil.yaml", &config, &error) < 0) {
        require_clean(error.text);
        REQUIRE(text_after(error.text, DIRECTORY), error.text);
        return false;
    }
    require_safe(config);
    EACH (block, &config->blocks)
        for (size_t i = 0; i < KEY_COUNT; i++)
            EACH (word, &block->values[i].words)
                require_canonical(&keys[i], *word);
    return true;
}

/* The number of a key, then its value: this spares the fuzzer the YAML around it. */
static bool fuzz_word(Part *parts)
{
    char *word = text_clean(text_trim(parts[1].text));
    const Key *key = &keys[strtoul(parts[0].text, NULL, 10) % KEY_COUNT];
    AUTO_FREE char *canonical = NULL;
    Error error = {0};
    if (!*word)
        return false;
    if (key->parse(word, &canonical, &error) < 0) {
        REQUIRE(error.text[0], word);
        require_clean(error.text);
        return false;
    }
    require_canonical(key, canonical);
    return true;
}

/* The file of `fleet --file`, which must read the same as Windows would save it. */
static bool fuzz_agents(Part *parts)
{
    AUTO_BUFFER Buffer plain = {0}, windows = {0};
    AUTO_STRINGS Strings urls = {0}, again = {0};
    Error error = {0};
    const char *text = parts[0].text;
    buffer_append(&plain, text, parts[0].length);
    if (fleet_parse_list("agents", &plain, false, &urls, &error) < 0) {
        REQUIRE(text_after(error.text, "agents"), error.text);
        require_clean(error.text);
        return false;
    }
    EACH (url, &urls)
        REQUIRE((text_after(*url, "http://") || text_after(*url, "https://")) && !strpbrk(*url, "@?# \r\n"), *url);
    buffer_puts(&windows, text_bom_length(text) ? "" : "\xef\xbb\xbf");
    for (const char *at = text; *at; at++)
        buffer_append(&windows, *at == '\n' ? "\r\n" : at, *at == '\n' ? 2 : 1);
    REQUIRE(fleet_parse_list("agents", &windows, false, &again, &error) == 0 && strings_equal(&urls, &again), text);
    return urls.count > 0;
}

const Parser config_parsers[] = {
    {"config", "config", fuzz_config},
    {"config", "word", fuzz_word},
    {"config", "agents", fuzz_agents},
    {0},
};
