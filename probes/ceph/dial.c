#include "probes/ceph/dial.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "common/address.h"
#include "common/file.h"

int dial_socket(int type)
{
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

int dial(int fd, const char *path)
{
    struct sockaddr_un address;
    bool fits = unix_address(path, &address);
    AUTO_CLOSE int handle = fits ? -1 : open(path, O_PATH | O_CLOEXEC);
    if (!fits && handle < 0)
        return -errno;
    if (!fits)
        unix_address(FD_PATH(handle), &address);
    return connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : 0;
}

bool path_is_local(const char *path)
{
    struct statfs filesystem;
    if (statfs(path, &filesystem) < 0)
        return false;
    uint32_t type = (uint32_t)filesystem.f_type;
    return type == TMPFS_MAGIC || type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

int path_try_cached(const char *path)
{
    /* Asking for a directory fails at the end of the lookup, which spares making and closing a descriptor. */
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    if (fd >= 0)
        return -EISDIR;
    return errno == ENOTDIR || errno == ENOENT ? 0 : -errno;
}
