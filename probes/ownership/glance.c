#include "probes/ownership/glance.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "probes/ownership/judge.h"

static int is_in_group(const Process *process, gid_t gid)
{
    AUTO_BUFFER Buffer status = {0};
    int r = process->pid ? file_read(AT_FDCWD, PROC_PATH(process->pid, "status"), MIB, &status) : 0;
    if (r < 0)
        return r == -ENOENT || r == -ESRCH ? 0 : r;
    const char *groups = text_field(buffer_text(&status), "Groups:");
    for (char *end = NULL; groups; groups = end) {
        unsigned long group = strtoul(groups, &end, 10);
        if (end == groups)
            break;
        if (group == gid)
            return 1;
    }
    return 0;
}

/* A container has a /dev of its own. O_PATH does not open the device. */
static int device_status(const Target *target, const char *name, const char *link, struct statx *ret)
{
    const char *inner = target->place.at[PLACE_INNER_DATA_DIR];
    if (!target->process.pid)
        return place_status(link, ret);
    AUTO_FREE char *path = xasprintf("%s/%s", inner ? inner : target->place.at[PLACE_DATA_DIR], name);
    AUTO_CLOSE int fd = process_open(target->process.pid, path, O_PATH);
    if (fd < 0)
        return place_status(link, ret);
    return statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, ret) < 0 ? -errno : 0;
}

/* A device that is missing is the device check's finding, and a plain file in the tree is the walk's. */
static Verdict glance_at_device(const Target *target, const char *name, Owner owner, Verdict so_far)
{
    AUTO_FREE char *link = xasprintf("%s/%s", target->place.at[PLACE_DATA_DIR], name);
    struct stat entry;
    struct statx device;
    if (lstat(link, &entry) < 0 || S_ISREG(entry.st_mode) || device_status(target, name, link, &device) < 0 ||
        mode_allows(&device, owner, R_OK | W_OK))
        return so_far;
    Owner as_member = {owner.uid, device.stx_gid};
    int member = mode_allows(&device, as_member, R_OK | W_OK) ? is_in_group(&target->process, device.stx_gid) : 0;
    if (member < 0)
        return verdict_worse(so_far, verdict(REASON_UNREADABLE, "cannot read the daemon's groups in %s: %s",
                                             PROC_PATH(target->process.pid, "status"), errno_text(member)));
    if (member)
        return so_far;
    AUTO_FREE char *path = NULL;
    bool is_link = link_read(AT_FDCWD, link, &path) == 0;
    return verdict_worse(so_far, judge_device(target, name, is_link ? path : link, &device, owner));
}

Verdict glance(const Target *target, const Plan *plan)
{
    static const char *const devices[] = {"block", "block.db", "block.wal", "journal"};
    const char *data = target->place.at[PLACE_DATA_DIR];
    Verdict found = verdict(REASON_CORRECT, "correct");
    struct statx status;

    if (target->kind == KIND_ETCD && layout_is(target, "openshift")) {
        /* It makes the directory itself 0755, and keeps tools' output there. */
        AUTO_FREE char *path = xasprintf("%s/member", data);
        if (place_status(path, &status) == 0)
            found = judge_etcd_directory(path, &status);
    } else if (target->kind == KIND_ETCD) {
        found = judge_etcd_directory(data, &plan->top);
    } else if (kind_is_ceph(target->kind)) {
        AUTO_FREE char *path = xasprintf("%s/keyring", data);
        /* MicroCeph leaves its keyrings 0644, in directories that only root may enter. */
        bool shut_in = layout_is(target, "microceph") && !(plan->top.stx_mode & (S_IXGRP | S_IXOTH));
        if (!shut_in && place_status(path, &status) == 0)
            found = judge_keyring(path, &status, plan->count > 0 ? plan->owner : (Owner){0, status.stx_gid});
    }
    for (size_t i = 0; target->kind == KIND_OSD && i < COUNT_OF(devices); i++)
        found = glance_at_device(target, devices[i], plan->owner, found);
    return found;
}

char *glance_fingerprint(const Target *target, const Plan *plan)
{
    Buffer text = {0};
    buffer_printf(&text, "%s %d", OWNER_TEXT(plan->owner), runs_as_root(target));
    for (size_t i = 0; i < plan->count; i++) {
        const Tree *tree = &plan->trees[i];
        struct statx top = plan->top;
        int r = i == 0 ? 0 : place_status(tree->path, &top);
        buffer_printf(&text, " %s %d", tree->path, r);
        if (r == 0)
            buffer_printf(&text, " %u:%u:%llu %u:%u %o", top.stx_dev_major, top.stx_dev_minor, top.stx_ino, top.stx_uid,
                          top.stx_gid, top.stx_mode);
    }
    return buffer_take(&text);
}
