#include "agent/hook/ask.h"

#include <ctype.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/file.h"

#define REPLY_LIMIT (16 * KIB)

/* Bounds the next connect or send, or the next receive. */
static int limit_wait(int fd, int option, Usec deadline)
{
    Usec left = elapsed(deadline, clock_monotonic());
    if (left == 0)
        return -ETIMEDOUT;
    struct timeval limit = {.tv_sec = (time_t)(left / SECOND), .tv_usec = (suseconds_t)(left % SECOND)};
    return setsockopt(fd, SOL_SOCKET, option, &limit, sizeof(limit)) < 0 ? -errno : 0;
}

static int failure(void)
{
    return errno == EAGAIN ? -ETIMEDOUT : -errno;
}

static int send_request(int fd, const char *socket_path, const char *route, const char *target, Usec deadline)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(socket_path) >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, socket_path, strlen(socket_path));

    AUTO_BUFFER Buffer request = {0};
    buffer_printf(&request, "GET %s/", route);
    for (const unsigned char *at = (const unsigned char *)target; *at; at++)
        buffer_printf(&request, isalnum(*at) || strchr("-._@", *at) ? "%c" : "%%%02X", *at);
    buffer_puts(&request, " HTTP/1.0\r\n\r\n");

    /* A blocking connect waits for room in the backlog, where a non-blocking one would fail at once. */
    int r = limit_wait(fd, SO_SNDTIMEO, deadline);
    if (r == 0 && (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
                   send(fd, request.data, request.length, MSG_NOSIGNAL) < 0))
        r = failure();
    return r;
}

int ask_agent(const char *socket_path, const char *route, const char *target, Usec timeout, Answer *ret)
{
    Usec deadline = clock_monotonic() + timeout;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int r = fd < 0 ? -errno : send_request(fd, socket_path, route, target, deadline);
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
            return failure();
        length += got > 0 ? (size_t)got : 0;
        text[length] = '\0';
    } while ((r = answer_parse(text, length, ret)) == -EAGAIN);
    /* If this process was frozen meanwhile, the answer is no longer fresh. */
    return clock_monotonic() > deadline ? -ETIMEDOUT : r;
}
