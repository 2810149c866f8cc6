/* How Ceph and its installers name daemons, sockets and places. No I/O. */
#pragma once

#include "probes/probe.h"

#define CEPH_LIB "/var/lib/ceph"
#define CEPH_LOG "/var/log/ceph"
#define CEPH_RUN "/run/ceph"
#define ROOK_ROOT "/var/lib/rook"
#define MICROCEPH_ROOT "/var/snap/microceph"

typedef struct CephName {
    Kind kind;
    char id[NAME_SIZE];      /* what follows the kind in the target's name */
    char cluster[NAME_SIZE]; /* empty if the name does not show it */
} CephName;

/* Gateways and mirror daemons are clients to Ceph, and have a new socket name at every start. */
static inline bool kind_is_ceph_client(Kind kind)
{
    return kind == KIND_RGW || kind == KIND_RBD_MIRROR || kind == KIND_CEPHFS_MIRROR;
}

/* "osd.3", "client.rgw.r", "radosgw.gateway". False for any other client. */
bool ceph_parse_entity(const char *entity, CephName *ret);
/* "[CLUSTER-]ENTITY[.PID.CCTID].asok". */
bool ceph_parse_socket_name(const char *file, CephName *ret);
/* The systemd unit of a daemon, by packages or cephadm; the second also gives `fsid`, which is otherwise empty. */
#define FSID_SIZE 37
bool ceph_parse_unit(const char *unit, CephName *ret, char fsid[FSID_SIZE]);
/* "rook-ceph-osd-3-HASH-HASH". Only mons and OSDs, because the others keep nothing on the host. */
bool ceph_parse_pod_name(const char *pod, CephName *ret);

/* A UUID other than the nil one. Takes NULL. */
bool ceph_is_fsid(const char *text);

/* Sets what a host path gives away and the place still lacks: the layout, and cephadm's fsid. */
void ceph_place_from_path(Place *place, const char *path);
