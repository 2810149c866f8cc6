#include "agent/serve/encoding.h"

#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "common/text.h"

#define GZIP_WRAPPER 16
#define DEFAULT_MEMORY_LEVEL 8

bool accepts_gzip(const char *accept_encoding)
{
    AUTO_FREE char *copy = xstrdup(accept_encoding);
    bool any = false;
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        const char *coding = text_trim(strsep(&item, ";")), *weight = item ? strcasestr(item, "q=") : NULL;
        bool wanted = !weight || strtod(weight + strlen("q="), NULL) > 0;
        if (strcasecmp(coding, "gzip") == 0)
            return wanted;
        any |= wanted && text_equal(coding, "*");
    }
    return any;
}

static const char *without_weakness(const char *tag)
{
    return text_after(tag, "W/") ? tag + strlen("W/") : tag;
}

bool tag_matches(const char *if_none_match, const char *tag)
{
    AUTO_FREE char *copy = xstrdup(if_none_match);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        item = text_trim(item);
        if (text_equal(item, "*") || text_equal(without_weakness(item), without_weakness(tag)))
            return true;
    }
    return false;
}

void gzip_compress(Buffer *body)
{
    z_stream stream = {.next_in = (Bytef *)body->data, .avail_in = (uInt)body->length};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, DEFAULT_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
    Buffer packed = {0};
    stream.avail_out = (uInt)deflateBound(&stream, body->length);
    stream.next_out = (Bytef *)buffer_reserve(&packed, stream.avail_out);
    if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
        abort();
    buffer_commit(&packed, stream.total_out);
    deflateEnd(&stream);
    buffer_clear(body);
    *body = packed;
}
