/* Audits or repairs one tree. Whatever its owner does meanwhile, nothing outside it changes: the walk works from
 * descriptors, follows no link, enters no mount, and decides from the very descriptor that it then changes. */
#pragma once

#include "probes/ownership/tally.h"

#define WALK_DEPTH_LIMIT 16384
#define WALK_THREAD_LIMIT 8

typedef struct WalkOptions {
    bool repair;      /* a tree that is refused stays as it is, and its wrong entries fail */
    unsigned threads; /* at most; 0 suits the machine. A small tree starts none. */
    /* Both are optional, and are called from any thread, one call at a time. */
    void (*report)(void *context, const Incident *incident, const char *path);
    bool (*proceed)(void *context, uint64_t examined); /* every few hundred entries; false stops the walk */
    void *context;
    bool predict; /* without `repair`: count refusals as a repair would */
} WalkOptions;

/* Adds to `tally`, where all trouble with the tree goes too. -ECANCELED if it was stopped. */
int tree_walk(const Tree *tree, const WalkOptions *options, Tally *tally);
