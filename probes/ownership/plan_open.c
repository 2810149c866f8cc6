/* Opens trees, and decides which of them may be changed. */
#include <fcntl.h>
#include <fnmatch.h>

#include "common/file.h"
#include "probes/ownership/guard.h"
#include "probes/ownership/plan.h"
#include "probes/ownership/route.h"

/* Where repair is allowed with no configuration. A daemon names its own directories, so the patterns keep it from
 * naming a whole root, which holds other things too. */
static const struct {
    bool ceph;
    const char *path;
    const char *below;
} roots[] = {
    {true, "/var/lib/ceph", "/*/*"},
    {true, "/var/lib/ceph", "/crash"},
    {true, "/var/log/ceph", "*"},
    {true, "/run/ceph", "*"},
    {true, "/var/lib/rook", "/*/*"},
    {true, "/var/lib/rook", "/exporter"},
    {true, "/var/snap/microceph/common/data", "/*/*"},
    {false, "/var/lib/etcd", "*"},
    {false, "/var/lib/rancher/k3s/server/db/etcd", "*"},
    {false, "/var/lib/rancher/rke2/server/db/etcd", "*"},
};

static bool is_below(const char *path, const char *root, const char *pattern)
{
    const char *rest = path_within(path, root);
    return rest && fnmatch(pattern, rest, 0) == 0;
}

/* Root may have moved a root elsewhere and left a link. */
static bool is_below_linked(const char *path, const char *root, const char *pattern)
{
    CLEANUP(route_clear) Route route;
    return route_open(root, &route) == 0 && !route.loose_link && !route.file && is_below(path, route.path, pattern);
}

static bool is_below_some_root(const char *path, const Target *target, const Settings *settings,
                               bool (*test)(const char *, const char *, const char *))
{
    const Entry *entry = settings_entry(settings, target->name);
    bool ceph = kind_is_ceph(target->kind);
    if (entry && entry->place.at[PLACE_DATA_DIR] && test(path, entry->place.at[PLACE_DATA_DIR], "*"))
        return true;
    EACH (root, &settings->ceph.data_roots)
        if (ceph && test(path, *root, "/*"))
            return true;
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (roots[i].ceph == ceph && test(path, roots[i].path, roots[i].below))
            return true;
    return false;
}

/* Either account can start a program under the other's name, and must not be handed the other's data for it. */
static bool is_other_daemons_account(const Target *target, uid_t uid)
{
    bool ceph = kind_is_ceph(target->kind);
    Owner other;
    Error error;
    return (!ceph && uid == CEPH_CONTAINER_UID) ||
           (owner_parse(ceph ? "etcd" : "ceph", &other, &error) == 0 && other.uid == uid);
}

/* An account becomes the expected one only once the daemon has answered under it. Until then it is using the files. */
static bool runs_as_another(const Process *process, Owner owner)
{
    return process->pid && process->owner.uid != 0 && process->owner.uid != owner.uid;
}

static int refuse_route(const Route *route, const Mounts *mounts, Error *error)
{
    if (route->loose_link)
        return error_set(error, -EPERM, "%s is a link that a user other than root controls; name the real directory",
                         route->loose_link);
    if (mounts->count == 0)
        return error_set(error, -EIO, "%s may be a system directory: the mount table in /proc is unreadable or over %s",
                         route->path, BYTES(MOUNTINFO_LIMIT));
    if (route_is_system(route, mounts))
        return error_set(error, -EDOM, "%s is a system directory", route->path);
    return 0;
}

static void open_on_host(Tree *tree, const Plan *plan, const Target *target, const Settings *settings,
                         const Mounts *mounts)
{
    CLEANUP(route_clear) Route route;
    struct stat top = {0};
    tree->fd = route_open(tree->path, &route);
    if (tree->fd == 0 && (route.file || fstat(route.fd, &top) < 0))
        tree->fd = -ENOTDIR;
    if (tree->fd < 0)
        return;

    if (refuse_route(&route, mounts, &tree->refusal) < 0)
        /* Messages are public, and must not list a directory just because some user pointed at it. */
        tree->top_only = tree->top_only || top.st_uid != tree->owner.uid;
    else if (!is_below_some_root(route.path, target, settings, is_below) &&
             !is_below_some_root(route.path, target, settings, is_below_linked))
        error_set(&tree->refusal, 0, "%s is outside the usual places, ceph.data_roots and any configured data_dir",
                  route.path);
    else if (plan->basis == BASIS_RAN_AS && is_other_daemons_account(target, tree->owner.uid))
        error_set(&tree->refusal, 0, "it ran as %s, another daemon's account; configure its owner",
                  OWNER_TEXT(tree->owner));
    else if (plan->basis != BASIS_CONFIGURED && runs_as_another(&target->process, tree->owner))
        error_set(&tree->refusal, 0, "the daemon now runs as %s; if it should, configure that owner",
                  OWNER_TEXT(target->process.owner));
    tree->keep_top = tree_is_shared(tree) && plan->basis != BASIS_CONFIGURED && top.st_uid != tree->owner.uid &&
                     settings_is_daemon_account(settings, top.st_uid);
    tree->fd = take_fd(&route.fd);
}

void plan_open(Plan *plan, const Target *target, const Settings *settings)
{
    AUTO_MOUNTS Mounts mounts = {0};
    mounts_read(0, &mounts);
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        Tree *tree = &plan->trees[i];
        pid_t pid = 0;
        const char *inner = place_inner_path(tree->path, &pid);
        if (inner) {
            tree->fd = process_open(pid, inner, O_PATH | O_DIRECTORY);
            error_set(&tree->refusal, 0, "%s exists only inside the daemon's container", inner);
        } else {
            open_on_host(tree, plan, target, settings, &mounts);
        }
        if (tree_is_shared(tree) && (tree->fd == -ENOENT || tree->fd == -ENOTDIR))
            tree_clear(tree);
        else
            plan->trees[kept++] = *tree;
    }
    plan->count = kept;
}

int tree_open_named(const char *path, Owner owner, Tree *tree, Error *error)
{
    *tree = (Tree){.owner = owner, .fd = -1};
    AUTO_FREE char *here = *path == '/' ? xstrdup("") : getcwd(NULL, 0);
    if (!here || !*path)
        return error_set(error, -ENOENT, "there is no directory \"%s\"", path);
    AUTO_FREE char *absolute = xasprintf("%s/%s", here, path);
    if (path_is_system(absolute))
        return error_set(error, -EDOM, "%s is a system directory, or is in one", path);

    CLEANUP(route_clear) Route route;
    int r = route_open(absolute, &route);
    if (r < 0)
        return error_set(error, r, "cannot open %s: %s", path, errno_text(r));
    AUTO_MOUNTS Mounts mounts = {0};
    mounts_read(0, &mounts);
    r = refuse_route(&route, &mounts, error);
    if (r < 0)
        return r;
    tree->role = route.file ? ROLE_FILE : ROLE_PLAIN;
    tree->own_file = TAKE(route.file);
    tree->path = TAKE(route.path);
    tree->fd = take_fd(&route.fd);
    return 0;
}
