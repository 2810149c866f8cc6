#include "probes/host/site.h"

#include <fcntl.h>

#include "common/file.h"

static int adopt(Site *site, int fd, pid_t pid, const char *path)
{
    if (fd < 0)
        return fd == -ENOTDIR ? -ENOENT : fd;
    site_close(site);
    *site = (Site){.fd = fd, .pid = pid, .path = path};
    return fstat(fd, &site->status) < 0 ? -errno : 0;
}

int site_reopen(const Site *site, pid_t pid)
{
    AUTO_CLOSE int fd = process_open(pid, site->path, O_PATH | O_DIRECTORY);
    struct stat status;
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || !file_same(&status, &site->status))
        return -ENOENT;
    return take_fd(&fd);
}

static int locate(const Target *target, PlaceField field, Site *site)
{
    const Process *process = &target->process;
    const char *path = target->place.at[field];
    const char *inner = field == PLACE_DATA_DIR ? target->place.at[PLACE_INNER_DATA_DIR] : NULL;
    if (!path)
        return -ENOENT;
    if (inner && process->pid > 0) {
        int r = adopt(site, process_open(process->pid, inner, O_PATH | O_DIRECTORY), process->pid, inner);
        if (r == 0 || process_is_running(process))
            return r;
    }

    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = adopt(site, fd < 0 ? -errno : fd, 0, path);
    if (r < 0 || process->pid <= 0)
        return r;
    fd = site_reopen(site, process->pid);
    if (fd >= 0) {
        site_close(site);
        site->fd = fd;
        site->pid = process->pid;
    }
    return 0;
}

int site_open(const Target *target, PlaceField field, Site *site)
{
    int r = locate(target, field, site);
    return r == 0 && fstatfs(site->fd, &site->filesystem) < 0 ? -errno : r;
}

void site_close(Site *site)
{
    closep(&site->fd);
}

int site_follow(const Site *site, const char *name)
{
    if (site->pid > 0) {
        AUTO_FREE char *path = xasprintf("%s/%s", site->path, name);
        return process_open(site->pid, path, O_PATH);
    }
    int fd = openat(site->fd, name, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}
