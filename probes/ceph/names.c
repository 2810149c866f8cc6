#include "probes/ceph/names.h"

#include <ctype.h>
#include <string.h>

#include "common/file.h"

#define DIGITS "0123456789"
/* A context ID is an address in the daemon's heap; no octet of a mon named after its IP address is that long. */
#define CCTID_DIGITS 7

static const struct {
    const char *word;
    Kind kind;
} types[] = {
    {"mon", KIND_MON},
    {"mgr", KIND_MGR},
    {"osd", KIND_OSD},
    {"mds", KIND_MDS},
    {"rgw", KIND_RGW},
    {"radosgw", KIND_RGW},
    {"rbd-mirror", KIND_RBD_MIRROR},
    {"cephfs-mirror", KIND_CEPHFS_MIRROR},
    {"fs-mirror", KIND_CEPHFS_MIRROR},
};

bool ceph_parse_entity(const char *entity, CephName *ret)
{
    const char *client = text_after(entity, "client.");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *rest = text_after(client ? client : entity, types[i].word);
        if (!rest || (client && !kind_is_ceph_client(types[i].kind)))
            continue;
        /* Rook's one cephfs-mirror is plain "client.fs-mirror". */
        const char *id = client && !*rest ? client : *rest == '.' ? rest + 1 : "";
        if (!*id)
            continue;
        *ret = (CephName){.kind = types[i].kind};
        TEXT_COPY(ret->id, id);
        return true;
    }
    return false;
}

/* Cuts off the last dot-separated field and returns it, or "" if there is only one. */
static const char *cut_field(char *text)
{
    char *dot = strrchr(text, '.');
    if (!dot)
        return "";
    *dot = '\0';
    return dot + 1;
}

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, DIGITS)];
}

static bool parse_socket_entity(const char *text, CephName *ret)
{
    AUTO_FREE char *entity = xstrdup(text);
    const char *cctid = cut_field(entity), *pid = cut_field(entity);
    bool long_cctid = is_number(cctid) && strlen(cctid) >= CCTID_DIGITS;
    if (is_number(cctid) && is_number(pid) && ceph_parse_entity(entity, ret) &&
        (long_cctid || kind_is_ceph_client(ret->kind)))
        return true;
    /* A mirror daemon's connection to each cluster has a socket too: ENTITY.PID.CLUSTER.CCTID. */
    if (long_cctid && is_number(cut_field(entity)) && ceph_parse_entity(entity, ret) && ret->kind > KIND_RGW)
        return false;
    return ceph_parse_entity(text, ret);
}

bool ceph_parse_socket_name(const char *file, CephName *ret)
{
    if (!text_ends_with(file, ".asok"))
        return false;
    AUTO_FREE char *stem = xstrndup(file, strlen(file) - strlen(".asok"));
    const char *dash = memrchr(stem, '-', strcspn(stem, "."));
    if (!parse_socket_entity(dash ? dash + 1 : stem, ret))
        return false;
    text_copy(ret->cluster, dash && dash - stem < NAME_SIZE ? (size_t)(dash - stem) + 1 : 1, stem);
    return true;
}

bool ceph_parse_unit(const char *unit, CephName *ret, char fsid[FSID_SIZE])
{
    const char *at = strchr(unit, '@');
    if (!at || !text_ends_with(at, ".service"))
        return false;
    AUTO_FREE char *template = xstrndup(unit, (size_t)(at - unit));
    AUTO_FREE char *instance = xstrndup(at + 1, strlen(at + 1) - strlen(".service"));
    const char *type = text_equal(template, "cephfs-mirror") ? template : text_after(template, "ceph-");
    if (!type)
        return false;
    text_copy(fsid, FSID_SIZE, ceph_is_fsid(type) ? type : "");
    if (*fsid)
        return ceph_parse_entity(instance, ret);

    /* "ceph-volume@lvm-ID-UUID" activates an OSD at boot, and only then is the OSD's own unit enabled. */
    char *id = instance;
    if (text_equal(type, "volume")) {
        char *rest = instance;
        strsep(&rest, "-");
        id = strsep(&rest, "-");
        type = "osd";
        if (!id || !is_number(id))
            return false;
    }
    AUTO_FREE char *entity = xasprintf("%s.%s", type, id), *client = xasprintf("client.%s", id);
    if (!ceph_parse_entity(entity, ret))
        return false;
    CephName own;
    if (ceph_parse_entity(client, &own) && own.kind == ret->kind)
        *ret = own;
    return true;
}

bool ceph_parse_pod_name(const char *pod, CephName *ret)
{
    AUTO_FREE char *copy = xstrdup(text_after(pod, "rook-ceph-"));
    char *rest = copy;
    const char *type = strsep(&rest, "-"), *id = strsep(&rest, "-"), *replica_set = strsep(&rest, "-");
    /* A mon's canary and an OSD's prepare job have more parts. */
    if (!replica_set || !rest || strchr(rest, '-'))
        return false;
    AUTO_FREE char *entity = xasprintf("%s.%s", type, id);
    return ceph_parse_entity(entity, ret) && (ret->kind == KIND_MON || (ret->kind == KIND_OSD && is_number(id)));
}

/* A UUID other than the nil one, which is how Ceph says that it has no fsid yet. */
static bool starts_with_fsid(const char *text)
{
    for (size_t i = 0; i < FSID_SIZE - 1; i++)
        if (i == 8 || i == 13 || i == 18 || i == 23 ? text[i] != '-' : !isxdigit((unsigned char)text[i]))
            return false;
    return strspn(text, "0-") < FSID_SIZE - 1;
}

bool ceph_is_fsid(const char *text)
{
    return text && starts_with_fsid(text) && !text[FSID_SIZE - 1];
}

void ceph_place_from_path(Place *place, const char *path)
{
    Place shown = {0};
    const char *below = path_within(path, CEPH_LIB) ? path_within(path, CEPH_LIB) : path_within(path, CEPH_RUN);
    if (path_within(path, ROOK_ROOT))
        place_set(&shown, PLACE_LAYOUT, "rook");
    else if (path_within(path, MICROCEPH_ROOT))
        place_set(&shown, PLACE_LAYOUT, "microceph");
    else if (below)
        place_set(&shown, PLACE_LAYOUT, "package");

    /* cephadm's sockets and data directories lie directly in a directory named after the fsid. */
    const char *end = strrchr(path, '/'), *start = end ? memrchr(path, '/', (size_t)(end - path)) : NULL;
    if (start && end - start == FSID_SIZE && starts_with_fsid(start + 1)) {
        place_set(&shown, PLACE_LAYOUT, "cephadm");
        shown.at[PLACE_FSID] = xstrndup(start + 1, FSID_SIZE - 1);
    }
    place_fill(place, &shown);
    place_clear(&shown);
}
