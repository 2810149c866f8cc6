/* From an input to its parser and its parts. */
#include <string.h>

#include "tests/fuzz/fuzz.h"

const Parser *parser_at(size_t index)
{
    static const Parser *const targets[] = {ceph_parsers,     etcd_parsers,      etcd_cycle_parsers, config_parsers,
                                            host_parsers,     discovery_parsers, stream_parsers,     state_parsers,
                                            snapshot_parsers, hook_parsers};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        for (const Parser *parser = targets[i]; parser->name; parser++)
            if (index-- == 0)
                return parser;
    return NULL;
}

const Parser *parser_for(const char *input, size_t size)
{
    const char *end = memchr(input, '\n', size);
    AUTO_FREE char *name = end ? xstrndup(input, (size_t)(end - input)) : NULL;
    const Parser *parser = NULL;
    for (size_t i = 0; (parser = parser_at(i)) && !text_equal(parser->name, name);)
        i++;
    return parser;
}

bool parser_run(const Parser *parser, const char *input, size_t size)
{
    Part parts[PART_LIMIT];
    const char *at = input + strlen(parser->name) + 1, *end = input + size;
    for (Part *part = parts; part < parts + PART_LIMIT; part++) {
        const char *separator = memmem(at, (size_t)(end - at), PART_SEPARATOR, strlen(PART_SEPARATOR));
        /* The newline that ends a file belongs to no part. */
        part->length = (size_t)((separator ? separator : end - (end > at && end[-1] == '\n')) - at);
        part->text = memcpy(xcalloc(part->length + 1, 1), at, part->length);
        at = separator ? separator + strlen(PART_SEPARATOR) : end;
    }
    bool taken = parser->run(parts);
    pretend_files(NULL);
    for (size_t i = 0; i < PART_LIMIT; i++)
        free(parts[i].text);
    return taken;
}

Strings part_lines(const Part *part)
{
    Strings lines = {0};
    AUTO_FREE char *copy = xstrdup(part->text);
    for (char *rest = *copy ? copy : NULL; rest;)
        strings_add(&lines, strsep(&rest, "\n"));
    return lines;
}
