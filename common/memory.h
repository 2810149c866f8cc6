/* Allocation, growable lists and scope clean-up. Every input is bounded, so running out of memory aborts. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define UNUSED __attribute__((unused))

#define CLEANUP(function) __attribute__((cleanup(function)))
/* Defines FUNCTIONp, for CLEANUP() on a pointer that FUNCTION frees. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define DEFINE_CLEANUP(type, function)            \
    static inline void function##p(type *pointer) \
    {                                             \
        if (*pointer)                             \
            function(*pointer);                   \
    }

static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}
#define AUTO_FREE CLEANUP(freep)

/* Hands a pointer over, so that its scope no longer frees it. */
#define TAKE(pointer)                           \
    __extension__({                             \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *pointer, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text); /* NULL stays NULL */
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

/* A growable array; all zeroes is empty. */
#define LIST(type)    \
    struct {          \
        type *items;  \
        size_t count; \
    }
void *list_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));
/* Appends a zeroed item and gives its address, which holds until the next append. */
#define LIST_ADD(list)                                                                              \
    ((list)->items = list_grow((list)->items, (list)->count, sizeof(__typeof__((list)->items[0]))), \
     &(list)->items[(list)->count++])
#define EACH(item, list) \
    for (__typeof__((list)->items[0]) *item = (list)->items; item && item < (list)->items + (list)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
