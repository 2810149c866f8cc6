#include "agent/hook/answer.h"

#include <errno.h>
#include <string.h>

#include "common/text.h"

#define DIGITS "0123456789"
#define LENGTH_HEADER "\r\nContent-Length:"

int answer_parse(const char *text, size_t length, Answer *ret)
{
    const char *headers_end = strstr(text, "\r\n\r\n");
    if (!headers_end)
        return strlen(text) == length ? -EAGAIN : -EBADMSG;
    const char *status = text_after(text, "HTTP/1.1 ");
    if (!status)
        status = text_after(text, "HTTP/1.0 ");
    if (!status || strspn(status, DIGITS) != 3 || (status[3] != ' ' && !text_after(status + 3, "\r\n")))
        return -EBADMSG;

    const char *body = headers_end + strlen("\r\n\r\n"), *announced = strcasestr(text, LENGTH_HEADER);
    if (announced && announced < headers_end &&
        strtoull(announced + strlen(LENGTH_HEADER), NULL, 10) > length - (size_t)(body - text))
        return -EAGAIN;

    ret->status = (int)strtol(status, NULL, 10);
    size_t size = strcspn(body, "\r\n") + 1;
    text_copy(ret->line, size < sizeof(ret->line) ? size : sizeof(ret->line), body);
    return 0;
}
