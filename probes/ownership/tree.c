#include "probes/ownership/tree.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "common/file.h"

/* What Ceph's daemons write in their data directories. */
static const char *const ceph_written[] = {"store.db", "block",  "block.db", "block.wal", "current", "db",
                                           "db.slow",  "db.wal", "fsid",     "journal",   NULL};

/* What they only read, or replace by a rename. */
static const char *const ceph_read[] = {
    "keyring",
    "config",
    "kv_backend",
    "min_mon_release",
    "external_log_to",
    "bluefs",
    "bfm_*",
    "ceph_fsid",
    "elastic_shared_blobs",
    "magic",
    "mkfs_done",
    "osd_key",
    "ready",
    "require_osd_release",
    "store_version",
    "superblock",
    "type",
    "whoami",
    NULL,
};

/* What installers leave there for themselves, often as root. */
static const char *const ceph_markers[] = {
    "done",   "systemd",         "sysvinit",        "upstart",    "openrc",
    "active", "activate.monmap", "lockbox.keyring", "lost+found", NULL,
};

/* k3s and RKE2 write the first three as root, whoever etcd runs as; OpenShift's operator writes the others. */
static const char *const etcd_markers[] = {"config",     "name",       "tombstone", "revision.json",
                                           "etcd_perf*", "lost+found", NULL};

static const char *const run_by_root[] = {"unit.*", "*.run", NULL};

static bool matches(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

void tree_clear(Tree *tree)
{
    closep(&tree->fd);
    free(TAKE(tree->path));
    free(TAKE(tree->own_file));
}

static Need log_need(const Tree *tree, const char *name)
{
    const char *rest = tree->own_file ? text_after(name, tree->own_file) : NULL;
    if (!rest)
        return NEED_FOREIGN;
    if (*rest == '\0')
        return NEED_LITTLE;
    return *rest == '.' || *rest == '-' ? NEED_NONE : NEED_FOREIGN;
}

Need tree_need(const Tree *tree, const char *name)
{
    switch (tree->role) {
    case ROLE_CEPH_DATA:
        if (matches(ceph_written, name))
            return NEED_VITAL;
        if (matches(ceph_read, name))
            return NEED_TO_READ;
        return matches(ceph_markers, name) ? NEED_NONE : NEED_LITTLE;
    case ROLE_ETCD_DATA:
        if (text_equal(name, "member"))
            return NEED_VITAL;
        return matches(etcd_markers, name) ? NEED_NONE : NEED_LITTLE;
    case ROLE_LOGS:
        return log_need(tree, name);
    case ROLE_SHARED:
        return text_equal(name, tree->own_file) ? NEED_NONE : NEED_FOREIGN;
    case ROLE_FILE:
        return text_equal(name, tree->own_file) ? NEED_VITAL : NEED_FOREIGN;
    default:
        return NEED_VITAL;
    }
}

Need tree_entry_need(const Tree *tree, Need inherited, const struct statx *entry)
{
    if (tree->role == ROLE_PLAIN || tree->role == ROLE_FILE)
        return inherited;
    /* Anyone may follow a link, and a file's user has no need of its group. */
    if (S_ISLNK(entry->stx_mode))
        return NEED_NONE;
    if (inherited == NEED_TO_READ)
        return mode_allows(entry, tree->owner, R_OK) ? NEED_LITTLE : NEED_VITAL;
    return inherited == NEED_VITAL && entry->stx_uid == tree->owner.uid ? NEED_LITTLE : inherited;
}

bool mode_allows(const struct statx *entry, Owner owner, unsigned access)
{
    unsigned shift = 0;
    if (entry->stx_uid == owner.uid)
        shift = 6;
    else if (entry->stx_gid == owner.gid)
        shift = 3;
    return owner.uid == 0 || ((entry->stx_mode >> shift) & access) == access;
}

bool tree_top_is_wrong(const Tree *tree, const struct statx *top)
{
    if (tree_is_shared(tree))
        return top->stx_uid != tree->owner.uid && !mode_allows(top, tree->owner, W_OK | X_OK);
    return tree->role != ROLE_FILE && !is_owned_by(top, tree->owner);
}

bool tree_is_run_by_root(const Tree *tree, int directory, bool at_top, const char *name)
{
    struct stat status;
    return matches(run_by_root, name) && ((at_top && tree->role == ROLE_CEPH_DATA) ||
                                          fstatat(directory, "unit.run", &status, AT_SYMLINK_NOFOLLOW) == 0);
}
