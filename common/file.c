#include "common/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

const char *format_fd_path(char *path, int fd)
{
    snprintf(path, FIGURE_SIZE, "/proc/self/fd/%d", fd);
    return path;
}

size_t fd_raise_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0 ? limit.rlim_max
                                                                                           : limit.rlim_cur;
}

int fd_read_all(int fd, size_t limit, Buffer *content)
{
    for (size_t total = 0; total <= limit;) {
        size_t room = total < 4 * KIB ? 4 * KIB : total;
        if (room > limit - total)
            room = limit - total + 1; /* one byte tells that there is too much */
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(content, room), room));
        if (got <= 0)
            return got < 0 ? -errno : 0;
        buffer_commit(content, (size_t)got);
        total += (size_t)got;
    }
    return -EFBIG;
}

int fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (put < 0)
            return -errno;
        done += (size_t)put;
    }
    return 0;
}

int file_read(int dirfd, const char *path, size_t limit, Buffer *content)
{
    struct stat status;
    if (fstatat(dirfd, path, &status, 0) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    AUTO_CLOSE int fd = openat(dirfd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_all(fd, limit, content);
}

int file_read_line(int dirfd, const char *path, char **ret)
{
    AUTO_BUFFER Buffer content = {0};
    int r = file_read(dirfd, path, FILE_LINE_LIMIT, &content);
    if (r < 0)
        return r;
    *ret = xstrdup(content.data ? text_trim(content.data) : "");
    return 0;
}

int file_read_u64(int dirfd, const char *path, uint64_t *ret)
{
    AUTO_FREE char *line = NULL;
    int r = file_read_line(dirfd, path, &line);
    return r < 0 ? r : text_to_u64(line, ret);
}

int link_read(int dirfd, const char *path, char **ret)
{
    char text[PATH_MAX];
    ssize_t length = readlinkat(dirfd, path, text, sizeof(text));
    if (length < 0)
        return -errno;
    *ret = xstrndup(text, (size_t)length);
    return 0;
}

int file_replace(const char *directory, const char *name, const void *data, size_t size)
{
    AUTO_CLOSE int dirfd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dirfd < 0)
        return -errno;
    /* A fixed name, so that writers killed half-way leave one stray file at most. */
    AUTO_FREE char *draft = xasprintf(".%s.new", name);
    unlinkat(dirfd, draft, 0);
    AUTO_CLOSE int fd = openat(dirfd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int r = fd_write_all(fd, data, size);
    if (r == 0 && (fsync(fd) < 0 || renameat(dirfd, draft, dirfd, name) < 0 || fsync(dirfd) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(dirfd, draft, 0);
    return r;
}

int directory_list(int dirfd, const char *path, size_t limit, Strings *names)
{
    AUTO_CLOSE int fd = openat(dirfd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(closedirp) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return -errno;
    take_fd(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry)
            break;
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        if (names->count >= limit)
            return -E2BIG;
        strings_add(names, entry->d_name);
    }
    int r = -errno;
    strings_sort_unique(names);
    return r;
}

int directory_make(const char *path, mode_t mode)
{
    /* mkdir blocks on a frozen filesystem even where the directory exists. */
    if (access(path, F_OK) == 0)
        return 0;
    if (errno != ENOENT)
        return -errno;
    AUTO_FREE char *copy = xstrdup(path);
    int r = directory_make(dirname(copy), 0755);
    if (r < 0)
        return r;
    if (mkdir(path, mode) < 0)
        return errno == EEXIST ? 0 : -errno;
    return chmod(path, mode) < 0 ? -errno : 0; /* whatever the umask */
}

const char *path_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    while (length > 0 && directory[length - 1] == '/')
        length--;
    if (strncmp(path, directory, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    return text_equal(path + length, "/") ? "" : path + length;
}
