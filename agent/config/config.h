/* The configuration: the main file, then conf.d beside it. */
#pragma once

#include "agent/config/keys.h"
#include "common/text.h"
#include "probes/settings.h"

#define CONFIG_DEFAULT_PATH "/etc/storvigil/storvigil.yaml"
#define DEFAULT_PORT "19926"
#define CONFIG_LISTEN_LIMIT 31

typedef struct Config {
    Settings *settings;
    Strings listen; /* "IP:PORT" or "[IP]:PORT", already checked */
    bool plaintext;
    char *socket;
    struct {
        char *cert_file, *key_file, *client_ca_file;
    } tls;
    Strings expect;
    Strings ignore;

    /* What the fields above were made from. */
    Strings files;       /* in the order read */
    Strings passed_over; /* files in conf.d that look like YAML but are not called *.yaml */
    Blocks blocks;
} Config;

/* A NULL path is the default one, which need not exist. The error is "FILE:LINE: KEY: why". It can block, and may
 * run on a worker thread. */
int config_load(const char *path, Config **ret, Error *error);
void config_free(Config *config);
DEFINE_CLEANUP(Config *, config_free)
