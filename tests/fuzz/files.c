/* Files in memory, for parsers that read their own text. The linker's --wrap sends the product's calls here. */
#include <string.h>
#include <sys/mman.h>

#include "common/file.h"
#include "tests/fuzz/fuzz.h"

__typeof__(file_read) __real_file_read, __wrap_file_read;
__typeof__(file_read_line) __real_file_read_line, __wrap_file_read_line;
__typeof__(file_read_u64) __real_file_read_u64, __wrap_file_read_u64;
__typeof__(directory_list) __real_directory_list, __wrap_directory_list;
__typeof__(access) __real_access, __wrap_access;
__typeof__(stat) __real_stat, __wrap_stat;
__typeof__(realpath) __real_realpath, __wrap_realpath;

/* A wrapped call has no argument that could carry it. */
static const Part *files;

void pretend_files(const Part *parts)
{
    files = parts;
}

/* Where the content starts in `*ret`, or NULL. */
static const char *find(const char *path, const Part **ret)
{
    const char *process = text_after(path, "/proc/");
    for (*ret = files; *ret < files + PART_LIMIT; ++*ret) {
        const char *text = process ? text_after((*ret)->text, "/proc/PID") : (*ret)->text;
        const char *content = text_after(text_after(text, process ? strchrnul(process, '/') : path), "\n");
        if (content)
            return content;
    }
    return NULL;
}

int __wrap_file_read(int dirfd, const char *path, size_t limit, Buffer *content)
{
    if (!files)
        return __real_file_read(dirfd, path, limit, content);
    const Part *file = NULL;
    const char *start = find(path, &file);
    if (!start)
        return -ENOENT;
    size_t size = (size_t)(file->text + file->length - start);
    buffer_append(content, start, size);
    return size > limit ? -EFBIG : 0;
}

/* The linker cannot wrap the calls to file_read() in its own file, so their callers get a real copy to read. */
static int copy_of(const char *path)
{
    AUTO_BUFFER Buffer content = {0};
    if (__wrap_file_read(-1, path, MIB, &content) < 0)
        return -ENOENT;
    int fd = memfd_create("pretended", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && fd_write_all(fd, content.data, content.length) == 0, path);
    return fd;
}

int __wrap_file_read_line(int dirfd, const char *path, char **ret)
{
    if (!files)
        return __real_file_read_line(dirfd, path, ret);
    AUTO_CLOSE int fd = copy_of(path);
    return fd < 0 ? fd : __real_file_read_line(dirfd, FD_PATH(fd), ret);
}

int __wrap_file_read_u64(int dirfd, const char *path, uint64_t *ret)
{
    if (!files)
        return __real_file_read_u64(dirfd, path, ret);
    AUTO_CLOSE int fd = copy_of(path);
    return fd < 0 ? fd : __real_file_read_u64(dirfd, FD_PATH(fd), ret);
}

int __wrap_directory_list(int dirfd, const char *path, size_t limit, Strings *names)
{
    if (!files)
        return __real_directory_list(dirfd, path, limit, names);
    for (const Part *file = files; file < files + PART_LIMIT; file++) {
        const char *name = text_after(text_after(file->text, path), "/");
        if (name)
            *LIST_ADD(names) = xstrndup(name, strcspn(name, "/\n"));
    }
    strings_sort_unique(names);
    return 0;
}

int __wrap_access(const char *path, int mode)
{
    const Part *file = NULL;
    if (!files)
        return __real_access(path, mode);
    errno = ENOENT;
    return find(path, &file) ? 0 : -1;
}

static bool holds_files(const char *path)
{
    for (const Part *file = files; file < files + PART_LIMIT; file++)
        if (text_after(text_after(file->text, path), "/"))
            return true;
    return false;
}

int __wrap_stat(const char *path, struct stat *ret)
{
    if (!files)
        return __real_stat(path, ret);
    *ret = (struct stat){.st_ino = 1, .st_mode = holds_files(path) ? S_IFDIR : S_IFREG};
    return S_ISDIR(ret->st_mode) ? 0 : __wrap_access(path, F_OK);
}

/* There are no links, and the working directory is empty. */
char *__wrap_realpath(const char *path, char *resolved)
{
    struct stat status;
    if (!files)
        return __real_realpath(path, resolved);
    REQUIRE(!resolved, "the result is always allocated");
    return __wrap_stat(path, &status) == 0 && *path == '/' ? xstrdup(path) : NULL;
}
