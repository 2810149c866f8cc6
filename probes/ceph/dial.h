/* Connections to a unix socket by its path. The socket never blocks, but the path's filesystem can. */
#pragma once

#include <stdbool.h>

/* A non-blocking descriptor of this type, or a negative errno. */
int dial_socket(int type);
/* The path may be of any length. */
int dial(int fd, const char *path);

/* Whether the kernel keeps this filesystem's modes and names itself, with no server to ask. It can block. */
bool path_is_local(const char *path);
/* Fit for the event loop: 0 if the kernel's cache says what is at the path, which is not a directory, or that nothing
 * is; -EAGAIN if it would have to ask a filesystem; -EINVAL before Linux 5.12. */
int path_try_cached(const char *path);
