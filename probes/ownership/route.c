#include "probes/ownership/route.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "probes/ownership/guard.h"

#define DETOUR_LIMIT 40

void route_clear(Route *route)
{
    closep(&route->fd);
    free(TAKE(route->path));
    free(TAKE(route->file));
    free(TAKE(route->loose_link));
}

/* Whether a user other than root could have put this entry here. A sticky directory protects root's own. */
static bool is_loose(const struct stat *directory, const struct stat *entry)
{
    if (directory->st_uid != 0)
        return true;
    return directory->st_mode & (S_IWGRP | S_IWOTH) && !(directory->st_mode & S_ISVTX && entry->st_uid == 0);
}

static int link_detour(int link, const char *directory, const char *rest, char **ret)
{
    AUTO_FREE char *target = NULL;
    int r = link_read(link, "", &target);
    if (r < 0)
        return r;
    *ret = xasprintf("%s/%s/%s", target[0] == '/' ? "" : directory, target, rest ? rest : "");
    return 0;
}

/* Goes down from "/" until the end, a link or a "..". The last two leave a path to start again with in `detour`. */
static int descend(char *rest, Route *route, char **detour)
{
    struct stat here, next;
    bool loose = false;
    closep(&route->fd);
    text_replace(&route->path, "");
    route->fd = open("/", O_PATH | O_CLOEXEC);
    if (route->fd < 0 || fstat(route->fd, &here) < 0)
        return -errno;

    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!*name || text_equal(name, "."))
            continue;
        if (route->file)
            return -ENOTDIR;
        if (text_equal(name, "..")) {
            const char *slash = strrchr(route->path, '/');
            *detour = xasprintf("%.*s/%s", slash ? (int)(slash - route->path) : 0, route->path, rest ? rest : "");
            return 0;
        }
        /* Only asking for a directory sets off an automount. */
        AUTO_CLOSE int fd = openat(route->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC | O_DIRECTORY);
        if (fd < 0 && errno == ENOTDIR)
            fd = openat(route->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &next) < 0)
            return -errno;
        loose = loose || is_loose(&here, &next);
        AUTO_FREE char *path = xasprintf("%s/%s", route->path, name);
        if (S_ISLNK(next.st_mode)) {
            if (!route->loose_link && (loose || next.st_uid != 0))
                route->loose_link = TAKE(path);
            return link_detour(fd, route->path, rest, detour);
        }
        if (!S_ISDIR(next.st_mode)) {
            route->file = xstrdup(name);
            continue;
        }
        closep(&route->fd);
        route->fd = take_fd(&fd);
        text_replace(&route->path, path);
        here = next;
    }
    if (!*route->path)
        text_replace(&route->path, "/");
    return 0;
}

int route_open(const char *path, Route *route)
{
    *route = (Route){.fd = -1};
    if (strlen(path) >= PATH_MAX)
        return -ENAMETOOLONG;
    AUTO_FREE char *pending = xstrdup(path);
    for (int detours = 0; detours < DETOUR_LIMIT; detours++) {
        AUTO_FREE char *current = TAKE(pending);
        int r = descend(current, route, &pending);
        if (r < 0 || !pending)
            return r;
    }
    return -ELOOP;
}

bool route_is_system(const Route *route, const Mounts *mounts)
{
    if (path_is_system(route->path))
        return true;
    const Mount *holder = mounts_holding(mounts, route->path);
    if (!holder)
        return false;
    AUTO_FREE char *in_filesystem =
        xasprintf("%s%s", text_equal(holder->root, "/") ? "" : holder->root, path_within(route->path, holder->point));
    /* Not every mount: an image-based system shows its whole disk below /sysroot. */
    static const char *const homes[] = {"/", "/boot", "/etc", "/run", "/usr", "/var"};
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        const Mount *mount = mounts_holding(mounts, homes[i]);
        const char *rest = mount && mount->device == holder->device ? path_within(in_filesystem, mount->root) : NULL;
        AUTO_FREE char *alias = rest ? xasprintf("%s%s", mount->point, rest) : NULL;
        if (alias && path_is_system(alias))
            return true;
    }
    return false;
}
