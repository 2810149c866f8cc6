/* The space check: room and writability under a target's directories, etcd's quota, and Ceph's crash reports. */
#include "probes/host/space.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statvfs.h>

#include "common/file.h"
#include "probes/host/block.h"
#include "probes/host/crashes.h"
#include "probes/host/site.h"
#include "probes/mounts.h"
#include "probes/probe.h"

enum {
    SIZE,
    AVAILABLE,
    INODES,
    INODES_AVAILABLE,
    CRASHES,
};

static const Metric metrics[] = {
    [SIZE] = {"space_size_bytes", "Size of the filesystem under this directory, less what is kept for root.", "role"},
    [AVAILABLE] = {"space_available_bytes", "Bytes left under this directory.", "role"},
    [INODES] = {"space_inodes", "Inodes of the filesystem under this directory.", "role"},
    [INODES_AVAILABLE] = {"space_available_inodes", "Inodes left under this directory.", "role"},
    [CRASHES] = {"recent_crash_reports", "Reports of the last 14 days in the daemon's crash directory.", NULL},
};

static const struct {
    PlaceField field;
    const char *role;
} directories[] = {
    {PLACE_DATA_DIR, "data"}, {PLACE_WAL_DIR, "wal"}, {PLACE_LOG_DIR, "log"}, {PLACE_CRASH_DIR, "crash"}};

/* After an error, recent kernels stop writes to ext4 without marking it read-only. */
static bool ext4_has_stopped(const Site *site)
{
    char name[BLOCK_NAME_SIZE];
    if (site->filesystem.f_type != EXT4_SUPER_MAGIC || block_name(SYSFS, site->status.st_dev, name) < 0)
        return false;
    AUTO_FREE char *path = xasprintf("/proc/fs/ext4/%s/options", name);
    AUTO_BUFFER Buffer options = {0};
    return file_read(AT_FDCWD, path, 64 * KIB, &options) == 0 &&
           (strstr(buffer_text(&options), "\nemergency_ro\n") || strstr(buffer_text(&options), "\nshutdown\n"));
}

static bool superblock_is_read_only(const Site *site)
{
    /* If process 1 can write there it is not, which spares reading a mount table of thousands of lines. */
    AUTO_CLOSE int outside = site_reopen(site, 1);
    struct statfs filesystem;
    if (outside >= 0 && fstatfs(outside, &filesystem) == 0 && !(filesystem.f_flags & ST_RDONLY))
        return false;

    struct statx status = {0};
    statx(site->fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
    AUTO_MOUNTS Mounts mounts = {0};
    mounts_read(0, &mounts);
    EACH (mount, &mounts)
        if (mount->device == site->status.st_dev || (status.stx_mask & STATX_MNT_ID && mount->id == status.stx_mnt_id))
            return mount_has_option(mount->super_options, "ro");
    return false;
}

/* The agent's own mounts are read-only under ProtectSystem=strict, so there only the filesystem's state counts. */
static bool is_read_only(const Site *site, const SpaceFacts *space)
{
    if (site->filesystem.f_flags & ST_RDONLY && (site->pid > 0 || superblock_is_read_only(site)))
        return true;
    /* A target's directories mostly share one filesystem, which is asked once. */
    for (size_t i = 0; i < space->room_count; i++)
        if (space->rooms[i].device == site->status.st_dev && !space->rooms[i].read_only)
            return false;
    return ext4_has_stopped(site);
}

static void read_room(const Site *site, Room *room, Finding *finding)
{
    const struct statfs *filesystem = &site->filesystem;
    uint64_t unit = (uint64_t)filesystem->f_frsize;
    if (filesystem->f_blocks > 0 && filesystem->f_bfree <= filesystem->f_blocks) {
        room->bytes_left = filesystem->f_bavail * unit;
        room->bytes = (filesystem->f_blocks - filesystem->f_bfree) * unit + room->bytes_left;
        measure(&finding->measurements, &metrics[SIZE], room->role, (double)room->bytes);
        measure(&finding->measurements, &metrics[AVAILABLE], room->role, (double)room->bytes_left);
    }
    /* Filesystems that make inodes as they go report none, or -1 free as CephFS does. */
    if (filesystem->f_files > 0 && filesystem->f_ffree <= filesystem->f_files) {
        room->inodes = filesystem->f_files;
        room->inodes_left = filesystem->f_ffree;
        measure(&finding->measurements, &metrics[INODES], room->role, (double)room->inodes);
        measure(&finding->measurements, &metrics[INODES_AVAILABLE], room->role, (double)room->inodes_left);
    }
}

static void add_room(const Target *target, PlaceField field, const char *role, SpaceFacts *space, Finding *finding)
{
    CLEANUP(site_close) Site site = SITE_CLOSED;
    int r = site_open(target, field, &site);
    if (r == -ENOENT)
        return; /* the ownership check's to report */
    Room *room = &space->rooms[space->room_count++];
    *room = (Room){.role = role, .path = target->place.at[field], .error = r};
    if (r < 0)
        return;
    room->read_only = is_read_only(&site, space);
    room->device = site.status.st_dev;
    /* ceph-volume's tmpfs holds a few small files that never grow. */
    if (target->kind != KIND_OSD || field != PLACE_DATA_DIR || site.filesystem.f_type != TMPFS_MAGIC)
        read_room(&site, room, finding);
    uint64_t crashes = 0;
    if (field == PLACE_CRASH_DIR && crashes_recent(&site, finding->notes, &crashes) == 0)
        measure(&finding->measurements, &metrics[CRASHES], NULL, (double)crashes);
}

static void run(const Subject *subject, Finding *finding)
{
    const Target *target = &subject->target;
    SpaceFacts space = {.db_size = target->report.db_size};
    space.db_quota = space.db_size > 0 ? target->report.db_quota : 0;
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        add_room(target, directories[i].field, directories[i].role, &space, finding);
    finding->absent = space.room_count == 0 && space.db_quota == 0;
    finding->verdict = space_judge(&space);
}

static bool applies(const Target *target)
{
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        if (target->place.at[directories[i].field])
            return true;
    return target->report.db_quota > 0;
}

const Check space_check = {.applies = applies, .run = run, .metrics = metrics, .metric_count = COUNT_OF(metrics)};
