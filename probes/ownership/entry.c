/* One entry of a tree: whether it is wrong, and whether it is safe to change. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "common/file.h"
#include "probes/ownership/walker.h"

#define WANTED (STATX_CTIME | STATX_TYPE | STATX_MODE | STATX_UID | STATX_GID | STATX_NLINK | STATX_INO | STATX_MNT_ID)
#define NANOSECONDS 1000000000
/* An owner who never lets its files rest can cost a walk NAP_LIMIT naps. */
#define NAP_NANOSECONDS 1000000
#define NAP_LIMIT 2000
#define TRY_LIMIT 3

static Stamp stamp_from(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (Stamp)now.tv_sec * NANOSECONDS + now.tv_nsec;
}

Stamp stamp_now(void)
{
    return stamp_from(CLOCK_REALTIME_COARSE);
}

int status_of(int fd, struct statx *ret)
{
    return statx(fd, "", AT_EMPTY_PATH, WANTED | STATX_BTIME, ret) < 0 ? -errno : 0;
}

int directory_open(int parent, const char *name)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(parent, name, flags | O_NOATIME);
    if (fd < 0 && errno == EPERM)
        fd = openat(parent, name, flags);
    return fd < 0 ? -errno : fd;
}

static char *prepend(char *start, const char *text)
{
    for (size_t length = strlen(text); length > 0;)
        *--start = text[--length];
    return start;
}

const char *walker_path(Walker *walker, const Directory *directory, const char *name)
{
    const char *top = walker->walk->tree->path;
    size_t reserved = strlen(top) + sizeof("/...") + NAME_MAX + 1;
    if (!directory || reserved >= sizeof(walker->path))
        return top;
    char *start = walker->path + sizeof(walker->path) - 1;
    *start = '\0';
    for (; directory && (size_t)(start - walker->path) >= reserved; directory = directory->parent) {
        start = prepend(prepend(start, name), "/");
        name = directory->name;
    }
    return prepend(directory ? prepend(start, "/...") : start, top);
}

void walker_note_path(Walker *walker, const char *path, const Incident *incident)
{
    Walk *walk = walker->walk;
    tally_record(&walker->tally, incident, path);
    if (!walk->options->report || incident->fate == FATE_CHANGED)
        return;
    pthread_mutex_lock(&walk->lock);
    walk->options->report(walk->options->context, incident, path);
    pthread_mutex_unlock(&walk->lock);
}

void walker_note(Walker *walker, const Directory *directory, const char *name, const Incident *incident)
{
    bool reported = walker->walk->options->report && incident->fate != FATE_CHANGED;
    bool wanted = reported || tally_wants_path(&walker->tally, incident);
    walker_note_path(walker, wanted ? walker_path(walker, directory, name) : "", incident);
}

void walker_note_error(Walker *walker, const Directory *directory, const char *name, int code)
{
    /* Entries of a live tree come and go. */
    if (code != -ENOENT)
        walker_note(walker, directory, name, &(Incident){.fate = FATE_UNREADABLE, .code = code});
}

Incident incident_for(const Tree *tree, Need inherited, const struct statx *status)
{
    return (Incident){FATE_WRONG, tree_entry_need(tree, inherited, status), {status->stx_uid, status->stx_gid}, 0};
}

void walker_settle(Walker *walker, const Directory *directory, const char *name, int fd, Incident incident)
{
    const Walk *walk = walker->walk;
    const Owner *owner = &walk->tree->owner;
    if (incident.fate == FATE_WRONG && walk->changing) {
        incident.code = fchownat(fd, "", owner->uid, owner->gid, AT_EMPTY_PATH) < 0 ? -errno : 0;
        incident.fate = incident.code < 0 ? FATE_CHOWN_FAILED : FATE_CHANGED;
    } else if (incident.fate == FATE_WRONG && tree_is_refused(walk->tree) &&
               (walk->options->repair || walk->options->predict)) {
        incident.fate = FATE_REFUSED;
    }
    walker_note(walker, directory, name, &incident);
}

/* A stamp from the future was made before the clock was set back. Some filesystems keep whole seconds only. */
static bool changed_since(const struct statx *status, Stamp since)
{
    Stamp changed = stamp_of(status->stx_ctime);
    if (status->stx_ctime.tv_nsec == 0)
        since -= since % NANOSECONDS;
    return changed >= since && changed <= stamp_from(CLOCK_REALTIME);
}

/* A link count of 1 proves nothing alone: if the name that we opened has been removed since, the one link left is
 * somewhere else. But reading a directory waits for any removal under way, and a later one stamps both the file
 * and the directory. So the count is good if either is unchanged since the listing. Several links are counted
 * across directories, which only the file's own stamp can vouch for. */
static bool link_count_holds(const Directory *directory, const Item *item, const struct statx *file)
{
    struct statx parent;
    return !changed_since(file, item->listed_at) ||
           (file->stx_nlink == 1 && status_of(directory->fd, &parent) == 0 && !changed_since(&parent, item->listed_at));
}

