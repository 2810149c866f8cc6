#include "probes/etcd/options.h"

#include <string.h>

#include "probes/etcd/flat_yaml.h"
#include "probes/process.h"

#define CLIENT_TLS "client-transport-security."
#define PEER_TLS "peer-transport-security."

static const struct {
    const char *flag, *variable, *key;
} names[ETCD_OPTION_COUNT] = {
    [ETCD_CONFIG_FILE] = {"config-file", "ETCD_CONFIG_FILE", NULL},
    [ETCD_NAME] = {"name", "ETCD_NAME", "name"},
    [ETCD_DATA_DIR] = {"data-dir", "ETCD_DATA_DIR", "data-dir"},
    [ETCD_WAL_DIR] = {"wal-dir", "ETCD_WAL_DIR", "wal-dir"},
    [ETCD_CLIENT_URLS] = {"listen-client-urls", "ETCD_LISTEN_CLIENT_URLS", "listen-client-urls"},
    [ETCD_HTTP_URLS] = {"listen-client-http-urls", "ETCD_LISTEN_CLIENT_HTTP_URLS", "listen-client-http-urls"},
    [ETCD_METRICS_URLS] = {"listen-metrics-urls", "ETCD_LISTEN_METRICS_URLS", "listen-metrics-urls"},
    [ETCD_QUOTA] = {"quota-backend-bytes", "ETCD_QUOTA_BACKEND_BYTES", "quota-backend-bytes"},
    [ETCD_AUTO_TLS] = {"auto-tls", "ETCD_AUTO_TLS", CLIENT_TLS "auto-tls"},
    [ETCD_CA_FILE] = {"trusted-ca-file", "ETCD_TRUSTED_CA_FILE", CLIENT_TLS "trusted-ca-file"},
    [ETCD_CERT_FILE] = {"cert-file", "ETCD_CERT_FILE", CLIENT_TLS "cert-file"},
    [ETCD_KEY_FILE] = {"key-file", "ETCD_KEY_FILE", CLIENT_TLS "key-file"},
    [ETCD_PEER_CA_FILE] = {"peer-trusted-ca-file", "ETCD_PEER_TRUSTED_CA_FILE", PEER_TLS "trusted-ca-file"},
    [ETCD_PEER_CERT_FILE] = {"peer-cert-file", "ETCD_PEER_CERT_FILE", PEER_TLS "cert-file"},
    [ETCD_PEER_KEY_FILE] = {"peer-key-file", "ETCD_PEER_KEY_FILE", PEER_TLS "key-file"},
};

static const char *flag_of(const char *argument)
{
    return *argument == '-' ? argument + 1 + (argument[1] == '-') : NULL;
}

bool etcd_arguments_serve(const Strings *arguments)
{
    /* A server takes no word before its flags; nor is this one a script that a shell runs under etcd's name. */
    if (arguments->count == 0 || (arguments->count > 1 && !flag_of(arguments->items[1])))
        return false;
    EACH (argument, arguments) {
        const char *flag = flag_of(*argument);
        if (text_equal(flag, "version") || text_equal(flag, "help") || text_equal(flag, "h"))
            return false;
    }
    return true;
}

static void set(EtcdOptions *options, size_t option, const char *value)
{
    text_replace(&options->at[option], value && *value ? value : NULL);
}

void etcd_options_read_command(EtcdOptions *options, const Strings *arguments, const Strings *environment)
{
    for (size_t option = 0; option < ETCD_OPTION_COUNT; option++) {
        const char *value = NULL;
        EACH (variable, environment) {
            const char *rest = text_after(*variable, names[option].variable);
            value = rest && *rest == '=' ? rest + 1 : value;
        }
        for (size_t i = 0; i < arguments->count; i++) {
            const char *rest = text_after(flag_of(arguments->items[i]), names[option].flag);
            if (rest && *rest == '=')
                value = rest + 1;
            else if (rest && !*rest && option == ETCD_AUTO_TLS)
                value = "true";
            else if (rest && !*rest && i + 1 < arguments->count)
                value = arguments->items[++i];
        }
        set(options, option, value);
    }
}

int etcd_options_read_config(EtcdOptions *options, const char *text, size_t length)
{
    AUTO_STRINGS Strings values = {0};
    int r = yaml_flatten(text, length, &values);
    for (size_t option = 0; option < ETCD_OPTION_COUNT; option++)
        if (names[option].key)
            set(options, option, r < 0 ? NULL : environment_get(&values, names[option].key));
    return r;
}

void etcd_options_clear(EtcdOptions *options)
{
    for (size_t option = 0; option < ETCD_OPTION_COUNT; option++)
        free(TAKE(options->at[option]));
}
