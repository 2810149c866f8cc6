#include "probes/ownership/plan.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "common/file.h"
#include "probes/ownership/guard.h"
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

bool layout_is(const Target *target, const char *layout)
{
    return text_equal(target->place.at[PLACE_LAYOUT], layout);
}

/* For a path below /proc/PID/root, what that process calls it. */
static const char *inner_path(const char *path, pid_t *ret_pid)
{
    const char *number = text_after(path, "/proc/");
    char *end = NULL;
    *ret_pid = number ? (pid_t)strtol(number, &end, 10) : 0;
    return *ret_pid > 0 ? path_within(end, "/root") : NULL;
}

int place_status(const char *path, struct statx *ret)
{
    pid_t pid = 0;
    const char *inner = inner_path(path, &pid);
    AUTO_CLOSE int fd = inner ? process_open(pid, inner, O_PATH) : -1;
    if (inner && fd < 0)
        return fd;
    return statx(fd, inner ? "" : path, inner ? AT_EMPTY_PATH : 0, STATX_BASIC_STATS, ret) < 0 ? -errno : 0;
}

static bool place_is_system(const char *path)
{
    pid_t pid = 0;
    const char *inner = inner_path(path, &pid);
    return path_is_system(inner ? inner : path);
}

static bool read_owner(const char *text, Owner *ret)
{
    Error error;
    return text && owner_parse(text, ret, &error) == 0;
}

/* `chown USER` leaves root's group on a directory, which the daemon's own files never have. */
static Owner owner_of_directory(const struct statx *top)
{
    Owner owner = {top->stx_uid, top->stx_gid};
    AUTO_FREE char *user = xasprintf("%u", owner.uid);
    if (owner.gid == 0 && !read_owner(user, &owner))
        owner.gid = owner.uid;
    return owner;
}

static bool installer_runs_it_as_root(const Target *target)
{
    static const char *const layouts[] = {"kubeadm", "etcdadm", "k3s", "rke2", "openshift", "microceph"};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layout_is(target, layouts[i]))
            return true;
    return false;
}

static Basis find_owner(const Target *target, const Settings *settings, const struct statx *top, Owner *ret)
{
    if (read_owner(target->place.at[PLACE_OWNER], ret))
        return BASIS_CONFIGURED;
    bool seen = read_owner(target->place.at[PLACE_RAN_AS], ret);
    if (seen && ret->uid != 0)
        return BASIS_RAN_AS;
    if (settings_is_daemon_account(settings, top->stx_uid)) {
        *ret = owner_of_directory(top);
        return BASIS_DIRECTORY;
    }
    *ret = (Owner){0, 0};
    return top->stx_uid == 0 && (seen || installer_runs_it_as_root(target)) ? BASIS_ROOT : BASIS_UNKNOWN;
}

static void add_tree(Plan *plan, Role role, const char *path, const char *own_file)
{
    if (!path || place_is_system(path))
        return;
    plan->trees[plan->count++] = (Tree){
        .role = role,
        .path = xstrdup(path),
        .own_file = xstrdup(own_file ? basename(own_file) : NULL),
        .owner = plan->owner,
        .fd = -EBADF,
        .top_only = (role == ROLE_LOGS || role == ROLE_SHARED) && !own_file,
    };
}

static void add_ceph_trees(Plan *plan, const Target *target)
{
    char *const *at = target->place.at;
    bool client = target->kind >= KIND_RGW;
    AUTO_FREE char *usual_log = xasprintf("%s-%s%.*s.log", at[PLACE_CLUSTER] ? at[PLACE_CLUSTER] : "ceph",
                                          client ? "client." : "", (int)strcspn(target->name, "@"), target->name);
    add_tree(plan, ROLE_CEPH_DATA, at[PLACE_DATA_DIR], NULL);
    add_tree(plan, ROLE_LOGS, at[PLACE_LOG_DIR], at[PLACE_LOG_FILE] ? at[PLACE_LOG_FILE] : usual_log);
    add_tree(plan, ROLE_SHARED, at[PLACE_CRASH_DIR], NULL);
    add_tree(plan, ROLE_SHARED, at[PLACE_RUN_DIR], at[PLACE_SOCKET]);
}

