/* What kind of thing a target is, and where its parts are. */
#pragma once

#include <stdbool.h>

typedef enum Kind {
    KIND_MON,
    KIND_MGR,
    KIND_OSD,
    KIND_MDS,
    KIND_RGW,
    KIND_RBD_MIRROR,
    KIND_CEPHFS_MIRROR,
    KIND_ETCD,
    KIND_DIR,
    KIND_COUNT
} Kind;

const char *kind_name(Kind kind); /* "osd", "rbd-mirror", "dir" */
/* The kind that a target's name starts with, up to its first dot. -EINVAL if there is none. */
int kind_of_name(const char *target, Kind *ret);
static inline bool kind_is_ceph(Kind kind)
{
    return kind < KIND_ETCD;
}

/* Daemons that hold no data, and so move between nodes. */
static inline bool kind_retires(Kind kind)
{
    return kind_is_ceph(kind) && kind != KIND_MON && kind != KIND_OSD;
}

/* Identifier, key in the status and the state file, and whether the status shows it.
 *
 * Paths are absolute and ready for the agent to open: the host's own path where there is one, else one below
 * /proc/PID/root, which is forgotten with that process. No field holds a secret. */
#define PLACE_FIELDS(X)                                                                                         \
    X(LAYOUT, "layout", true)                /* package, cephadm, rook, microceph, debian, kubeadm, k3s, … */ \
    X(FSID, "fsid", true)                    /* Ceph only */                                                    \
    X(CLUSTER, "cluster", true)              /* Ceph's cluster name, where it is known for sure */              \
    X(DATA_DIR, "dataDir", true)             /* a directory target's path too */                                \
    X(INNER_DATA_DIR, "innerDataDir", false) /* the same, as the process names it */                            \
    X(WAL_DIR, "walDir", false)              /* etcd's, if it is apart */                                       \
    X(LOG_DIR, "logDir", false)              /* these three are shared with other daemons */                    \
    X(CRASH_DIR, "crashDir", false)                                                                             \
    X(RUN_DIR, "runDir", false)                                                                                 \
    X(LOG_FILE, "logFile", false)                                                                               \
    X(SOCKET, "socket", true)     /* Ceph's admin socket, or the file behind etcd's unix:// URL */              \
    X(FOUND_IN, "foundIn", false) /* the socket_dirs or data_roots entry that led here, as it was written */    \
    X(CGROUP, "cgroup", true)     /* the last process's, as /proc names it */                                   \
    X(POD, "pod", false)          /* a directory that exists for as long as the daemon's pod does */            \
    X(OWNER, "owner", false)      /* configured: "UID:GID" in numbers */                                        \
    X(RAN_AS, "ranAs", false)     /* the last non-root "UID:GID" seen; "0:0" if only ever root */               \
    X(URL, "url", true)           /* where etcd answers HTTP */                                                 \
    X(GRPC_URL, "grpcUrl", true)  /* its client URL, if that is another */                                      \
    X(METRICS_URL, "metricsUrl", true)                                                                          \
    X(CONFIG_FILE, "configFile", false) /* the file that etcd's settings came from */                           \
    X(QUOTA, "quota", false)            /* etcd's quota-backend-bytes, if it is set */                          \
    X(CA_FILE, "caFile", false)         /* these five are what we present to etcd */                            \
    X(CERT_FILE, "certFile", false)                                                                             \
    X(KEY_FILE, "keyFile", false)                                                                               \
    X(USER, "user", false)                                                                                      \
    X(PASSWORD_FILE, "passwordFile", false)                                                                     \
    X(SERVER_CA_FILE, "serverCaFile", false) /* these six are etcd's own */                                     \
    X(SERVER_CERT_FILE, "serverCertFile", false)                                                                \
    X(SERVER_KEY_FILE, "serverKeyFile", false)                                                                  \
    X(PEER_CA_FILE, "peerCaFile", false)                                                                        \
    X(PEER_CERT_FILE, "peerCertFile", false)                                                                    \
    X(PEER_KEY_FILE, "peerKeyFile", false)

typedef enum PlaceField {
#define X(id, key, shown) PLACE_##id,
    PLACE_FIELDS(X)
#undef X
    PLACE_COUNT
} PlaceField;

/* Each field is a string that the place owns, or NULL where it is not known. */
typedef struct Place {
    char *at[PLACE_COUNT];
} Place;

const char *place_key(PlaceField field);
bool place_is_shown(PlaceField field);

void place_set(Place *place, PlaceField field, const char *value);
/* Copies into `place` the fields of `from` that it lacks. */
void place_fill(Place *place, const Place *from);
bool place_equal(const Place *a, const Place *b);
void place_clear(Place *place);
