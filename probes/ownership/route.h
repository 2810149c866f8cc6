/* Opens a path one name at a time, to learn who could have made it lead elsewhere. */
#pragma once

#include "probes/mounts.h"

typedef struct Route {
    int fd;           /* O_PATH, of the last directory */
    char *path;       /* that directory's, without links */
    char *file;       /* the last name, if that is not a directory */
    char *loose_link; /* the first link on the way that a user other than root controls, or NULL */
} Route;

/* `path` is absolute. Clear the route whatever the result. */
int route_open(const char *path, Route *route);
void route_clear(Route *route);
/* Whether it ends in a system directory, under that name or through a bind mount. `mounts` are the agent's. */
bool route_is_system(const Route *route, const Mounts *mounts);