int plan_make(const Target *target, const Settings *settings, Plan *plan)
{
    const char *data = target->place.at[PLACE_DATA_DIR], *wal = target->place.at[PLACE_WAL_DIR];
    *plan = (Plan){0};
    int r = place_status(data, &plan->top);
    if (r < 0)
        return r;
    if (!S_ISDIR(plan->top.stx_mode))
        return -ENOTDIR;
    plan->basis = find_owner(target, settings, &plan->top, &plan->owner);
    if (plan->basis == BASIS_UNKNOWN || plan->basis == BASIS_ROOT)
        return 0;
    if (place_is_system(data))
        return -EDOM;

    if (kind_is_ceph(target->kind)) {
        add_ceph_trees(plan, target);
    } else if (target->kind == KIND_ETCD) {
        add_tree(plan, ROLE_ETCD_DATA, data, NULL);
        add_tree(plan, ROLE_ETCD_WAL, wal, NULL);
    } else {
        add_tree(plan, ROLE_PLAIN, data, NULL);
    }
    return 0;
}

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
    Owner other;
    if (kind_is_ceph(target->kind))
        return read_owner("etcd", &other) && other.uid == uid;
    return uid == CEPH_CONTAINER_UID || (read_owner("ceph", &other) && other.uid == uid);
}

static int refuse_route(const Route *route, Error *error)
{
    if (route->loose_link)
        return error_set(error, -EPERM, "%s is a link that a user other than root controls; name the real directory",
                         route->loose_link);
    if (route_is_system(route))
        return error_set(error, -EDOM, "%s is a system directory", route->path);
    return 0;
}

static void open_on_host(Tree *tree, const Plan *plan, const Target *target, const Settings *settings)
{
    CLEANUP(route_clear) Route route;
    struct stat top = {0};
    tree->fd = route_open(tree->path, &route);
    if (tree->fd == 0 && (route.file || fstat(route.fd, &top) < 0))
        tree->fd = -ENOTDIR;
    if (tree->fd < 0)
        return;

    if (refuse_route(&route, &tree->refusal) < 0)
        /* Messages are public, and must not list a directory just because some user pointed at it. */
        tree->top_only = tree->top_only || top.st_uid != tree->owner.uid;
    else if (!is_below_some_root(route.path, target, settings, is_below) &&
             !is_below_some_root(route.path, target, settings, is_below_linked))
        error_set(&tree->refusal, 0, "%s is outside the usual places, ceph.data_roots and any configured data_dir",
                  route.path);
    else if (plan->basis == BASIS_RAN_AS && is_other_daemons_account(target, tree->owner.uid))
        error_set(&tree->refusal, 0, "it ran as %s, another daemon's account; configure its owner",
                  OWNER_TEXT(tree->owner));
    tree->keep_top = tree_is_shared(tree) && plan->basis != BASIS_CONFIGURED && top.st_uid != tree->owner.uid &&
                     settings_is_daemon_account(settings, top.st_uid);
    tree->fd = take_fd(&route.fd);
}

void plan_open(Plan *plan, const Target *target, const Settings *settings)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        Tree *tree = &plan->trees[i];
        pid_t pid = 0;
        const char *inner = inner_path(tree->path, &pid);
        if (inner) {
            tree->fd = process_open(pid, inner, O_PATH | O_DIRECTORY);
            error_set(&tree->refusal, 0, "%s exists only inside the daemon's container", inner);
        } else {
            open_on_host(tree, plan, target, settings);
        }
        if (tree_is_shared(tree) && (tree->fd == -ENOENT || tree->fd == -ENOTDIR))
            tree_clear(tree);
        else
            plan->trees[kept++] = *tree;
    }
    plan->count = kept;
}

void plan_clear(Plan *plan)
{
    while (plan->count > 0)
        tree_clear(&plan->trees[--plan->count]);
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
    r = refuse_route(&route, error);
    if (r < 0)
        return r;
    tree->role = route.file ? ROLE_FILE : ROLE_PLAIN;
    tree->own_file = TAKE(route.file);
    tree->path = TAKE(route.path);
    tree->fd = take_fd(&route.fd);
    return 0;
}
