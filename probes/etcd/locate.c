#include "probes/etcd/locate.h"

#include <string.h>
#include <unistd.h>

#include "probes/etcd/url.h"

#define DEFAULT_CLIENT_URL "http://localhost:2379"

typedef struct Locator {
    Place *place;
    PathResolver *resolve;
    const void *context;
} Locator;

static void set_path(const Locator *locator, PlaceField field, const char *path)
{
    AUTO_FREE char *resolved = path ? locator->resolve(locator->context, path) : NULL;
    place_set(locator->place, field, resolved);
}

static void set_url(const Locator *locator, PlaceField field, const char *listeners)
{
    AUTO_FREE char *chosen = etcd_url_choose(listeners);
    EtcdUrl url;
    if (etcd_url_parse(chosen, &url) == 0 && url.socket) {
        AUTO_FREE char *socket = locator->resolve(locator->context, url.socket);
        free(chosen);
        chosen = socket ? xasprintf("%s://%s", url.tls ? "unixs" : "unix", socket) : NULL;
        if (field == PLACE_URL)
            place_set(locator->place, PLACE_SOCKET, socket);
    }
    place_set(locator->place, field, chosen);
}

void etcd_locate(Place *place, const EtcdOptions *options, bool complete, PathResolver *resolve, const void *context)
{
    static const struct {
        EtcdOption option;
        PlaceField field;
    } paths[] = {
        {ETCD_CONFIG_FILE, PLACE_CONFIG_FILE},       {ETCD_WAL_DIR, PLACE_WAL_DIR},
        {ETCD_CA_FILE, PLACE_SERVER_CA_FILE},        {ETCD_CERT_FILE, PLACE_SERVER_CERT_FILE},
        {ETCD_KEY_FILE, PLACE_SERVER_KEY_FILE},      {ETCD_PEER_CA_FILE, PLACE_PEER_CA_FILE},
        {ETCD_PEER_CERT_FILE, PLACE_PEER_CERT_FILE}, {ETCD_PEER_KEY_FILE, PLACE_PEER_KEY_FILE},
    };
    const Locator locator = {place, resolve, context};
    char *const *at = options->at;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        set_path(&locator, paths[i].field, at[paths[i].option]);

    AUTO_FREE char *usual = complete ? xasprintf("%s.etcd", at[ETCD_NAME] ? at[ETCD_NAME] : ETCD_DEFAULT_NAME) : NULL;
    const char *data = at[ETCD_DATA_DIR] ? at[ETCD_DATA_DIR] : usual;
    set_path(&locator, PLACE_DATA_DIR, data);
    place_set(place, PLACE_INNER_DATA_DIR, data && *data == '/' ? data : NULL);

    const char *clients = at[ETCD_CLIENT_URLS] || !complete ? at[ETCD_CLIENT_URLS] : DEFAULT_CLIENT_URL;
    set_url(&locator, PLACE_URL, at[ETCD_HTTP_URLS] ? at[ETCD_HTTP_URLS] : clients);
    set_url(&locator, PLACE_GRPC_URL, at[ETCD_HTTP_URLS] ? clients : NULL);
    set_url(&locator, PLACE_METRICS_URL, at[ETCD_METRICS_URLS]);

    uint64_t quota = 0;
    text_to_u64(at[ETCD_QUOTA], &quota);
    place_set(place, PLACE_QUOTA, quota > 0 ? at[ETCD_QUOTA] : NULL);

    if (text_equal(at[ETCD_AUTO_TLS], "true") && !at[ETCD_CERT_FILE] && place->at[PLACE_DATA_DIR]) {
        AUTO_FREE char *made = xasprintf("%s/fixtures/client/cert.pem", place->at[PLACE_DATA_DIR]);
        place_set(place, PLACE_CA_FILE, made);
    }
}

static void set_client(Place *place, const char *layout, const char *cert, const char *key)
{
    place_set(place, PLACE_LAYOUT, layout);
    place_set(place, PLACE_CA_FILE, place->at[PLACE_SERVER_CA_FILE]);
    place_set(place, PLACE_CERT_FILE, cert);
    place_set(place, PLACE_KEY_FILE, key);
}

void etcd_locate_client(Place *place)
{
    static const struct {
        const char *layout, *directory, *server, *client;
    } installers[] = {
        {"kubeadm", "/etc/kubernetes/pki/etcd/", "server.crt", "healthcheck-client"},
        {"etcdadm", "/etc/etcd/pki/", "server.crt", "etcdctl-etcd-client"},
        {"rke2", "/var/lib/rancher/rke2/server/tls/etcd/", "server-client.crt", "client"},
        {"k3s", "/var/lib/rancher/k3s/server/tls/etcd/", "server-client.crt", "client"},
    };
    const char *server = place->at[PLACE_SERVER_CERT_FILE], *name = server ? strrchr(server, '/') + 1 : NULL;
    AUTO_FREE char *directory = server ? xstrndup(server, (size_t)(name - server)) : NULL;
    /* In its usual directory the certificate may be yet to come; elsewhere, that it is there shows the installer. */
    for (size_t i = 0; server && i < COUNT_OF(installers); i++) {
        AUTO_FREE char *cert = xasprintf("%s%s.crt", directory, installers[i].client),
                       *key = xasprintf("%s%s.key", directory, installers[i].client);
        bool other_rancher = text_equal(installers[i].layout, "rke2") && !strstr(directory, "rke2");
        if (text_equal(name, installers[i].server) && !other_rancher &&
            (text_ends_with(directory, installers[i].directory) || access(cert, F_OK) == 0)) {
            set_client(place, installers[i].layout, cert, key);
            return;
        }
    }
    if (text_after(name, "etcd-serving-"))
        set_client(place, "openshift", place->at[PLACE_PEER_CERT_FILE], place->at[PLACE_PEER_KEY_FILE]);
    else if (text_equal(place->at[PLACE_DATA_DIR], "/var/lib/etcd/default"))
        place_set(place, PLACE_LAYOUT, "debian");
}
