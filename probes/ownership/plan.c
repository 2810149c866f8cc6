#include "probes/ownership/plan.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "probes/ownership/guard.h"

DEFINE_CLEANUP(FILE *, endmntent)

bool layout_is(const Target *target, const char *layout)
{
    return text_equal(target->place.at[PLACE_LAYOUT], layout);
}

const char *place_inner_path(const char *path, pid_t *ret_pid)
{
    const char *number = text_after(path, "/proc/");
    char *end = NULL;
    *ret_pid = number ? (pid_t)strtol(number, &end, 10) : 0;
    return *ret_pid > 0 ? path_within(end, "/root") : NULL;
}

int place_status(const char *path, struct statx *ret)
{
    pid_t pid = 0;
    const char *inner = place_inner_path(path, &pid);
    AUTO_CLOSE int fd = inner ? process_open(pid, inner, O_PATH) : -1;
    if (inner && fd < 0)
        return fd;
    return statx(fd, inner ? "" : path, inner ? AT_EMPTY_PATH : 0, STATX_BASIC_STATS, ret) < 0 ? -errno : 0;
}

static bool place_is_system(const char *path)
{
    pid_t pid = 0;
    const char *inner = place_inner_path(path, &pid);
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

/* A daemon whose disk is missing would start afresh here, with no data, if it could write. */
static bool is_bare_mount_point(const char *path, const struct statx *top)
{
    AUTO_STRINGS Strings none = {0};
    if (top->stx_attributes & STATX_ATTR_MOUNT_ROOT || directory_list(AT_FDCWD, path, 0, &none) < 0)
        return false;
    CLEANUP(endmntentp) FILE *table = setmntent(_PATH_MNTTAB, "r");
    char line[8 * KIB];
    for (struct mntent entry; table && getmntent_r(table, &entry, line, sizeof(line));)
        if (text_equal(path_within(path, entry.mnt_dir), ""))
            return true;
    return false;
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
    if (plan->top.stx_uid != plan->owner.uid && is_bare_mount_point(data, &plan->top))
        return -ENOMEDIUM;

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

void plan_clear(Plan *plan)
{
    while (plan->count > 0)
        tree_clear(&plan->trees[--plan->count]);
}
