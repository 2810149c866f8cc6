/* Paths as another process means them, from its own root and mount namespace. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "probes/mounts.h"
#include "probes/process.h"

/* /proc names a file from the top of its mount namespace; a process that has called chroot() sees less of that. */
static int read_inner_link(pid_t pid, const char *link, char **ret)
{
    AUTO_FREE char *root = NULL, *path = NULL;
    int r = link_read(AT_FDCWD, PROC_PATH(pid, "root"), &root);
    if (r == 0)
        r = link_read(AT_FDCWD, link, &path);
    if (r != 0)
        return r;
    const char *inner = path_within(path, root);
    if (!inner)
        return -EXDEV;
    *ret = xstrdup(*inner ? inner : "/");
    return 0;
}

static int make_absolute(pid_t pid, const char *path, char **ret)
{
    AUTO_FREE char *directory = NULL;
    int r = *path == '/' ? 0 : read_inner_link(pid, PROC_PATH(pid, "cwd"), &directory);
    if (r == 0)
        *ret = directory ? xasprintf("%s/%s", directory, path) : xstrdup(path);
    return r;
}

ProcessView process_view(pid_t pid, Mounts *host_mounts)
{
    int root = open(PROC_PATH(pid, "root"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return (ProcessView){.pid = pid, .root = root < 0 ? -errno : root, .host_mounts = host_mounts};
}

void process_view_clear(ProcessView *view)
{
    closep(&view->root);
    mounts_clear(&view->mounts);
}

int process_view_open(const ProcessView *view, const char *path, int flags)
{
    AUTO_FREE char *absolute = NULL;
    int r = view->root < 0 ? view->root : make_absolute(view->pid, path, &absolute);
    if (r != 0)
        return r;
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd = -1;
    /* A rename anywhere during the lookup of a ".." makes the kernel ask for another try. */
    for (int tries = 0; tries < 8; tries++)
        if ((fd = syscall(SYS_openat2, view->root, absolute, &how, sizeof(how))) >= 0 || errno != EAGAIN)
            break;
    return fd < 0 ? -errno : (int)fd;
}

int process_open(pid_t pid, const char *path, int flags)
{
    AUTO_VIEW ProcessView view = process_view(pid, NULL);
    return process_view_open(&view, path, flags);
}

static const Mounts *read_once(pid_t pid, Mounts *mounts)
{
    if (mounts->count == 0 && mounts_read(pid, mounts) < 0)
        mounts_clear(mounts);
    return mounts;
}

static bool names_file(const char *path, const struct stat *file)
{
    struct stat status;
    return stat(path, &status) == 0 && file_same(&status, file);
}

/* Of the host's mounts of the same filesystem, the one with most of it wins: the others are bind mounts for pods. */
static char *through_host_mount(ProcessView *view, const char *inner, const struct stat *file)
{
    const Mount *holder = mounts_holding(read_once(view->pid, &view->mounts), inner);
    if (!holder)
        return NULL;
    AUTO_FREE char *in_filesystem =
        xasprintf("%s%s", text_equal(holder->root, "/") ? "" : holder->root, path_within(inner, holder->point));

    char *best = NULL;
    size_t best_root = SIZE_MAX;
    const Mounts *ours = read_once(0, view->host_mounts);
    EACH (mount, ours) {
        const char *rest = mount->device == holder->device ? path_within(in_filesystem, mount->root) : NULL;
        if (!rest || strlen(mount->root) >= best_root)
            continue;
        AUTO_FREE char *path = xasprintf("%s%s", text_equal(mount->point, "/") && *rest ? "" : mount->point, rest);
        if (names_file(path, file)) {
            text_replace(&best, path);
            best_root = strlen(mount->root);
        }
    }
    return best;
}

static int host_path_of(ProcessView *view, int fd, char **ret)
{
    const char *link = FD_PATH(fd);
    AUTO_FREE char *outer = NULL, *inner = NULL;
    struct stat file;
    int r = fstat(fd, &file) < 0 ? -errno : link_read(AT_FDCWD, link, &outer);
    if (r != 0)
        return r;
    /* The same name in both worlds, unless on the host it is reached through a link. */
    AUTO_FREE char *canonical = realpath(outer, NULL);
    if (canonical && names_file(canonical, &file)) {
        *ret = TAKE(canonical);
        return 0;
    }
    r = read_inner_link(view->pid, link, &inner);
    if (r != 0)
        return r;
    *ret = through_host_mount(view, inner, &file);
    if (!*ret)
        *ret = xasprintf("%s%s", PROC_PATH(view->pid, "root"), inner);
    return 0;
}

/* A container can be given a single file, which then has a host path though its directory has none. */
static bool is_mount_point(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

int process_view_host_path(ProcessView *view, const char *path, char **ret)
{
    AUTO_CLOSE int fd = process_view_open(view, path, O_PATH | O_DIRECTORY);
    if (fd >= 0)
        return host_path_of(view, fd, ret);
    if ((fd != -ENOENT && fd != -ENOTDIR) || strlen(path) >= PATH_MAX)
        return fd;
    AUTO_CLOSE int file = fd == -ENOTDIR ? process_view_open(view, path, O_PATH | O_NOFOLLOW) : -1;
    if (file >= 0 && is_mount_point(file))
        return host_path_of(view, file, ret);

    AUTO_FREE char *head = xstrdup(path), *tail = xstrdup(path), *directory = NULL;
    const char *parent = dirname(head), *name = basename(tail);
    if (text_equal(parent, path) || text_equal(name, ".."))
        return -ENOENT;
    int r = process_view_host_path(view, parent, &directory);
    if (r == 0)
        *ret = xasprintf("%s/%s", text_equal(directory, "/") ? "" : directory, name);
    return r;
}

int process_host_path(pid_t pid, const char *path, char **ret)
{
    AUTO_MOUNTS Mounts host_mounts = {0};
    AUTO_VIEW ProcessView view = process_view(pid, &host_mounts);
    return process_view_host_path(&view, path, ret);
}
