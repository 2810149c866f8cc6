#include "probes/etcd/flat_yaml.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <yaml.h>

#define PATH_SIZE 512

typedef struct Flattener {
    char path[PATH_SIZE];
    struct {
        bool mapping;
        size_t start; /* of its children's part of the path */
        size_t count; /* keys and values both */
    } levels[YAML_DEPTH_LIMIT];
    size_t depth;
} Flattener;

/* Names the node that begins now; true if it is a key. */
static bool enter_node(Flattener *flattener, const char *scalar)
{
    if (flattener->depth == 0)
        return false;
    size_t top = flattener->depth - 1, start = flattener->levels[top].start, index = flattener->levels[top].count++;
    const char *dot = start > 0 ? "." : "";
    bool is_key = flattener->levels[top].mapping && index % 2 == 0;
    if (is_key)
        snprintf(flattener->path + start, PATH_SIZE - start, "%s%s", dot, scalar ? scalar : "?");
    else if (!flattener->levels[top].mapping)
        snprintf(flattener->path + start, PATH_SIZE - start, "%s%zu", dot, index);
    return is_key;
}

static int take_event(Flattener *flattener, const yaml_event_t *event, Strings *values)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT: {
        const char *text = (const char *)event->data.scalar.value;
        bool null = event->data.scalar.plain_implicit && (text_equal(text, "null") || text_equal(text, "~"));
        if (!enter_node(flattener, text) && !null)
            *LIST_ADD(values) = xasprintf("%s=%s", flattener->path, text);
        return values->count > YAML_VALUE_LIMIT ? -EFBIG : 0;
    }
    case YAML_ALIAS_EVENT:
        enter_node(flattener, NULL);
        return 0;
    case YAML_MAPPING_START_EVENT:
    case YAML_SEQUENCE_START_EVENT:
        if (flattener->depth == YAML_DEPTH_LIMIT)
            return -EFBIG;
        enter_node(flattener, NULL);
        flattener->levels[flattener->depth].mapping = event->type == YAML_MAPPING_START_EVENT;
        flattener->levels[flattener->depth].start = strlen(flattener->path);
        flattener->levels[flattener->depth++].count = 0;
        return 0;
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        flattener->depth--;
        return 0;
    default:
        return event->type == YAML_DOCUMENT_END_EVENT || event->type == YAML_STREAM_END_EVENT;
    }
}

int yaml_flatten(const char *text, size_t length, Strings *ret)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
    Flattener flattener = {0};
    int r = 0;
    while (r == 0) {
        yaml_event_t event;
        r = yaml_parser_parse(&parser, &event) ? take_event(&flattener, &event, ret) : -EBADMSG;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return r < 0 ? r : 0;
}
