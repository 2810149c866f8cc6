#include "common/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

static bool within_limits(const char *text, size_t length)
{
    size_t depth = 0, values = 0;
    bool quoted = false;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (quoted) {
            i += c == '\\';
            quoted = c != '"';
        } else if (c == '"') {
            quoted = true;
        } else if (c == '{' || c == '[' || c == ',') {
            depth += c != ',';
            if (depth > JSON_DEPTH_LIMIT || ++values > JSON_VALUE_LIMIT)
                return false;
        } else if ((c == '}' || c == ']') && depth > 0) {
            depth--;
        }
    }
    return true;
}

int json_parse(const char *text, size_t length, cJSON **ret)
{
    if (!within_limits(text, length))
        return -E2BIG;
    *ret = cJSON_ParseWithLengthOpts(text, length + 1, NULL, true);
    return *ret ? 0 : -EBADMSG;
}

char *json_print(const cJSON *value)
{
    char *text = cJSON_PrintBuffered(value, 4096, false);
    if (!text)
        abort();
    return text;
}

void json_print_line(const cJSON *value, Buffer *output)
{
    AUTO_FREE char *text = json_print(value);
    buffer_puts(output, text);
    buffer_puts(output, "\n");
}

const cJSON *json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *json_get_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(json_get(object, key));
}

bool json_get_bool(const cJSON *object, const char *key)
{
    return cJSON_IsTrue(json_get(object, key));
}

uint64_t json_get_u64(const cJSON *object, const char *key)
{
    const cJSON *item = json_get(object, key);
    if (cJSON_IsNumber(item))
        return item->valuedouble >= 0 && item->valuedouble < 0x1p64 ? (uint64_t)item->valuedouble : 0;
    uint64_t value = 0;
    text_to_u64(cJSON_GetStringValue(item), &value);
    return value;
}

Usec json_get_time(const cJSON *object, const char *key)
{
    Usec wall = 0;
    timestamp_parse(json_get_text(object, key), &wall);
    return wall;
}

Strings json_get_strings(const cJSON *object, const char *key)
{
    Strings strings = {0};
    const cJSON *array = json_get(object, key), *item = NULL;
    cJSON_ArrayForEach (item, array)
        if (cJSON_IsString(item))
            strings_add(&strings, item->valuestring);
    return strings;
}

cJSON *json_add(cJSON *object, const char *key, cJSON *value)
{
    cJSON_AddItemToObjectCS(object, key, value);
    return value;
}

static cJSON *clean_string(const char *text)
{
    cJSON *value = cJSON_CreateString(text);
    if (value)
        text_clean(value->valuestring);
    return value;
}

void json_add_text(cJSON *object, const char *key, const char *text)
{
    if (text)
        json_add(object, key, clean_string(text));
}

void json_add_bool(cJSON *object, const char *key, bool value)
{
    json_add(object, key, cJSON_CreateBool(value));
}

void json_add_u64(cJSON *object, const char *key, uint64_t value)
{
    char text[FIGURE_SIZE];
    snprintf(text, sizeof(text), "%" PRIu64, value);
    json_add(object, key, cJSON_CreateRaw(text));
}

void json_add_time(cJSON *object, const char *key, Usec wall)
{
    if (wall > 0)
        json_add_text(object, key, TIMESTAMP(wall));
}

void json_add_strings(cJSON *object, const char *key, const Strings *strings)
{
    cJSON *array = json_add(object, key, cJSON_CreateArray());
    EACH (item, strings)
        cJSON_AddItemToArray(array, clean_string(*item));
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}
