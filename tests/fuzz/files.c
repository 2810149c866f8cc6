/* Files in memory, for parsers that read their own text. The linker's --wrap sends the product's calls here. */
#include <string.h>

#include "common/file.h"
#include "tests/fuzz/fuzz.h"

__typeof__(file_read) __real_file_read, __wrap_file_read;
__typeof__(directory_list) __real_directory_list, __wrap_directory_list;
__typeof__(access) __real_access, __wrap_access;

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
