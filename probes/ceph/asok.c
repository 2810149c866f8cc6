#include "probes/ceph/asok.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/file.h"

#define HEADER_SIZE sizeof(uint32_t)
/* Holds most replies whole, so that they take one read. */
#define FIRST_READ (2 * KIB)

int asok_connect(const char *path, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int handle = -1;
    if (strlen(path) < sizeof(address.sun_path)) {
        memcpy(address.sun_path, path, strlen(path));
    } else {
        handle = open(path, O_PATH | O_CLOEXEC);
        if (handle < 0)
            return -errno;
        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", handle);
    }
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return take_fd(&fd);
}

/* Reads what has come. -EAGAIN while the reply is incomplete. */
static int receive(Asok *asok, int fd, size_t *ret_length)
{
    Buffer *received = &asok->received;
    for (;;) {
        size_t wanted = FIRST_READ;
        if (received->length >= HEADER_SIZE) {
            uint32_t header = 0;
            memcpy(&header, received->data, HEADER_SIZE);
            *ret_length = ntohl(header);
            if (*ret_length > asok->limit)
                return -EMSGSIZE;
            if (received->length >= HEADER_SIZE + *ret_length)
                return 0;
            wanted = HEADER_SIZE + *ret_length - received->length;
        }
        ssize_t got = read(fd, buffer_reserve(received, wanted), wanted);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
        buffer_commit(received, (size_t)got);
    }
}

static int on_readable(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *userdata)
{
    Asok *asok = userdata;
    size_t length = 0;
    int r = receive(asok, fd, &length);
    if (r == -EAGAIN)
        return 0;
    AUTO_FREE char *received = buffer_take(&asok->received);
    Buffer body = {0};
    if (r == 0) {
        body = (Buffer){.data = received + HEADER_SIZE, .length = length};
        body.data[length] = '\0';
    }
    asok_close(asok);
    asok->replied(asok, r, &body);
    return 0;
}

int asok_ask(Asok *asok, sd_event *loop, const char *path, const char *request, size_t limit, pid_t *ret_peer)
{
    AUTO_CLOSE int fd = asok_connect(path, SOCK_STREAM);
    if (fd < 0)
        return fd;
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    *ret_peer = peer.pid;

    /* It fits in an empty socket buffer. If the daemon has hung up already, the read will say so. */
    if (send(fd, request, strlen(request) + 1, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
        return -errno;
    /* By edge: the loop handles one reply for each wait, and would have the kernel poll all the others each time. */
    int r = sd_event_add_io(loop, &asok->source, fd, EPOLLIN | EPOLLET, on_readable, asok);
    if (r < 0)
        return r;
    sd_event_source_set_io_fd_own(asok->source, true);
    take_fd(&fd);
    asok->limit = limit;
    return 0;
}

void asok_close(Asok *asok)
{
    asok->source = sd_event_source_disable_unref(asok->source);
    buffer_clear(&asok->received);
}
