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

int process_open(pid_t pid, const char *path, int flags)
{
    AUTO_FREE char *absolute = NULL;
    int r = make_absolute(pid, path, &absolute);
    if (r != 0)
        return r;
    AUTO_CLOSE int root = open(PROC_PATH(pid, "root"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -errno;
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd = -1;
    /* A rename anywhere during the lookup of a ".." makes the kernel ask for another try. */
    for (int tries = 0; tries < 8; tries++)
        if ((fd = syscall(SYS_openat2, root, absolute, &how, sizeof(how))) >= 0 || errno != EAGAIN)
            break;
    return fd < 0 ? -errno : (int)fd;
}

static bool names_file(const char *path, const struct stat *file)
{
    struct stat status;
    return stat(path, &status) == 0 && file_same(&status, file);
}

/* Of the host's mounts of the same filesystem, the one with most of it wins: the others are bind mounts for pods. */
static char *through_host_mount(pid_t pid, const char *inner, const struct stat *file)
{
    AUTO_MOUNTS Mounts theirs = {0}, ours = {0};
    const Mount *holder = mounts_read(pid, &theirs) < 0 ? NULL : mounts_holding(&theirs, inner);
    if (!holder || mounts_read(0, &ours) < 0)
        return NULL;
    AUTO_FREE char *in_filesystem =
        xasprintf("%s%s", text_equal(holder->root, "/") ? "" : holder->root, path_within(inner, holder->point));

    char *best = NULL;
    size_t best_root = SIZE_MAX;
    EACH (mount, &ours) {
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

static int host_path_of(pid_t pid, int fd, char **ret)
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
    r = read_inner_link(pid, link, &inner);
    if (r != 0)
        return r;
    *ret = through_host_mount(pid, inner, &file);
    if (!*ret)
        *ret = xasprintf("%s%s", PROC_PATH(pid, "root"), inner);
    return 0;
}

/* A container can be given a single file, which then has a host path though its directory has none. */
static bool is_mount_point(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

int process_host_path(pid_t pid, const char *path, char **ret)
{
    AUTO_CLOSE int fd = process_open(pid, path, O_PATH | O_DIRECTORY);
    if (fd >= 0)
        return host_path_of(pid, fd, ret);
    if ((fd != -ENOENT && fd != -ENOTDIR) || strlen(path) >= PATH_MAX)
        return fd;
    AUTO_CLOSE int file = process_open(pid, path, O_PATH | O_NOFOLLOW);
    if (file >= 0 && is_mount_point(file))
        return host_path_of(pid, file, ret);

    AUTO_FREE char *head = xstrdup(path), *tail = xstrdup(path), *directory = NULL;
    const char *parent = dirname(head), *name = basename(tail);
    if (text_equal(parent, path) || text_equal(name, ".."))
        return -ENOENT;
    int r = process_host_path(pid, parent, &directory);
    if (r == 0)
        *ret = xasprintf("%s/%s", text_equal(directory, "/") ? "" : directory, name);
    return r;
}
