/* Goes through a tree depth first. An idle thread joins the shallowest directory that still has entries. */
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "common/file.h"
#include "common/thread.h"
#include "probes/ownership/walker.h"

#define STEPS_PER_PAUSE 256
#define STEPS_BEFORE_THREADS (4 * STEPS_PER_PAUSE)
#define DIRECTORIES_PER_THREAD (WALK_DEPTH_LIMIT + 2)
#define LISTINGS_PER_THREAD (2 * OPEN_DEPTH + 4)

/* These two are called with the lock held. */
static void listing_take(Walk *walk, Directory *directory)
{
    Listing *listing = walk->spare_listing ? walk->spare_listing : walk->fresh_listing++;
    walk->spare_listing = listing->next_spare;
    listing->at = listing->length = 0;
    directory->listing = listing;
}

static void listing_return(Walk *walk, Directory *directory)
{
    if (!directory->listing)
        return;
    directory->listing->next_spare = walk->spare_listing;
    walk->spare_listing = TAKE(directory->listing);
}

/* Closes the ancestor that has fallen out of the window, so that depth costs no descriptors. */
static void park_ancestor(Walk *walk, Directory *directory)
{
    if (directory->depth < 2 * OPEN_DEPTH)
        return;
    for (int i = 0; i < OPEN_DEPTH; i++)
        directory = directory->parent;
    closep(&directory->fd);
    listing_return(walk, directory);
}

/* Takes over `fd`. The caller holds the new directory. */
static Directory *enter(Walk *walk, Directory *parent, const char *name, int fd, Need need, const struct statx *status)
{
    pthread_mutex_lock(&walk->lock);
    Directory *directory = walk->spare_directory ? walk->spare_directory : walk->fresh_directory++;
    walk->spare_directory = directory->parent;
    *directory = (Directory){
        .parent = parent,
        .depth = parent ? parent->depth + 1 : 0,
        .holders = 1,
        .fd = fd,
        .reading = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .identity = identity_of(status),
        .born = stamp_of(status->stx_btime),
        .need = need,
        .wrong = parent ? !is_owned_by(status, walk->tree->owner) : tree_top_is_wrong(walk->tree, status),
        .incident = incident_for(walk->tree, need, status),
    };
    memcpy(directory->name, name, strlen(name) + 1);
    listing_take(walk, directory);
    park_ancestor(walk, directory);
    if (parent)
        parent->holders++;
    if (directory->depth < OPEN_DEPTH) {
        walk->shared[walk->shared_count++] = directory;
        pthread_cond_broadcast(&walk->changed);
    }
    pthread_mutex_unlock(&walk->lock);
    return directory;
}

/* ".." is wherever the child has been moved to, so it counts only if it is the very directory that was left. */
static void unpark(Walker *walker, Directory *directory, const Directory *child)
{
    Walk *walk = walker->walk;
    directory->exhausted = true;
    if (child->fd < 0)
        return;
    struct statx status;
    AUTO_CLOSE int fd = directory_open(child->fd, "..");
    if (fd < 0 || status_of(fd, &status) < 0 || status.stx_mnt_id != walk->mount ||
        identity_of(&status).device != directory->identity.device || status.stx_ino != directory->identity.inode ||
        stamp_of(status.stx_btime) != directory->born || lseek(fd, directory->resume_at, SEEK_SET) < 0) {
        walker_note(walker, directory, child->name, &(Incident){.fate = FATE_MOVED});
        return;
    }
    directory->fd = take_fd(&fd);
    directory->exhausted = false;
    pthread_mutex_lock(&walk->lock);
    listing_take(walk, directory);
    pthread_mutex_unlock(&walk->lock);
}

static bool let_go(Walk *walk, Directory *directory)
{
    pthread_mutex_lock(&walk->lock);
    bool last = --directory->holders == 0;
    for (size_t i = 0; last && directory->depth < OPEN_DEPTH && i < walk->shared_count; i++)
        if (walk->shared[i] == directory)
            walk->shared[i] = walk->shared[--walk->shared_count];
    pthread_mutex_unlock(&walk->lock);
    return last;
}

