#include "probes/host/block.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "common/file.h"

#define SECTOR 512
#define LAYER_LIMIT 1024
#define DEPTH_LIMIT 16
#define DELETED " (deleted)"

typedef struct Descent {
    const char *sysfs;
    Stack *stack;
    unsigned layers;
} Descent;

/* A fault that a layer has itself, or takes from below. */
typedef struct Fault {
    char missing[sizeof(((Stack *)0)->missing)];
    char read_only[BLOCK_NAME_SIZE];
} Fault;

static int read_layer(Descent *descent, int parent, const char *path, unsigned depth, Fault *fault);

static char *device_link(const char *sysfs, dev_t device)
{
    return xasprintf("%s/dev/block/%u:%u", sysfs, major(device), minor(device));
}

static int link_name(const char *link, char name[BLOCK_NAME_SIZE])
{
    AUTO_FREE char *target = NULL;
    int r = link_read(AT_FDCWD, link, &target);
    if (r == 0)
        text_copy(name, BLOCK_NAME_SIZE, basename(target));
    return r;
}

int block_name(const char *sysfs, dev_t device, char name[BLOCK_NAME_SIZE])
{
    AUTO_FREE char *link = device_link(sysfs, device);
    return link_name(link, name);
}

static uint64_t read_number(int layer, const char *name)
{
    uint64_t value = 0;
    file_read_u64(layer, name, &value);
    return value;
}

/* The name is the one that the file had where it was attached, perhaps in another mount namespace. Only opening the
 * device would give its inode, so a file of that name counts if it is big enough to be the one. */
static void examine_backing(const char *path, const struct stat *file, uint64_t end, Loop *loop)
{
    struct statvfs filesystem;
    uint64_t allocated = (uint64_t)file->st_blocks * SECTOR;
    if (!S_ISREG(file->st_mode) || (uint64_t)file->st_size < end || allocated >= end ||
        statvfs(path, &filesystem) < 0 || filesystem.f_blocks == 0)
        return;
    loop->unallocated = end - allocated;
    loop->room = (uint64_t)filesystem.f_bavail * filesystem.f_frsize;
}

static int read_loop(Descent *descent, int layer, const char *name, const char *path, unsigned depth, Fault *below)
{
    Loop *loop = LIST_ADD(&descent->stack->loops);
    TEXT_COPY(loop->name, name);
    struct stat file;
    int r = stat(path, &file) < 0 ? -errno : 0;
    loop->deleted = r < 0 && text_ends_with(path, DELETED);
    AUTO_FREE char *shown = xstrndup(path, strlen(path) - (loop->deleted ? strlen(DELETED) : 0));
    TEXT_COPY(loop->file, shown);
    if (r < 0) {
        loop->error = r == -ENOENT || r == -ENOTDIR ? 0 : r;
        return 0;
    }
    if (S_ISBLK(file.st_mode)) {
        AUTO_FREE char *link = device_link(descent->sysfs, file.st_rdev);
        buffer_puts(&descent->stack->layers, " on ");
        return read_layer(descent, AT_FDCWD, link, depth + 1, below);
    }
    examine_backing(path, &file, read_number(layer, "loop/offset") + read_number(layer, "size") * SECTOR, loop);
    return 0;
}

/* A mirror, or a disk with several paths, outlives some of its members. So a fault counts once all have it. */
static int read_members(Descent *descent, int parent, const char *directory, unsigned depth, Fault *fault)
{
    AUTO_STRINGS Strings members = {0};
    int r = directory_list(parent, directory, LAYER_LIMIT, &members);
    Buffer *layers = &descent->stack->layers;
    for (size_t i = 0; r == 0 && i < members.count; i++) {
        buffer_puts(layers, i > 0 ? ", " : layers->length > 0 ? " on " : "");
        buffer_puts(layers, i == 0 && members.count > 1 ? "(" : "");
        AUTO_FREE char *path = xasprintf("%s/%s", directory, members.items[i]);
        Fault member = {0};
        r = read_layer(descent, parent, path, depth + 1, &member);
        if (i == 0)
            *fault = member;
        if (!*member.missing)
            *fault->missing = '\0';
        if (!*member.read_only)
            *fault->read_only = '\0';
    }
    buffer_puts(layers, members.count > 1 ? ")" : "");
    return r == -ENOENT ? 0 : r;
}

