/* The device check: finds what a target's data lies on. */
#include "probes/host/device.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <systemd/sd-id128.h>

#include "common/file.h"
#include "probes/host/notes.h"
#include "probes/host/site.h"
#include "probes/probe.h"

enum {
    SIZE,
    LOOP_BACKED,
};

static const Metric metrics[] = {
    [SIZE] = {"device_size_bytes", "Size of the block device that holds this part of the target's data.", "role"},
    [LOOP_BACKED] = {"device_loop_backed", "1 if this part of the target's data lies on a loop device.", "role"},
};

static const char *const links[] = {"block", "block.db", "block.wal"};

/* Its files have a device number of their own making. The descriptor is that of a directory or a plain file. */
static int read_btrfs(int fd, Stack *stack)
{
    AUTO_CLOSE int opened = open(FD_PATH(fd), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct btrfs_ioctl_fs_info_args info = {0};
    if (opened < 0 || ioctl(opened, BTRFS_IOC_FS_INFO, &info) < 0)
        return -errno;
    sd_id128_t id;
    memcpy(id.bytes, info.fsid, sizeof(id.bytes));
    AUTO_FREE char *members = xasprintf("fs/btrfs/" SD_ID128_UUID_FORMAT_STR "/devices", SD_ID128_FORMAT_VAL(id));
    return stack_read_members(SYSFS, members, stack);
}

static int read_filesystem(int fd, dev_t device, const struct statfs *filesystem, Stack *stack)
{
    uint32_t type = (uint32_t)filesystem->f_type;
    if (type == BTRFS_SUPER_MAGIC)
        return read_btrfs(fd, stack);
    if (major(device) == 0)
        return 0;
    /* Some network filesystems invent device numbers, so an unknown one is a loss only for those that need a disk. */
    char name[BLOCK_NAME_SIZE];
    if (type != EXT4_SUPER_MAGIC && type != XFS_SUPER_MAGIC && block_name(SYSFS, device, name) < 0)
        return 0;
    return stack_read(SYSFS, device, stack);
}

static Volume *add_volume(DeviceFacts *devices, const char *role, const char *path, VolumeForm form)
{
    Volume *volume = LIST_ADD(&devices->volumes);
    *volume = (Volume){.role = role, .form = form};
    TEXT_COPY(volume->path, path);
    return volume;
}

static bool host_agrees(const Site *site, const char *name, const struct stat *seen)
{
    struct stat own;
    if (fstatat(site->fd, name, &own, 0) < 0)
        return false;
    if (S_ISBLK(seen->st_mode))
        return S_ISBLK(own.st_mode) && own.st_rdev == seen->st_rdev;
    return file_same(&own, seen);
}

static int follow(const Site *site, Volume *volume, struct stat *ret)
{
    AUTO_CLOSE int fd = site_follow(site, volume->role);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? 0 : fd;
    if (fstat(fd, ret) < 0)
        return -errno;
    volume->form = S_ISBLK(ret->st_mode) ? VOLUME_DEVICE : S_ISREG(ret->st_mode) ? VOLUME_FILE : VOLUME_OTHER;
    if (volume->form == VOLUME_DEVICE)
        return stack_read(SYSFS, ret->st_rdev, &volume->stack);
    if (volume->form != VOLUME_FILE)
        return 0;
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) < 0 ? -errno : read_filesystem(fd, ret->st_dev, &filesystem, &volume->stack);
}

/* FileStore has none. An empty directory is the mount point of a tmpfs that ceph-volume has not filled since boot. */
static bool needs_block(const Site *site)
{
    AUTO_FREE char *type = NULL;
    AUTO_STRINGS Strings none = {0};
    file_read_line(site->fd, "type", &type);
    return text_equal(type, "bluestore") || (site->pid == 0 && directory_list(site->fd, ".", 0, &none) == 0);
}

/* `saved` holds what each link said when it led somewhere that the host's names do not. */
static void add_link(const Target *target, const Site *site, const char *name, cJSON *saved, DeviceFacts *devices)
{
    AUTO_FREE char *text = NULL;
    int r = link_read(site->fd, name, &text);
    if (r == -ENOENT && (name != links[0] || !needs_block(site)))
        return;
    AUTO_FREE char *entry = xasprintf("%s/%s", target->place.at[PLACE_DATA_DIR], name);
    Volume *volume = add_volume(devices, name, r == 0 ? text : entry, VOLUME_NOTHING);

    /* For a volume claim Rook copies the device's node here at each start, and its number means nothing afterwards. */
    bool copied = r == -EINVAL && text_equal(target->place.at[PLACE_LAYOUT], "rook");
    struct stat seen = {0};
    volume->error = follow(site, volume, &seen);
    if (site->pid > 0 && seen.st_mode) {
        const char *private = host_agrees(site, name, &seen) ? NULL : volume->path;
        if (!text_equal(private, json_get_text(saved, name)))
            note_text(saved, name, private);
    } else if (site->pid == 0 &&
               (text_equal(volume->path, json_get_text(saved, name)) || (copied && S_ISBLK(seen.st_mode)))) {
        stack_clear(&volume->stack);
        volume->form = VOLUME_PRIVATE;
    }
}

/* A directory that does not exist is the ownership check's to report. */
static void add_directory(const Target *target, PlaceField field, const char *role, cJSON *saved, DeviceFacts *devices)
{
    CLEANUP(site_close) Site site = SITE_CLOSED;
    int r = site_open(target, field, &site);
    if (r == -ENOENT)
        return;
    for (size_t i = 0; r == 0 && target->kind == KIND_OSD && i < COUNT_OF(links); i++)
        add_link(target, &site, links[i], saved, devices);
    Volume *volume = add_volume(devices, role, target->place.at[field], VOLUME_DIRECTORY);
    volume->error = r < 0 ? r : read_filesystem(site.fd, site.status.st_dev, &site.filesystem, &volume->stack);
}

static void run(const Subject *subject, Finding *finding)
{
    const Target *target = &subject->target;
    CLEANUP(device_facts_clear)
    DeviceFacts devices = {.loops_forbidden = target->kind == KIND_OSD && !subject->settings->ceph.allow_loop_devices};
    add_directory(target, PLACE_DATA_DIR, "data", finding->saved, &devices);
    add_directory(target, PLACE_WAL_DIR, "wal", finding->saved, &devices);
    finding->absent = devices.volumes.count == 0;
    if (finding->absent)
        return;

    finding->verdict = device_judge(&devices);
    /* A process that ends takes its view with it, and every link then seems to dangle. */
    if (finding->verdict.level != LEVEL_OK && target->process.pid > 0 && !process_is_running(&target->process)) {
        Subject after = *subject;
        after.target.process = (Process){0};
        run(&after, finding);
        return;
    }
    EACH (volume, &devices.volumes) {
        if (volume->stack.size > 0)
            measure(&finding->measurements, &metrics[SIZE], volume->role, (double)volume->stack.size);
        if (volume->stack.layers.length > 0)
            measure(&finding->measurements, &metrics[LOOP_BACKED], volume->role, volume->stack.loops.count > 0);
    }
}

static bool applies(const Target *target)
{
    return target->place.at[PLACE_DATA_DIR];
}

const Check device_check = {.applies = applies, .run = run, .metrics = metrics, .metric_count = COUNT_OF(metrics)};