/* A directory changes hands after all that it holds, so the top of a tree is right only once the rest is. */
static void leave(Walker *walker, Directory *directory)
{
    Walk *walk = walker->walk;
    while (directory && let_go(walk, directory)) {
        Directory *parent = directory->parent;
        if (directory->wrong && directory->fd >= 0 && !walk->stopped)
            walker_settle(walker, parent, directory->name, directory->fd, directory->incident);
        closep(&directory->fd);

        pthread_mutex_lock(&walk->lock);
        listing_return(walk, directory);
        directory->parent = walk->spare_directory;
        walk->spare_directory = directory;
        if (!parent) {
            walk->finished = true;
            pthread_cond_broadcast(&walk->changed);
        }
        pthread_mutex_unlock(&walk->lock);
        directory = parent;
    }
}

static bool next_item(Walker *walker, Directory *directory, Item *item)
{
    int r = 0;
    bool found = false;
    pthread_mutex_lock(&directory->reading);
    while (!found && !directory->exhausted && !walker->walk->stopped) {
        Listing *listing = directory->listing;
        if (listing->at == listing->length) {
            listing->listed_at = stamp_now();
            ssize_t length = getdents64(directory->fd, listing->bytes, sizeof(listing->bytes));
            r = length < 0 ? -errno : 0;
            listing->at = 0;
            listing->length = length < 0 ? 0 : (size_t)length;
            directory->exhausted = length <= 0;
            continue;
        }
        const struct dirent64 *entry = (const struct dirent64 *)(listing->bytes + listing->at);
        listing->at += entry->d_reclen;
        directory->resume_at = entry->d_off;
        size_t length = strlen(entry->d_name);
        /* A few filesystems allow longer names than the rest of the system does. */
        if (length > NAME_MAX) {
            walker_note_error(walker, directory->parent, directory->name, -ENAMETOOLONG);
        } else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            item->listed_at = listing->listed_at;
            item->type = entry->d_type;
            memcpy(item->name, entry->d_name, length + 1);
            found = true;
        }
    }
    pthread_mutex_unlock(&directory->reading);
    if (r < 0)
        walker_note_error(walker, directory->parent, directory->name, r);
    return found;
}

static void *help(void *argument);

static void pause_to_report(Walker *walker)
{
    Walk *walk = walker->walk;
    pthread_mutex_lock(&walk->lock);
    walk->examined += STEPS_PER_PAUSE;
    if (walk->options->proceed && !walk->options->proceed(walk->options->context, walk->examined))
        walk->stopped = true;
    if (walk->examined == STEPS_BEFORE_THREADS)
        while (walk->helpers + 1 < walk->thread_limit && thread_start(help, walk) == 0)
            walk->helpers++;
    pthread_mutex_unlock(&walk->lock);
}

/* Returns the directory to go on in: this one, or one that it holds. */
static Directory *step(Walker *walker, Directory *directory, Item *item)
{
    Walk *walk = walker->walk;
    if (++walker->steps % STEPS_PER_PAUSE == 0)
        pause_to_report(walker);
    Need need = directory->parent ? directory->need : tree_need(walk->tree, item->name);
    if (need == NEED_FOREIGN)
        return directory;
    walker->tally.examined++;
    struct statx status;
    int fd = walker_visit(walker, directory, item, need, &status);
    return fd < 0 ? directory : enter(walk, directory, item->name, fd, need, &status);
}

/* Works through a directory that the caller holds, and leaves it. */
static void work_in(Walker *walker, Directory *base)
{
    Item item;
    for (Directory *directory = base; directory;) {
        if (next_item(walker, directory, &item)) {
            directory = step(walker, directory, &item);
            continue;
        }
        Directory *parent = directory == base ? NULL : directory->parent;
        if (parent && parent->fd < 0)
            unpark(walker, parent, directory);
        leave(walker, directory);
        directory = parent;
    }
}

