/* The agent's reply, as the hook reads it. `live` fails on nothing but a status of 503 from answer_parse(). */
#include <errno.h>
#include <string.h>

#include "agent/hook/answer.h"
#include "tests/fuzz/fuzz.h"

static bool is_whole_503(const char *text, size_t length)
{
    const char *rest = text_after(text, "HTTP/1.1 503");
    rest = rest ? rest : text_after(text, "HTTP/1.0 503");
    if (!text_after(rest, " ") && !text_after(rest, "\r\n"))
        return false;
    const char *announced = NULL;
    while ((rest = text_after(strstr(rest, "\r\n"), "\r\n")) && !text_after(rest, "\r\n"))
        if (!announced && strncasecmp(rest, "content-length:", strlen("content-length:")) == 0)
            announced = strchr(rest, ':') + 1;
    return rest && (!announced || strtoull(announced, NULL, 10) <= (size_t)(text + length - rest) - strlen("\r\n"));
}

/* Each part is what one recv() gives. */
static bool fuzz_answer(Part *parts)
{
    AUTO_BUFFER Buffer received = {0};
    Answer answer = {0};
    int r = -EAGAIN;
    for (size_t i = 0; r == -EAGAIN && i < PART_LIMIT; i++) {
        buffer_append(&received, parts[i].text, parts[i].length);
        AUTO_FREE char *text = memcpy(xcalloc(received.length + 1, 1), received.data, received.length);
        r = answer_parse(text, received.length, &answer);
        REQUIRE(r == 0 || r == -EAGAIN || r == -EBADMSG, text);
        REQUIRE((r == 0 && answer.status == 503) == is_whole_503(text, received.length), text);
    }
    require_clean(answer.line);
    return r == 0;
}

const Parser hook_parsers[] = {{"hook", "answer", fuzz_answer}, {0}};