/* Lets the clock pass the stamps in question, then reads the directory anew. */
static bool list_again(Walk *walk, const Directory *directory, Item *item, const struct statx *file)
{
    while (changed_since(file, stamp_now())) {
        if (atomic_fetch_add(&walk->naps, 1) >= NAP_LIMIT)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
    struct dirent64 first;
    AUTO_CLOSE int fd = directory_open(directory->fd, ".");
    item->listed_at = stamp_now();
    return fd >= 0 && getdents64(fd, &first, sizeof(first)) >= 0;
}

/* FATE_WRONG unless the entry is one that is never changed. */
static Fate exemption(const Walk *walk, const Directory *directory, const char *name, const struct statx *status)
{
    if (status->stx_mnt_id != walk->mount)
        return FATE_MOUNT;
    if (S_ISDIR(status->stx_mode))
        return status->stx_uid == 0 && text_equal(name, "lost+found") ? FATE_LOST_AND_FOUND : FATE_WRONG;
    if (S_ISBLK(status->stx_mode) || S_ISCHR(status->stx_mode))
        return FATE_DEVICE;
    return tree_is_run_by_root(walk->tree, directory->fd, directory->depth == 0, name) ? FATE_RUN_BY_ROOT : FATE_WRONG;
}

/* In a repair `status` is that of `fd`. Returns false if it has to be looked at again. */
static bool deal_with_file(Walker *walker, const Directory *directory, const Item *item, Need need, int fd,
                           const struct statx *status)
{
    const Walk *walk = walker->walk;
    bool wrong = !is_owned_by(status, walk->tree->owner) && status->stx_nlink > 0;
    walker->expects_wrong = wrong && walk->changing;
    if (!wrong && status->stx_mnt_id == walk->mount)
        return true;

    Incident incident = incident_for(walk->tree, need, status);
    incident.fate = exemption(walk, directory, item->name, status);
    if (incident.fate == FATE_WRONG) {
        if (walk->changing && !link_count_holds(directory, item, status))
            return false;
        if (status->stx_nlink > 1 && !links_count(walker, directory, item->name, status, &incident))
            return true;
    }
    walker_settle(walker, directory, item->name, fd, incident);
    return true;
}

/* Returns 1 if the entry turns out to be a directory. */
static int repair_file(Walker *walker, const Directory *directory, Item *item, Need need, struct statx *status)
{
    for (int tries = 1;; tries++) {
        AUTO_CLOSE int fd = openat(directory->fd, item->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        int r = fd < 0 ? -errno : status_of(fd, status);
        if (r < 0)
            return r;
        if (S_ISDIR(status->stx_mode))
            return 1;
        if (deal_with_file(walker, directory, item, need, fd, status))
            return 0;
        if (tries == TRY_LIMIT || !list_again(walker->walk, directory, item, status))
            break;
    }
    Incident incident = incident_for(walker->walk->tree, need, status);
    incident.fate = FATE_UNSETTLED;
    walker_note(walker, directory, item->name, &incident);
    return 0;
}

/* The same, by name first: most entries are right, and need no descriptor. */
static int examine(Walker *walker, const Directory *directory, Item *item, Need need, struct statx *status)
{
    const Walk *walk = walker->walk;
    if (walker->expects_wrong && item->type == DT_REG)
        return repair_file(walker, directory, item, need, status);
    if (statx(directory->fd, item->name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, WANTED, status) <
        0)
        return -errno;
    if (S_ISDIR(status->stx_mode))
        return 1;
    if (walk->changing && !is_owned_by(status, walk->tree->owner))
        return repair_file(walker, directory, item, need, status);
    deal_with_file(walker, directory, item, need, -1, status);
    return 0;
}

static bool may_enter(Walker *walker, const Directory *directory, const char *name, const struct statx *status)
{
    Fate fate = exemption(walker->walk, directory, name, status);
    if (fate == FATE_WRONG && directory->depth == WALK_DEPTH_LIMIT)
        fate = FATE_TOO_DEEP;
    if (fate != FATE_WRONG)
        walker_note(walker, directory, name, &(Incident){.fate = fate, .owner = {status->stx_uid, status->stx_gid}});
    return fate == FATE_WRONG;
}

int walker_visit(Walker *walker, const Directory *directory, Item *item, Need need, struct statx *status)
{
    int r = examine(walker, directory, item, need, status);
    if (r < 0)
        walker_note_error(walker, directory, item->name, r);
    /* Asked by name too, since opening a mount whose server is gone would block. */
    if (r <= 0 || !may_enter(walker, directory, item->name, status))
        return -1;

    AUTO_CLOSE int fd = directory_open(directory->fd, item->name);
    r = fd < 0 ? fd : status_of(fd, status);
    if (r == -ENOTDIR || r == -ELOOP)
        walker_note(walker, directory, item->name, &(Incident){.fate = FATE_MOVED});
    else if (r < 0)
        walker_note_error(walker, directory, item->name, r);
    return r == 0 && may_enter(walker, directory, item->name, status) ? take_fd(&fd) : -1;
}