static int read_below(Descent *descent, int layer, const char *name, unsigned depth, Fault *below)
{
    if (faccessat(layer, "partition", F_OK, 0) == 0) {
        buffer_puts(&descent->stack->layers, " on ");
        return read_layer(descent, layer, "..", depth + 1, below);
    }
    AUTO_BUFFER Buffer backing = {0};
    if (file_read(layer, "loop/backing_file", PATH_MAX + 1, &backing) < 0 || backing.length == 0)
        return read_members(descent, layer, "slaves", depth, below);
    backing.data[backing.length - 1] = '\0'; /* only the newline: a name may end in a blank */
    return read_loop(descent, layer, name, backing.data, depth, below);
}

/* What the SCSI, NVMe and md drivers call a device that takes no more I/O. */
static const char *dead_state(int layer)
{
    static const char *const files[] = {"device/state", "md/array_state"};
    static const char *const states[] = {"offline", "transport-offline", "dead", "inactive", "broken"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *state = NULL;
        file_read_line(layer, files[i], &state);
        for (size_t j = 0; j < COUNT_OF(states); j++)
            if (text_equal(state, states[j]))
                return states[j];
    }
    return NULL;
}

static int read_layer(Descent *descent, int parent, const char *path, unsigned depth, Fault *fault)
{
    if (depth >= DEPTH_LIMIT || ++descent->layers > LAYER_LIMIT)
        return -E2BIG;
    Stack *stack = descent->stack;
    AUTO_CLOSE int layer = openat(parent, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layer < 0 && errno != ENOENT)
        return -errno;
    if (layer < 0) {
        buffer_puts(&stack->layers, basename(path));
        snprintf(fault->missing, sizeof(fault->missing), "the kernel no longer has device %.64s", basename(path));
        return 0;
    }

    char name[BLOCK_NAME_SIZE];
    uint64_t sectors = 0;
    int r = link_name(FD_PATH(layer), name);
    if (r == 0)
        r = file_read_u64(layer, "size", &sectors);
    if (r < 0)
        return r;
    if (depth == 0)
        stack->size = sectors * SECTOR;
    buffer_puts(&stack->layers, name);

    r = read_below(descent, layer, name, depth, fault);
    const char *state = dead_state(layer);
    if (state || sectors == 0)
        snprintf(fault->missing, sizeof(fault->missing), "%s is %s", name, state ? state : "detached or has no medium");
    if (!*fault->read_only && read_number(layer, "ro") == 1)
        TEXT_COPY(fault->read_only, name);
    return r;
}

static int conclude(Stack *stack, const Fault *fault, int r)
{
    TEXT_COPY(stack->missing, fault->missing);
    TEXT_COPY(stack->read_only, fault->read_only);
    return r;
}

int stack_read(const char *sysfs, dev_t device, Stack *stack)
{
    AUTO_FREE char *devices = xasprintf("%s/dev/block", sysfs), *link = device_link(sysfs, device);
    Fault fault = {0};
    int r = read_layer(&(Descent){sysfs, stack, 0}, AT_FDCWD, link, 0, &fault);
    /* A sysfs that is not mounted makes every device seem to be missing. */
    if (*fault.missing && access(devices, F_OK) < 0) {
        r = -errno;
        stack_clear(stack);
        return r;
    }
    return conclude(stack, &fault, r);
}

int stack_read_members(const char *sysfs, const char *directory, Stack *stack)
{
    AUTO_FREE char *path = xasprintf("%s/%s", sysfs, directory);
    Fault fault = {0};
    return conclude(stack, &fault, read_members(&(Descent){sysfs, stack, 0}, AT_FDCWD, path, 0, &fault));
}

void stack_clear(Stack *stack)
{
    buffer_clear(&stack->layers);
    free(stack->loops.items);
    *stack = (Stack){0};
}
