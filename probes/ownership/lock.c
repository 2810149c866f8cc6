#include "probes/ownership/lock.h"

#include <fcntl.h>

#include "common/file.h"

#define LOCK_DIRECTORY "/run/storvigil"
#define LOCK_FILE LOCK_DIRECTORY "/trees.lock"
#define RETRY_INTERVAL (10 * MILLISECOND)
/* A walker that is frozen, or starved of I/O, must not keep a daemon from starting. */
#define GIVE_WAY_LIMIT (2 * SECOND)

TreeLock tree_lock_open(const Tree *tree)
{
    struct stat top, file;
    if (geteuid() != 0 || tree_is_refused(tree) || fstat(tree->fd, &top) < 0)
        return (TreeLock){.fd = -1};
    /* The agent's socket lives here too, and is for everyone. */
    directory_make(LOCK_DIRECTORY, 0755);
    AUTO_CLOSE int fd = open(LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &file) < 0 || file.st_uid != 0 || file.st_mode & (S_IRWXG | S_IRWXO))
        return (TreeLock){.fd = -1};
    uint64_t key = (uint64_t)top.st_dev * UINT64_C(0x9e3779b97f4a7c15) + top.st_ino;
    return (TreeLock){take_fd(&fd), (off_t)(key << 2U >> 1U)};
}

void tree_lock_close(TreeLock *lock)
{
    closep(&lock->fd);
}

static struct flock one_byte(off_t offset)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

static bool is_busy(const TreeLock *lock)
{
    struct flock work = one_byte(lock->claim + 1);
    return fcntl(lock->fd, F_OFD_SETLK, &work) < 0 && errno == EAGAIN;
}

bool tree_lock_is_claimed(const TreeLock *lock)
{
    struct flock claim = one_byte(lock->claim);
    return fcntl(lock->fd, F_OFD_GETLK, &claim) == 0 && claim.l_type != F_UNLCK;
}

bool tree_lock_take(const TreeLock *lock)
{
    while (!tree_lock_is_claimed(lock)) {
        if (!is_busy(lock))
            return true;
        usleep(RETRY_INTERVAL);
    }
    return false;
}

void tree_lock_seize(const TreeLock *lock)
{
    struct flock claim = one_byte(lock->claim);
    TEMP_FAILURE_RETRY(fcntl(lock->fd, F_OFD_SETLKW, &claim));
    for (Usec waited = 0; waited < GIVE_WAY_LIMIT && is_busy(lock); waited += RETRY_INTERVAL)
        usleep(RETRY_INTERVAL);
}
