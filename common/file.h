/* Descriptors, paths and small files. Anything here that takes a path can block: keep it off the event loops. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/text.h"

static inline void closep(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
#define AUTO_CLOSE CLEANUP(closep)

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

DEFINE_CLEANUP(DIR *, closedir)

static inline bool file_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* "/proc/self/fd/FD". The macro's result lives to the end of the enclosing block. */
const char *format_fd_path(char *path, int fd);
#define FD_PATH(fd) format_fd_path((char[FIGURE_SIZE]){0}, fd)

/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t fd_raise_limit(void);

/* Appends all that `fd` gives. -EFBIG past `limit` bytes. */
int fd_read_all(int fd, size_t limit, Buffer *content);
int fd_write_all(int fd, const void *data, size_t size);

/* Appends a regular file, those of /proc and /sys included. -EFBIG past `limit` bytes; -EISDIR or -EINVAL for
 * anything else, which is never opened: opening a device or a FIFO can block, or have effects. */
int file_read(int dirfd, const char *path, size_t limit, Buffer *content);
/* A file of one short line, trimmed. */
#define FILE_LINE_LIMIT (8 * KIB)
int file_read_line(int dirfd, const char *path, char **ret);
int file_read_u64(int dirfd, const char *path, uint64_t *ret);
/* What a symbolic link says. The caller frees it. */
int link_read(int dirfd, const char *path, char **ret);
/* Replaces a file in `directory` so that a crash leaves the old content or the new. Only its owner may read it. */
int file_replace(const char *directory, const char *name, const void *data, size_t size);

/* The names in a directory, sorted, without "." and "..". -E2BIG past `limit` names. */
int directory_list(int dirfd, const char *path, size_t limit, Strings *names);
/* Like mkdir -p; `mode` is for the last component, and the others get 0755. */
int directory_make(const char *path, mode_t mode);

/* What follows `directory` in `path` ("" or "/…"), or NULL if `path` is not in it. Compares text only. */
const char *path_within(const char *path, const char *directory);
