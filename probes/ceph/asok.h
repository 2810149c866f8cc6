/* One request at a time to a Ceph admin socket, without blocking. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/clock.h"

/* A non-blocking descriptor, or a negative errno. `type` is SOCK_STREAM or SOCK_DGRAM; the path may be of any length.
 */
int asok_connect(const char *path, int type);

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
 * there is no callback. `*ret_peer` is set if a connection was made. */
int asok_ask(Asok *asok, sd_event *loop, const char *path, const char *request, size_t limit, pid_t *ret_peer);
void asok_close(Asok *asok);
