/* One of a target's directories, as its daemon sees it if it runs, else as the host does. */
#pragma once

#include <sys/stat.h>
#include <sys/vfs.h>

#include "probes/target.h"

typedef struct Site {
    int fd;           /* O_PATH */
    pid_t pid;        /* whose view it is; 0 for the agent's own, which may be a sandbox */
    const char *path; /* in that view */
    struct stat status;
    struct statfs filesystem;
} Site;
#define SITE_CLOSED ((Site){.fd = -1})

/* -ENOENT if the target has no such directory. */
int site_open(const Target *target, PlaceField field, Site *site);
void site_close(Site *site);

/* An O_PATH descriptor of what an entry leads to, so a device is never opened. */
int site_follow(const Site *site, const char *name);
/* An O_PATH descriptor of the directory in another process's view. -ENOENT unless its path leads to it there too. */
int site_reopen(const Site *site, pid_t pid);
