/* A directory whose owner matters, and what each thing in it means to its daemon. */
#pragma once

#include <sys/stat.h>

#include "probes/settings.h"

typedef enum Role {
    ROLE_PLAIN, /* all of it counts */
    ROLE_CEPH_DATA,
    ROLE_ETCD_DATA,
    ROLE_ETCD_WAL,
    ROLE_LOGS,   /* shared: the directory, `own_file` and its rotated copies */
    ROLE_SHARED, /* the directory and `own_file`, if there is one */
    ROLE_FILE,   /* `own_file` alone */
} Role;

typedef enum Need {
    NEED_NONE,    /* repaired along with the rest, but no finding */
    NEED_LITTLE,  /* the daemon starts without it */
    NEED_VITAL,   /* it may not */
    NEED_FOREIGN, /* someone else's: not even looked at */
    NEED_TO_READ, /* vital unless its mode lets the daemon read it */
} Need;

typedef struct Tree {
    Role role;
    char *path;
    char *own_file;
    Owner owner;
    int fd;        /* O_PATH; or a negative errno while it is not open */
    bool top_only; /* do not look inside */
    bool keep_top; /* the directory itself is another daemon account's */
    Error refusal; /* why it may not be changed; empty if it may */
} Tree;

void tree_clear(Tree *tree);

static inline bool tree_is_shared(const Tree *tree)
{
    return tree->role == ROLE_LOGS || tree->role == ROLE_SHARED;
}

static inline bool tree_is_refused(const Tree *tree)
{
    return tree->refusal.text[0] != '\0';
}

/* For a name directly in the tree. What lies below it inherits the answer. */
Need tree_need(const Tree *tree, const char *name);
/* For one entry, given what it inherits: none, little or vital. */
Need tree_entry_need(const Tree *tree, Need inherited, const struct statx *entry);
/* Whether the tree's own directory has to change hands. */
bool tree_top_is_wrong(const Tree *tree, const struct statx *top);
/* Whether this name in `directory` is one of cephadm's files for root to run. */
bool tree_is_run_by_root(const Tree *tree, int directory, bool at_top, const char *name);

static inline bool is_owned_by(const struct statx *entry, Owner owner)
{
    return entry->stx_uid == owner.uid && entry->stx_gid == owner.gid;
}

/* Whether the mode gives `owner` all of `access`, a set of R_OK, W_OK and X_OK. */
bool mode_allows(const struct statx *entry, Owner owner, unsigned access);
