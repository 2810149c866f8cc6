#include "probes/ownership/judge.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

/* Looking again at a tree with a finding takes at most one part in this many of the time. */
#define RECHECK_SHARE 20

static Verdict fine(void)
{
    return verdict(REASON_CORRECT, "correct");
}

static char *remedy(const Target *target, const Tree *tree, const Incident *incident, bool repair_is_on)
{
    if (incident->fate != FATE_WRONG && incident->fate != FATE_REFUSED && incident->fate != FATE_UNSETTLED)
        return xasprintf("repair leaves it (%s): chown it by hand if that is safe",
                         fate_text(incident->fate, incident->code));
    if (tree_is_refused(tree))
        return xasprintf("chown it by hand, as repair will not: %s", tree->refusal.text);
    return xasprintf("run `storvigil chown %s`%s", target->name, repair_is_on ? ", or wait for the next repair" : "");
}

static Verdict judge_wrong(const Target *target, const Tree *tree, const Tally *tally, bool repair_is_on)
{
    bool vital = tally->wrong[NEED_VITAL].count > 0, as_root = runs_as_root(target);
    const Sample *sample = &tally->wrong[vital ? NEED_VITAL : NEED_LITTLE];
    uint64_t count = tally_wrong(tally);
    AUTO_FREE char *advice = remedy(target, tree, &sample->first, repair_is_on);
    AUTO_FREE char *others = count > 1 ? xasprintf(" (%" PRIu64 " entries have the wrong owner)", count) : xstrdup("");
    return verdict_at(vital && !as_root ? LEVEL_CRITICAL : LEVEL_WARNING, REASON_WRONG_OWNER,
                      "%s is owned by %s, not %s%s%s; %s", sample->path, OWNER_TEXT(sample->first.owner),
                      OWNER_TEXT(tree->owner), others, as_root ? ", and the daemon now runs as root" : "", advice);
}

static Verdict judge_unseen(const Tree *tree, const Sample *unseen)
{
    const Incident *first = &unseen->first;
    if (first->fate != FATE_UNREADABLE)
        return verdict(REASON_UNREADABLE, "cannot audit %s: %s", unseen->path, fate_text(first->fate, first->code));
    if (tree->fd == -ENOENT)
        return verdict(REASON_PATH_MISSING, "%s does not exist; mount or restore it", unseen->path);
    return verdict_cannot(first->code, "read %s", unseen->path);
}

Verdict judge_tree(const Target *target, const Tree *tree, const Tally *tally, bool repair_is_on)
{
    const Sample *failure = &tally->unchangeable;
    if (failure->count > 0)
        return verdict(REASON_REPAIR_FAILED,
                       "cannot give %s to %s: %s (%" PRIu64 " failed); remove the cause, then run `storvigil chown %s`",
                       failure->path, OWNER_TEXT(tree->owner), fate_text(failure->first.fate, failure->first.code),
                       failure->count, target->name);
    Verdict found = tally_wrong(tally) > 0 ? judge_wrong(target, tree, tally, repair_is_on) : fine();
    return tally->unseen.count > 0 ? verdict_worse(found, judge_unseen(tree, &tally->unseen)) : found;
}

Verdict judge_keyring(const char *path, const struct statx *keyring, Owner owner)
{
    unsigned mode = keyring->stx_mode & ALLPERMS;
    bool strange_group = keyring->stx_gid != owner.gid && keyring->stx_gid != 0;
    if (mode & (S_IROTH | S_IWOTH) || (strange_group && mode & (S_IRGRP | S_IWGRP)))
        return verdict(REASON_UNSAFE_MODE, "%s has mode %04o, which opens its key to other users; chmod it to 0600",
                       path, mode);
    return fine();
}

Verdict judge_etcd_directory(const char *path, const struct statx *directory)
{
    unsigned mode = directory->stx_mode & ALLPERMS;
    if (mode & (S_IRWXG | S_IRWXO))
        return verdict(REASON_UNSAFE_MODE, "%s has mode %04o, and etcd wants it private; chmod it to 0700", path, mode);
    return fine();
}

Verdict judge_device(const Target *target, const char *link, const char *path, const struct statx *device, Owner owner)
{
    if (mode_allows(device, owner, R_OK | W_OK))
        return fine();
    const char *data = target->place.at[PLACE_DATA_DIR], *inner = target->place.at[PLACE_INNER_DATA_DIR];
    bool container = layout_is(target, "cephadm") || layout_is(target, "rook") ||
                     (!layout_is(target, "package") && inner && !text_equal(inner, data));
    Owner found = {device->stx_uid, device->stx_gid};
    return verdict_at(container || runs_as_root(target) ? LEVEL_WARNING : LEVEL_CRITICAL, REASON_DEVICE_WRONG_OWNER,
                      "%s is %s, owned by %s with mode %04o, which %s cannot open; %s", link, path, OWNER_TEXT(found),
                      device->stx_mode & ALLPERMS, OWNER_TEXT(owner),
                      container ? "the container should chown it at its next start"
                                : "chown it, and add a udev rule so that the owner lasts");
}

Step schedule_next(Schedule *schedule, const Occasion *occasion)
{
    bool released = schedule->held && !occasion->maintenance, announced = schedule->repair_next;
    schedule->held = occasion->maintenance;
    schedule->repair_next = false;

    if (occasion->first || released || elapsed(occasion->now, schedule->round_at) >= occasion->walk_interval) {
        schedule->round_at = occasion->now;
        if (!announced)
            return occasion->maintenance || occasion->exited ? STEP_AUDIT : STEP_ROUND;
    }
    /* Someone may be restoring a daemon that has just stopped. */
    if (announced)
        return occasion->maintenance || occasion->exited ? STEP_AUDIT : STEP_REPAIR;
    bool recheck = schedule->recheck_at != 0 && occasion->now >= schedule->recheck_at;
    return occasion->exited || occasion->changed || recheck ? STEP_AUDIT : STEP_GLANCE;
}

void schedule_walked(Schedule *schedule, Usec now, Usec cost, bool clean)
{
    schedule->recheck_at = clean ? 0 : now + RECHECK_SHARE * cost;
}
