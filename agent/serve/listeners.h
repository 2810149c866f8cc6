/* The listening sockets. The collector owns them, so connections queue while the server is being replaced. */
#pragma once

#include <sys/stat.h>

#include "agent/config/config.h"

typedef struct Listener {
    char *address; /* as configured: a path, "IP:PORT" or "[IP]:PORT" */
    int fd;
    bool is_unix;
    bool ipv6_only;
    struct stat file; /* a unix socket's, as it was made */
} Listener;

typedef LIST(Listener) Listeners;

/* Makes `listeners` those that the configuration names, keeping the ones that are there already.
 * An error changes nothing; -EADDRINUSE means that something else listens. */
int listeners_update(Listeners *listeners, const Config *config, Error *error);
/* Removes the unix socket too, but never its directory, which pods may have mounted. */
void listeners_clear(Listeners *listeners);
