/* A growable run of bytes; all zeroes is empty. After any append, `data` ends in a NUL that `length` leaves out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/memory.h"

typedef struct Buffer {
    char *data;
    size_t length;
    size_t capacity;
} Buffer;

/* Makes room for `size` more bytes and returns where they go; buffer_commit() then counts those written. */
char *buffer_reserve(Buffer *buffer, size_t size);
void buffer_commit(Buffer *buffer, size_t size);

void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_puts(Buffer *buffer, const char *text);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF(2, 3);
/* Appends `separator` unless the buffer is empty, then `text`. */
void buffer_join(Buffer *buffer, const char *separator, const char *text);

bool buffer_equal(const Buffer *a, const Buffer *b);
const char *buffer_text(const Buffer *buffer); /* never NULL */
char *buffer_take(Buffer *buffer);             /* never NULL; the caller frees it, and the buffer is empty again */
void buffer_clear(Buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_clear)
