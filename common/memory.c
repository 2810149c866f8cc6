#include "common/memory.h"

#include <stdio.h>
#include <string.h>

static void *must(void *pointer)
{
    if (!pointer) {
        fputs("storvigil: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *xcalloc(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size));
}

void *xreallocarray(void *pointer, size_t count, size_t size)
{
    return must(reallocarray(pointer, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return text ? must(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t length)
{
    return must(strndup(text, length));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must(length < 0 ? NULL : text);
}

void *list_grow(void *items, size_t count, size_t size)
{
    /* Room doubles at each power of two, so a list need not record its capacity. */
    if ((count & (count - 1)) == 0)
        items = xreallocarray(items, count * 2, size);
    memset((char *)items + count * size, 0, size);
    return items;
}
