#include "agent/hook/ask.h"

#include <ctype.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/hook/dial.h"
#include "common/file.h"

#define REPLY_LIMIT (16 * KIB)

static int send_request(int fd, const char *route, const char *target)
{
    AUTO_BUFFER Buffer request = {0};
    buffer_printf(&request, "GET %s/", route);
    for (const unsigned char *at = (const unsigned char *)target; *at; at++)
        buffer_printf(&request, isalnum(*at) || strchr("-._@", *at) ? "%c" : "%%%02X", *at);
    buffer_puts(&request, " HTTP/1.0\r\n\r\n");
    return send(fd, request.data, request.length, MSG_NOSIGNAL) < 0 ? wait_failure() : 0;
}

int ask_agent(const char *socket_path, const char *route, const char *target, Usec timeout, Answer *ret)
{
    Usec deadline = clock_monotonic() + timeout;
    AUTO_CLOSE int fd = dial_agent(socket_path, deadline);
    int r = fd < 0 ? fd : send_request(fd, route, target);
    if (r < 0)
        return r;

    char text[REPLY_LIMIT + 1];
    size_t length = 0;
    do {
        if (length == REPLY_LIMIT)
            return -EMSGSIZE;
        if ((r = limit_wait(fd, SO_RCVTIMEO, deadline)) < 0)
            return r;
        ssize_t got = recv(fd, text + length, REPLY_LIMIT - length, 0);
        if (got == 0)
            return -ECONNRESET;
        if (got < 0 && errno != EINTR)
            return wait_failure();
        length += got > 0 ? (size_t)got : 0;
        text[length] = '\0';
    } while ((r = answer_parse(text, length, ret)) == -EAGAIN);
    /* If this process was frozen meanwhile, the answer is no longer fresh. */
    return clock_monotonic() > deadline ? -ETIMEDOUT : r;
}
