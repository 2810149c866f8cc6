/* etcd's own settings, from the places where etcd and its installers keep them. No I/O. */
#pragma once

#include "common/text.h"

typedef enum EtcdOption {
    ETCD_CONFIG_FILE,
    ETCD_NAME,
    ETCD_DATA_DIR,
    ETCD_WAL_DIR,
    ETCD_CLIENT_URLS,
    ETCD_HTTP_URLS,
    ETCD_METRICS_URLS,
    ETCD_QUOTA,
    ETCD_AUTO_TLS,
    ETCD_CA_FILE,
    ETCD_CERT_FILE,
    ETCD_KEY_FILE,
    ETCD_PEER_CA_FILE,
    ETCD_PEER_CERT_FILE,
    ETCD_PEER_KEY_FILE,
    ETCD_OPTION_COUNT
} EtcdOption;

typedef struct EtcdOptions {
    char *at[ETCD_OPTION_COUNT]; /* NULL where unset or empty */
} EtcdOptions;

/* Whether these are a server's arguments, and not those of `etcd grpc-proxy`, `etcd gateway` or `etcd --version`. */
bool etcd_arguments_serve(const Strings *arguments);
/* Flags win over variables. Where a name repeats, the last wins. */
void etcd_options_read_command(EtcdOptions *options, const Strings *arguments, const Strings *environment);
/* As in etcd, the file replaces all else. It fails as yaml_flatten() does. */
int etcd_options_read_config(EtcdOptions *options, const char *text, size_t length);
void etcd_options_clear(EtcdOptions *options);

/* Past one of these, a function below is -EFBIG. */
#define POD_LIST_LIMIT 512
#define POD_MOUNT_LIMIT 64
#define EXPANSION_LIMIT (256 * KIB)

/* How an installer has etcd started. */
typedef struct Launch {
    Strings arguments;
    Strings environment;       /* "NAME=value" */
    Strings environment_files; /* a unit's, still to be read */
    Strings mounts;            /* a pod's: its own path, then the host's, in pairs */
} Launch;

/* A unit file or a drop-in; `host` stands for %H. These two cut `text` up. */
int launch_read_unit(Launch *launch, char *text, const char *host);
void launch_read_environment(Launch *launch, char *text);
/* A static pod with a container named etcd; else -EBADMSG. */
int launch_read_manifest(Launch *launch, const char *text, size_t length);
/* With variables in the arguments filled in. */
int launch_options(const Launch *launch, EtcdOptions *options);
/* Where the host keeps what the pod calls `path`. The caller frees it. */
char *launch_host_path(const Launch *launch, const char *path);
void launch_clear(Launch *launch);
