/* One request at a time to a Ceph admin socket. Only the lookup of its path can block. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/clock.h"

typedef struct Asok Asok;
struct Asok {
    /* The connection is closed by then, and the next request may start. `result` is 0 for a whole body, -EPIPE for
     * one that was cut short, or -EMSGSIZE for one past the limit. */
    void (*replied)(Asok *asok, int result, const Buffer *body);
    void *userdata;

    sd_event_source *source; /* NULL while idle */
    Buffer received;
    size_t limit;
};

/* Sends the request and waits for as long as it takes. -EAGAIN if the daemon's backlog is full; after any error
 * there is no callback. `ret_peer` may be NULL, and is set if a connection was made. */
int asok_ask(Asok *asok, sd_event *loop, const char *path, const char *request, size_t limit, pid_t *ret_peer);
/* Its two halves. The first suits any thread and gives a descriptor, which the second takes if it succeeds. */
int asok_send(const char *path, const char *request, pid_t *ret_peer);
int asok_await(Asok *asok, sd_event *loop, int *fd, size_t limit);
void asok_close(Asok *asok);
