#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

size_t text_bom_length(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return text_after(text, mark) ? strlen(mark) : 0;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* Loading it opens files, so it is kept for the life of the process. After a failure the next call tries again. */
static locale_t utf8_locale(void)
{
    static _Atomic(locale_t) kept;
    locale_t locale = kept, other = (locale_t)0;
    if (locale)
        return locale;
    locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!locale || atomic_compare_exchange_strong(&kept, &other, locale))
        return locale;
    freelocale(locale);
    return other;
}

char *text_clean(char *text)
{
    char *at = text;
    while (*at >= ' ' && *at <= '~')
        at++;
    if (!*at)
        return text;

    locale_t before = uselocale(utf8_locale());
    for (const char *end = at + strlen(at); at < end;) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, at, (size_t)(end - at), &(mbstate_t){0});
        if (length <= 4 && iswprint((wint_t)character))
            at += length;
        else
            *at++ = '?';
    }
    uselocale(before);
    return text;
}

void text_replace(char **slot, const char *text)
{
    char *copy = xstrdup(text);
    free(*slot);
    *slot = copy;
}

void text_copy(char *to, size_t size, const char *text)
{
    size_t length = text ? strnlen(text, size - 1) : 0;
    if (length > 0)
        memmove(to, text, length);
    to[length] = '\0';
    text_clean(to);
}

int text_to_u64(const char *text, uint64_t *ret)
{
    if (!text || !isdigit((unsigned char)*text))
        return -EINVAL;
    char *end = NULL;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (*end || errno)
        return *end ? -EINVAL : -ERANGE;
    *ret = value;
    return 0;
}

const char *text_field(const char *text, const char *key)
{
    for (const char *at = text; at && (at = strstr(at, key)); at = strchr(at, '\n')) {
        const char *rest = at + strlen(key);
        if ((at == text || at[-1] == '\n') && isblank((unsigned char)*rest))
            return rest + strspn(rest, " \t");
    }
    return NULL;
}

int text_field_u64(const char *text, const char *key, uint64_t *ret)
{
    const char *field = text_field(text, key);
    if (!field || !isdigit((unsigned char)*field))
        return -ENOENT;
    *ret = strtoull(field, NULL, 10);
    return 0;
}

const char *format_bytes(char *text, uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double value = (double)bytes / 1024;
    while (value >= 1024) {
        value /= 1024;
        unit++;
    }
    if (bytes < KIB)
        snprintf(text, FIGURE_SIZE, "%" PRIu64 " B", bytes);
    else
        snprintf(text, FIGURE_SIZE, "%.1f %s", value, units[unit]);
    return text;
}

void strings_add(Strings *strings, const char *text)
{
    char *copy = xstrdup(text);
    *LIST_ADD(strings) = copy;
}

bool strings_contain(const Strings *strings, const char *text)
{
    EACH (item, strings)
        if (text_equal(*item, text))
            return true;
    return false;
}

void strings_remove(Strings *strings, const char *text)
{
    size_t kept = 0;
    EACH (item, strings)
        if (text_equal(*item, text))
            free(*item);
        else
            strings->items[kept++] = *item;
    strings->count = kept;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort_unique(Strings *strings)
{
    if (strings->count == 0)
        return;
    qsort(strings->items, strings->count, sizeof(char *), compare_strings);
    size_t kept = 1;
    for (size_t i = 1; i < strings->count; i++)
        if (text_equal(strings->items[i], strings->items[kept - 1]))
            free(strings->items[i]);
        else
            strings->items[kept++] = strings->items[i];
    strings->count = kept;
}

bool strings_equal(const Strings *a, const Strings *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return true;
}

Strings strings_copy(const Strings *strings)
{
    Strings copy = {0};
    EACH (item, strings)
        strings_add(&copy, *item);
    return copy;
}

void strings_clear(Strings *strings)
{
    EACH (item, strings)
        free(*item);
    free(strings->items);
    *strings = (Strings){0};
}

int error_set(Error *error, int code, const char *format, ...)
{
    char text[sizeof(error->text)]; /* the old text may be among the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    TEXT_COPY(error->text, text);
    return code;
}

const char *errno_text(int code)
{
    const char *text = strerrordesc_np(abs(code));
    return text ? text : "Unknown error";
}