/* NULL when the walk is over. */
static Directory *wait_for_work(Walk *walk)
{
    Directory *best = NULL;
    pthread_mutex_lock(&walk->lock);
    while (!walk->finished) {
        for (size_t i = 0; i < walk->shared_count && !walk->stopped; i++)
            if (!walk->shared[i]->exhausted && (!best || walk->shared[i]->depth < best->depth))
                best = walk->shared[i];
        if (best) {
            best->holders++;
            break;
        }
        pthread_cond_wait(&walk->changed, &walk->lock);
    }
    pthread_mutex_unlock(&walk->lock);
    return best;
}

static void work_until_finished(Walker *walker)
{
    for (Directory *directory; (directory = wait_for_work(walker->walk));)
        work_in(walker, directory);
}

static void *help(void *argument)
{
    Walk *walk = argument;
    Walker walker = {.walk = walk};
    work_until_finished(&walker);
    pthread_mutex_lock(&walk->lock);
    tally_add(walk->tally, &walker.tally);
    walk->helpers--;
    pthread_cond_broadcast(&walk->changed);
    pthread_mutex_unlock(&walk->lock);
    return NULL;
}

static unsigned thread_limit(unsigned wanted)
{
    cpu_set_t cpus;
    if (wanted == 0)
        wanted = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : WALK_THREAD_LIMIT;
    return wanted < WALK_THREAD_LIMIT ? wanted : WALK_THREAD_LIMIT;
}

static int walk_from_top(Walker *walker)
{
    Walk *walk = walker->walk;
    const Tree *tree = walk->tree;
    struct statx status;
    AUTO_CLOSE int fd = tree->fd < 0 ? tree->fd : directory_open(tree->fd, ".");
    int r = fd < 0 ? fd : status_of(fd, &status);
    if (r < 0)
        return r;
    /* Before Linux 5.8 a bind mount could not be told from a directory. */
    if (!(status.stx_mask & STATX_MNT_ID))
        return -ENOSYS;
    walk->mount = status.stx_mnt_id;

    /* Room for the worst case, of which only the pages in use take memory. */
    size_t listings = (size_t)walk->thread_limit * LISTINGS_PER_THREAD;
    size_t size = listings * sizeof(Listing) + (size_t)walk->thread_limit * DIRECTORIES_PER_THREAD * sizeof(Directory);
    void *room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return -errno;
    madvise(room, size, MADV_NOHUGEPAGE);
    walk->fresh_listing = room;
    walk->fresh_directory = (Directory *)(walk->fresh_listing + listings);

    Directory *top = enter(walk, NULL, "", take_fd(&fd), tree_is_shared(tree) ? NEED_LITTLE : NEED_VITAL, &status);
    top->exhausted = tree->top_only;
    if (tree->keep_top)
        top->incident.fate = FATE_SHARED;
    walker->tally.examined += tree->role != ROLE_FILE;
    work_in(walker, top);
    work_until_finished(walker);

    pthread_mutex_lock(&walk->lock);
    while (walk->helpers > 0)
        pthread_cond_wait(&walk->changed, &walk->lock);
    pthread_mutex_unlock(&walk->lock);
    munmap(room, size);
    links_finish(walker);
    return 0;
}

int tree_walk(const Tree *tree, const WalkOptions *options, Tally *tally)
{
    Walk walk = {
        .tree = tree,
        .options = options,
        .changing = options->repair && !tree_is_refused(tree),
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .changed = PTHREAD_COND_INITIALIZER,
        .thread_limit = thread_limit(options->threads),
        .links_protected = -1,
        .tally = tally,
    };
    Walker walker = {.walk = &walk};
    int r = walk_from_top(&walker);
    if (r < 0)
        walker_note(&walker, NULL, "", &(Incident){.fate = FATE_UNREADABLE, .code = r});
    tally_add(tally, &walker.tally);
    return walk.stopped ? -ECANCELED : 0;
}
