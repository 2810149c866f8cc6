/* The inside of a walk: walk.c goes through directories, entry.c deals with what is in them, and links.c counts
 * hard links. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "probes/ownership/walk.h"

/* Directories above this depth stay open, and any thread may help to read them. Below it a thread is on its own,
 * and keeps only this many more open. */
#define OPEN_DEPTH 16

typedef int64_t Stamp; /* nanoseconds on the clock that the kernel stamps files from */

typedef struct Identity {
    uint64_t device, inode;
} Identity;

typedef struct Listing {
    struct Listing *next_spare;
    size_t length, at;
    Stamp listed_at;
    char bytes[32 * KIB];
} Listing;

typedef struct Directory {
    struct Directory *parent; /* or the next spare one */
    unsigned depth;
    unsigned holders; /* threads in it, and its unfinished subdirectories */
    int fd;           /* -1 while it is parked */
    Listing *listing; /* NULL likewise */
    off_t resume_at;
    pthread_mutex_t reading;
    atomic_bool exhausted;
    Identity identity;
    Stamp born;
    Need need;
    bool wrong;
    Incident incident; /* if it is wrong */
    char name[NAME_MAX + 1];
} Directory;

typedef struct Item {
    Stamp listed_at;    /* just before the directory was read */
    unsigned char type; /* a hint */
    char name[NAME_MAX + 1];
} Item;

typedef struct Walk {
    const Tree *tree;
    const WalkOptions *options;
    bool changing;
    uint64_t mount;
    atomic_bool stopped;
    atomic_int naps;

    pthread_mutex_t lock; /* for all below, and each directory's `holders` */
    pthread_cond_t changed;
    bool finished;
    unsigned thread_limit, helpers;
    uint64_t examined;
    Directory *shared[WALK_THREAD_LIMIT * (OPEN_DEPTH + 1)];
    size_t shared_count;
    Directory *fresh_directory, *spare_directory;
    Listing *fresh_listing, *spare_listing;
    void *linked_files, *links; /* tsearch() trees */
    int links_protected;        /* -1 until it is needed */
    Tally *tally;
} Walk;

typedef struct Walker {
    Walk *walk;
    Tally tally;
    unsigned steps;
    bool expects_wrong; /* the last file was, so a look by name before opening the next would be wasted */
    char path[PATH_MAX];
} Walker;

Stamp stamp_now(void);
static inline Stamp stamp_of(struct statx_timestamp time)
{
    /* A file can be given any date. */
    return (Stamp)((uint64_t)time.tv_sec * 1000000000U + time.tv_nsec);
}

static inline Identity identity_of(const struct statx *status)
{
    return (Identity){(uint64_t)status->stx_dev_major << 32U | status->stx_dev_minor, status->stx_ino};
}

int status_of(int fd, struct statx *ret);
/* Opens a directory for reading, without touching its access time where that is allowed. */
int directory_open(int parent, const char *name);

/* The path of `name` in `directory`, or of the tree if that is NULL. It holds until the next call. */
const char *walker_path(Walker *walker, const Directory *directory, const char *name);
void walker_note(Walker *walker, const Directory *directory, const char *name, const Incident *incident);
void walker_note_path(Walker *walker, const char *path, const Incident *incident);
void walker_note_error(Walker *walker, const Directory *directory, const char *name, int code);

Incident incident_for(const Tree *tree, Need inherited, const struct statx *status);
/* Changes the owner of `fd`, or notes that a repair would. */
void walker_settle(Walker *walker, const Directory *directory, const char *name, int fd, Incident incident);
/* Deals with one entry. For a directory to go into, returns its descriptor and fills `status`; else -1. */
int walker_visit(Walker *walker, const Directory *directory, Item *item, Need need, struct statx *status);

/* Counts one name of a wrongly owned file that has several. True when that was the last, and it may be changed.
 * The incident's need becomes the greatest of the names so far. */
bool links_count(Walker *walker, const Directory *directory, const char *name, const struct statx *status,
                 Incident *incident);
/* Notes the files that were left, and frees the tables. */
void links_finish(Walker *walker);
