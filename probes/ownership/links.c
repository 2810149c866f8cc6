/* A file with several names may change hands only once every one of them has been seen inside the tree. */
#include <fcntl.h>
#include <search.h>
#include <string.h>

#include "common/file.h"
#include "probes/ownership/walker.h"

typedef struct LinkedFile {
    Identity identity;
    Stamp changed_at;
    unsigned links, seen;
    bool released;
    Incident incident; /* with the reason why it is held back */
    char *path;
} LinkedFile;

/* Names are remembered, not just counted: a directory that is moved ahead of the walk is seen twice. */
typedef struct Link {
    Identity file, directory;
    char *name;
} Link;

static int compare_files(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(Identity));
}

static int compare_links(const void *a, const void *b)
{
    int order = memcmp(a, b, offsetof(Link, name));
    return order != 0 ? order : strcmp(((const Link *)a)->name, ((const Link *)b)->name);
}

static void free_file(void *file)
{
    free(((LinkedFile *)file)->path);
    free(file);
}

static void free_link(void *link)
{
    free(((Link *)link)->name);
    free(link);
}

static void insert(void *item, void **tree, int (*compare)(const void *, const void *))
{
    if (!tsearch(item, tree, compare))
        abort();
}

static bool links_are_protected(Walk *walk)
{
    if (walk->links_protected < 0) {
        uint64_t value = 0;
        walk->links_protected = file_read_u64(AT_FDCWD, "/proc/sys/fs/protected_hardlinks", &value) == 0 && value == 1;
    }
    return walk->links_protected;
}

static LinkedFile *file_for(Walker *walker, const Directory *directory, const char *name, const struct statx *status)
{
    Walk *walk = walker->walk;
    Identity identity = identity_of(status);
    LinkedFile **found = tfind(&identity, &walk->linked_files, compare_files);
    if (found)
        return *found;
    LinkedFile *file = NEW(LinkedFile);
    *file = (LinkedFile){.identity = identity,
                         .changed_at = stamp_of(status->stx_ctime),
                         .links = status->stx_nlink,
                         .incident.fate = links_are_protected(walk) ? FATE_LINKED_OUTSIDE : FATE_LINKS_UNPROTECTED,
                         .path = xstrdup(walker_path(walker, directory, name))};
    insert(file, &walk->linked_files, compare_files);
    return file;
}

static bool is_new_link(Walk *walk, const LinkedFile *file, const Directory *directory, const char *name)
{
    Link *link = NEW(Link);
    *link = (Link){file->identity, directory->identity, xstrdup(name)};
    if (tfind(link, &walk->links, compare_links)) {
        free_link(link);
        return false;
    }
    insert(link, &walk->links, compare_links);
    return true;
}

bool links_count(Walker *walker, const Directory *directory, const char *name, const struct statx *status,
                 Incident *incident)
{
    Walk *walk = walker->walk;
    pthread_mutex_lock(&walk->lock);
    LinkedFile *file = file_for(walker, directory, name, status);
    file->incident.owner = incident->owner;
    if (incident->need > file->incident.need)
        file->incident.need = incident->need;
    incident->need = file->incident.need;
    if (file->changed_at != stamp_of(status->stx_ctime) || file->links != status->stx_nlink)
        file->incident.fate = FATE_UNSETTLED;
    bool last = file->incident.fate == FATE_LINKED_OUTSIDE && is_new_link(walk, file, directory, name) &&
                ++file->seen == file->links;
    file->released |= last;
    pthread_mutex_unlock(&walk->lock);
    return last;
}

static void note_if_left(const void *node, VISIT visit, void *walker)
{
    const LinkedFile *file = *(LinkedFile *const *)node;
    if ((visit == postorder || visit == leaf) && !file->released)
        walker_note_path(walker, file->path, &file->incident);
}

void links_finish(Walker *walker)
{
    Walk *walk = walker->walk;
    if (!walk->stopped)
        twalk_r(walk->linked_files, note_if_left, walker);
    tdestroy(walk->linked_files, free_file);
    tdestroy(walk->links, free_link);
}
