/* Strings, lists of strings, and figures as people read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

bool text_equal(const char *a, const char *b); /* either may be NULL */
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* The length of the UTF-8 byte order mark that `text` starts with, or 0. */
size_t text_bom_length(const char *text);
/* Cuts white space off both ends, in place, and returns the new start. */
char *text_trim(char *text);
/* Replaces control characters and bytes that are not UTF-8 with '?', in place. */
char *text_clean(char *text);
/* Frees `*slot` and puts a copy of `text`, which may be NULL, there. */
void text_replace(char **slot, const char *text);
/* Copies as much as fits, cleaned. NULL copies as "". */
void text_copy(char *to, size_t size, const char *text);
#define TEXT_COPY(array, text) text_copy(array, sizeof(array), text)

/* The whole of `text` as a decimal number. -EINVAL or -ERANGE. */
int text_to_u64(const char *text, uint64_t *ret);
/* The rest of the first line that starts with `key` and a blank, as in /proc and cgroup files; or NULL. */
const char *text_field(const char *text, const char *key);
/* The number that such a line starts with. -ENOENT if there is none. */
int text_field_u64(const char *text, const char *key, uint64_t *ret);

/* "3.0 GiB". The macro's result lives to the end of the enclosing block. */
#define FIGURE_SIZE 32
const char *format_bytes(char *text, uint64_t bytes);
#define BYTES(bytes) format_bytes((char[FIGURE_SIZE]){0}, bytes)

typedef LIST(char *) Strings;
void strings_add(Strings *strings, const char *text);
bool strings_contain(const Strings *strings, const char *text);
void strings_remove(Strings *strings, const char *text);
void strings_sort_unique(Strings *strings);
bool strings_equal(const Strings *a, const Strings *b);
Strings strings_copy(const Strings *strings);
void strings_clear(Strings *strings);
#define AUTO_STRINGS CLEANUP(strings_clear)

/* One line for the operator, from a function whose errno alone would not name the cause. */
typedef struct Error {
    char text[512];
} Error;
/* Fills `error` and returns `code`. */
int error_set(Error *error, int code, const char *format, ...) PRINTF(3, 4);
/* The text of an errno of either sign. Safe in any thread. */
const char *errno_text(int code);
