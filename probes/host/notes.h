/* Writing to a check's notes. Figures are kept as numbers, so that json_get_u64() reads them back at once. */
#pragma once

#include "common/json.h"

/* Replaces what `key`, a literal, held. A NULL value only removes it. */
static inline cJSON *note(cJSON *notes, const char *key, cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(notes, key);
    return value ? json_add(notes, key, value) : NULL;
}

static inline void note_number(cJSON *notes, const char *key, uint64_t value)
{
    note(notes, key, cJSON_CreateNumber((double)value));
}

static inline void note_text(cJSON *notes, const char *key, const char *text)
{
    note(notes, key, text ? cJSON_CreateString(text) : NULL);
}
