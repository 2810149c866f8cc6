/* One repair of a tree at a time, and the operator's goes first. The locks are bytes of a file that only root can
 * open. They save work and confusion, and safety does not rest on them: without the file, repairs go ahead. */
#pragma once

#include "probes/ownership/tree.h"

typedef struct TreeLock {
    int fd;
    off_t claim; /* the byte that a command holds; the next is held by whoever is at work */
} TreeLock;

TreeLock tree_lock_open(const Tree *tree);
void tree_lock_close(TreeLock *lock);
#define AUTO_TREE_LOCK CLEANUP(tree_lock_close)

/* For the agent: waits for its other walks. False if a command has claimed the tree. */
bool tree_lock_take(const TreeLock *lock);
bool tree_lock_is_claimed(const TreeLock *lock);
/* For a command: waits for other commands, and briefly for the agent to give way. */
void tree_lock_seize(const TreeLock *lock);
