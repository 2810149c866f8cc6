#include "probes/host/device.h"

#include "common/text.h"

/* Present is the first of the reasons, but must not hide that something is on a loop device. */
static Verdict more_telling(Verdict a, Verdict b)
{
    if (b.reason == REASON_PRESENT)
        return a;
    return a.reason == REASON_PRESENT ? b : verdict_worse(a, b);
}

static Verdict judge_loop(const char *subject, const Loop *loop, bool forbidden)
{
    if (loop->deleted)
        return verdict(REASON_BACKING_FILE_DELETED,
                       "%s is on /dev/%s, whose backing file %s was deleted: the data is lost when it is detached, so "
                       "copy it off or drain the daemon before any reboot",
                       subject, loop->name, loop->file);
    AUTO_BUFFER Buffer holes = {0};
    if (loop->unallocated > loop->room)
        buffer_printf(&holes, "; the file is sparse and may grow by %s, but its filesystem has %s left",
                      BYTES(loop->unallocated), BYTES(loop->room));
    if (forbidden)
        return verdict(REASON_LOOP_NOT_ALLOWED,
                       "%s is on loop device /dev/%s, backed by %s%s: move the OSD to a real device, or on a test "
                       "cluster set ceph.allow_loop_devices: true",
                       subject, loop->name, loop->file, buffer_text(&holes));
    if (holes.length > 0)
        return verdict(REASON_BACKING_OVERCOMMITTED,
                       "%s is on /dev/%s, backed by %s%s: free space there, then reserve it with `fallocate`", subject,
                       loop->name, loop->file, holes.data);
    if (loop->error < 0)
        return verdict_cannot(loop->error, "examine %s, the backing file of /dev/%s", loop->file, loop->name);
    return verdict(REASON_LOOP_BACKED, "%s is on loop device /dev/%s, backed by %s", subject, loop->name, loop->file);
}

static Verdict judge_stack(const char *subject, const Volume *volume, bool loops_forbidden)
{
    const Stack *stack = &volume->stack;
    Verdict worst =
        verdict(REASON_PRESENT, "%s is %son %s", subject, volume->form == VOLUME_FILE ? "a plain file " : "",
                stack->layers.length > 0 ? stack->layers.data : "a filesystem with no block device");
    if (*stack->missing)
        return verdict(REASON_DEVICE_MISSING,
                       "%s is unusable because %s: see `journalctl -k`, then attach or replace it", subject,
                       stack->missing);
    if (*stack->read_only)
        worst = verdict(REASON_DEVICE_READ_ONLY,
                        "%s is on /dev/%s, which is read-only: see `journalctl -k` for why, then run `blockdev --setrw "
                        "/dev/%s` or attach it again writable",
                        subject, stack->read_only, stack->read_only);
    EACH (loop, &stack->loops)
        worst = more_telling(worst, judge_loop(subject, loop, loops_forbidden));
    return worst;
}

static Verdict judge_volume(const Volume *volume, bool loops_forbidden)
{
    AUTO_FREE char *subject =
        xasprintf(volume->form == VOLUME_DIRECTORY ? "%s directory %s" : "%s (%s)", volume->role, volume->path);
    if (volume->error < 0)
        return verdict_cannot(volume->error, "examine %s", subject);
    switch (volume->form) {
    case VOLUME_NOTHING:
        return verdict(
            REASON_DEVICE_MISSING,
            "%s does not exist, so the OSD cannot start: attach the device, or activate it with `ceph-volume`",
            subject);
    case VOLUME_OTHER:
        return verdict(REASON_DEVICE_MISSING,
                       "%s is neither a block device nor a file: point the link at the OSD's device", subject);
    case VOLUME_PRIVATE:
        return verdict(REASON_UNREADABLE,
                       "%s names a device of the OSD's container, which is gone: it is checked when the OSD runs again",
                       subject);
    default:
        return judge_stack(subject, volume, loops_forbidden);
    }
}

Verdict device_judge(const DeviceFacts *devices)
{
    Verdict worst = judge_volume(&devices->volumes.items[0], devices->loops_forbidden);
    for (size_t i = 1; i < devices->volumes.count; i++)
        worst = more_telling(worst, judge_volume(&devices->volumes.items[i], devices->loops_forbidden));
    return worst;
}

void device_facts_clear(DeviceFacts *devices)
{
    EACH (volume, &devices->volumes)
        stack_clear(&volume->stack);
    free(devices->volumes.items);
    *devices = (DeviceFacts){0};
}
