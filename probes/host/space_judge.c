#include <errno.h>
#include <inttypes.h>

#include "common/text.h"
#include "probes/host/space.h"

#define WARNING_PERCENT 15
#define CRITICAL_PERCENT 5

static unsigned percent(uint64_t left, uint64_t total)
{
    return total == 0 || left >= total ? 100 : (unsigned)((double)left * 100 / (double)total);
}

static Level level_for(unsigned percent_left)
{
    if (percent_left < CRITICAL_PERCENT)
        return LEVEL_CRITICAL;
    return percent_left < WARNING_PERCENT ? LEVEL_WARNING : LEVEL_OK;
}

static Verdict judge_room(const Room *room)
{
    if (room->error == -EIO)
        return verdict(REASON_READ_ONLY,
                       "the filesystem of %s directory %s gives I/O errors: see `journalctl -k`, then repair and mount "
                       "it again",
                       room->role, room->path);
    if (room->error < 0)
        return verdict_cannot(room->error, "examine %s directory %s", room->role, room->path);
    /* Its free space is of no use, and squashfs and the like have none. */
    if (room->read_only)
        return verdict(REASON_READ_ONLY,
                       "%s directory %s is read-only: look for filesystem errors in `journalctl -k`, then mount it "
                       "read-write",
                       room->role, room->path);

    unsigned bytes = percent(room->bytes_left, room->bytes), inodes = percent(room->inodes_left, room->inodes);
    if (level_for(inodes) != LEVEL_OK && inodes < bytes)
        return verdict_at(level_for(inodes), REASON_LOW_SPACE,
                          "%s directory %s has %" PRIu64 " of %" PRIu64
                          " inodes left (%u%%): remove files from its filesystem, or grow it",
                          room->role, room->path, room->inodes_left, room->inodes, inodes);
    if (level_for(bytes) != LEVEL_OK)
        return verdict_at(level_for(bytes), REASON_LOW_SPACE,
                          "%s directory %s has %s of %s left (%u%%): free space on its filesystem, or grow it",
                          room->role, room->path, BYTES(room->bytes_left), BYTES(room->bytes), bytes);
    return verdict(REASON_SUFFICIENT, "%s directory %s is writable", room->role, room->path);
}

static Verdict judge_quota(const SpaceFacts *space)
{
    uint64_t left = space->db_quota > space->db_size ? space->db_quota - space->db_size : 0;
    unsigned share = percent(left, space->db_quota);
    return verdict_at(level_for(share), level_for(share) == LEVEL_OK ? REASON_SUFFICIENT : REASON_NEAR_QUOTA,
                      "the database takes %s of its %s quota (%u%% left), and at the quota etcd refuses writes: run "
                      "`etcdctl compaction` and `etcdctl defrag`, or raise --quota-backend-bytes",
                      BYTES(space->db_size), BYTES(space->db_quota), share);
}

/* The figures of a healthy target are in its metrics, so that its message stays the same from run to run. */
Verdict space_judge(const SpaceFacts *space)
{
    Verdict worst = verdict(REASON_SUFFICIENT, "at least %d%% of %s is left", WARNING_PERCENT,
                            space->room_count == 0 ? "the database quota"
                            : space->db_quota > 0  ? "its disk space, inodes and database quota"
                                                   : "its disk space and inodes");
    for (size_t i = 0; i < space->room_count; i++)
        worst = verdict_worse(worst, judge_room(&space->rooms[i]));
    return verdict_worse(worst, judge_quota(space));
}
