#include "probes/ceph/asok.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>

#include "common/file.h"
#include "probes/ceph/dial.h"

#define HEADER_SIZE sizeof(uint32_t)

/* Reads what has come. -EAGAIN while the reply is incomplete. */
static int receive(Asok *asok, int fd, size_t *ret_length)
{
    Buffer *received = &asok->received;
    for (;;) {
        if (received->length >= HEADER_SIZE) {
            uint32_t header = 0;
            memcpy(&header, received->data, HEADER_SIZE);
            *ret_length = ntohl(header);
            if (*ret_length > asok->limit)
                return -EMSGSIZE;
            if (received->length >= HEADER_SIZE + *ret_length)
                return 0;
        }
        /* Most replies are short, and room for a long one would cost the allocator more than this copy. */
        char piece[16 * KIB];
        ssize_t got = read(fd, piece, sizeof(piece));
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
        buffer_append(received, piece, (size_t)got);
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

int asok_send(const char *path, const char *request, pid_t *ret_peer)
{
    AUTO_CLOSE int fd = dial_socket(SOCK_STREAM);
    int r = fd < 0 ? fd : dial(fd, path);
    if (r < 0)
        return r;
    if (ret_peer) {
        struct ucred peer = {0};
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
        *ret_peer = peer.pid;
    }
    /* It fits in an empty socket buffer. If the daemon has hung up already, the read will say so. */
    if (send(fd, request, strlen(request) + 1, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
        return -errno;
    return take_fd(&fd);
}

int asok_await(Asok *asok, sd_event *loop, int *fd, size_t limit)
{
    /* By edge: the loop handles one reply for each wait, and would have the kernel poll all the others each time. */
    int r = sd_event_add_io(loop, &asok->source, *fd, EPOLLIN | EPOLLET, on_readable, asok);
    if (r < 0)
        return r;
    sd_event_source_set_io_fd_own(asok->source, true);
    take_fd(fd);
    asok->limit = limit;
    return 0;
}

int asok_ask(Asok *asok, sd_event *loop, const char *path, const char *request, size_t limit, pid_t *ret_peer)
{
    AUTO_CLOSE int fd = asok_send(path, request, ret_peer);
    return fd < 0 ? fd : asok_await(asok, loop, &fd, limit);
}

void asok_close(Asok *asok)
{
    asok->source = sd_event_source_disable_unref(asok->source);
    buffer_clear(&asok->received);
}
