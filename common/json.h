/* cJSON without its traps: bounded parsing, exact keys, clean text. Every getter takes a NULL object. */
#pragma once

#include <cJSON.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/text.h"

#define JSON_DEPTH_LIMIT 64
/* A parsed value takes about 100 bytes, however short its text. */
#define JSON_VALUE_LIMIT 500000

DEFINE_CLEANUP(cJSON *, cJSON_Delete)
#define AUTO_JSON CLEANUP(cJSON_Deletep)

/* Parses one whole document; `text[length]` must be NUL. -E2BIG past either limit, else -EBADMSG. */
int json_parse(const char *text, size_t length, cJSON **ret);
char *json_print(const cJSON *value);                     /* on one line; the caller frees it */
void json_print_line(const cJSON *value, Buffer *output); /* appends the same, and a newline */

const cJSON *json_get(const cJSON *object, const char *key);
const char *json_get_text(const cJSON *object, const char *key); /* NULL unless it is a string */
bool json_get_bool(const cJSON *object, const char *key);
/* A number, or a decimal string, which alone is exact past 2^53; 0 for anything else. */
uint64_t json_get_u64(const cJSON *object, const char *key);
Usec json_get_time(const cJSON *object, const char *key); /* 0 unless it is a timestamp */
Strings json_get_strings(const cJSON *object, const char *key);

/* These keep `key` itself, not a copy: pass a literal. */
cJSON *json_add(cJSON *object, const char *key, cJSON *value);
void json_add_text(cJSON *object, const char *key, const char *text); /* cleaned; NULL adds nothing */
void json_add_bool(cJSON *object, const char *key, bool value);
void json_add_u64(cJSON *object, const char *key, uint64_t value); /* prints exactly; reads back only once printed */
void json_add_time(cJSON *object, const char *key, Usec wall);     /* 0 adds nothing */
void json_add_strings(cJSON *object, const char *key, const Strings *strings);
/* Appends an empty object to an array and returns it. */
cJSON *json_append_object(cJSON *array);
