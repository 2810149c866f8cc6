#include "probes/host/cgroup.h"

#include <fcntl.h>
#include <string.h>

#include "common/file.h"
#include "probes/mounts.h"
#include "probes/process.h"

#define V1_UNLIMITED (UINT64_C(1) << 62)

static bool found_below(const char *mount_point, const char *path, Cgroup *cgroup)
{
    AUTO_FREE char *directory = xasprintf("%s%s", mount_point, text_equal(path, "/") ? "" : path);
    AUTO_FREE char *proof = xasprintf("%s/%s", directory, cgroup->unified ? "cgroup.controllers" : "memory.stat");
    if (access(proof, F_OK) < 0)
        return false;
    cgroup->directory = TAKE(directory);
    cgroup->top = strlen(mount_point);
    return true;
}

static bool is_hierarchy(const Mount *mount, bool unified)
{
    if (unified)
        return text_equal(mount->type, "cgroup2");
    return text_equal(mount->type, "cgroup") && mount_has_option(mount->super_options, "memory");
}

int cgroup_locate(pid_t pid, Cgroup *ret)
{
    AUTO_FREE char *path = NULL;
    *ret = (Cgroup){0};
    int r = process_cgroup(pid, &path, &ret->unified);
    if (r < 0)
        return r == -ENODATA ? 0 : r;
    /* A cgroup outside the agent's cgroup namespace is named from there, as "/../x". */
    if (!path_within(path, "/..") && found_below(ret->unified ? CGROUP_MOUNT : CGROUP_MOUNT "/memory", path, ret))
        return 0;

    AUTO_MOUNTS Mounts mounts = {0};
    r = mounts_read(0, &mounts);
    EACH (mount, &mounts) {
        const char *rest = is_hierarchy(mount, ret->unified) ? path_within(path, mount->root) : NULL;
        if (rest && !path_within(rest, "/..") && found_below(mount->point, rest, ret))
            return 0;
    }
    return r < 0 ? r : -ENOENT;
}

void cgroup_clear(Cgroup *cgroup)
{
    free(cgroup->directory);
    *cgroup = (Cgroup){0};
}

bool cgroup_ascend(const Cgroup *cgroup, char *directory)
{
    char *slash = strrchr(directory + cgroup->top, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

static int read_text(const char *directory, const char *name, Buffer *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    return file_read(AT_FDCWD, path, CGROUP_FILE_LIMIT, text);
}

/* 0 for "no limit", and for a file that this cgroup lacks: the root, or one without the controller. */
static int read_amount(const char *directory, const char *name, uint64_t *ret)
{
    AUTO_BUFFER Buffer text = {0};
    int r = read_text(directory, name, &text);
    uint64_t amount = strtoull(buffer_text(&text), NULL, 10);
    *ret = amount < V1_UNLIMITED ? amount : 0;
    return r == -ENOENT ? 0 : r;
}

static int read_field(const char *directory, const char *name, const char *key, uint64_t *ret)
{
    AUTO_BUFFER Buffer text = {0};
    int r = read_text(directory, name, &text);
    return r < 0 ? r : text_field_u64(buffer_text(&text), key, ret);
}

/* As the kubelet counts it: all but the page cache that the kernel would drop first. */
static int read_working_set(const char *directory, bool unified, uint64_t *ret)
{
    uint64_t usage = 0, inactive = 0;
    int r = read_amount(directory, unified ? "memory.current" : "memory.usage_in_bytes", &usage);
    if (r == 0 && usage > 0)
        r = read_field(directory, "memory.stat", unified ? "inactive_file" : "total_inactive_file", &inactive);
    *ret = usage > inactive ? usage - inactive : 0;
    return r;
}

static uint64_t read_hits(const char *directory, bool unified, const char *event)
{
    uint64_t hits = 0, with_swap = 0;
    if (!unified) {
        read_amount(directory, "memory.failcnt", &hits);
        read_amount(directory, "memory.memsw.failcnt", &with_swap); /* takes the count where the limits are equal */
    } else if (read_field(directory, "memory.events.local", event, &hits) < 0) {
        read_field(directory, "memory.events", event, &hits);
    }
    return hits + with_swap;
}

/* Of equal settings the outermost wins: it holds the most, so it is reached first. */
static int read_bound(const Cgroup *cgroup, const char *name, const char *event, Bound *bound)
{
    AUTO_FREE char *directory = xstrdup(cgroup->directory), *tightest = NULL;
    do {
        uint64_t bytes = 0;
        int r = read_amount(directory, name, &bytes);
        if (r < 0)
            return r;
        if (bytes > 0 && (!tightest || bytes <= bound->bytes)) {
            bound->bytes = bytes;
            text_replace(&tightest, directory);
        }
    } while (cgroup_ascend(cgroup, directory));
    if (!tightest)
        return 0;

    TEXT_COPY(bound->cgroup, tightest[cgroup->top] ? tightest + cgroup->top : "/");
    bound->inherited = !text_equal(tightest, cgroup->directory);
    bound->hits = read_hits(tightest, cgroup->unified, event);
    return bound->inherited ? read_working_set(tightest, cgroup->unified, &bound->working_set) : 0;
}

static uint64_t read_reservation(const Cgroup *cgroup)
{
    uint64_t firm = 0, soft = 0;
    if (cgroup->unified)
        read_amount(cgroup->directory, "memory.min", &firm);
    read_amount(cgroup->directory, cgroup->unified ? "memory.low" : "memory.soft_limit_in_bytes", &soft);
    return firm > soft ? firm : soft;
}

int cgroup_read_memory(const Cgroup *cgroup, CgroupMemory *ret)
{
    *ret = (CgroupMemory){0};
    if (!cgroup->directory)
        return 0;
    int r = read_bound(cgroup, cgroup->unified ? "memory.max" : "memory.limit_in_bytes", "max", &ret->limit);
    if (r == 0 && cgroup->unified)
        r = read_bound(cgroup, "memory.high", "high", &ret->high);
    /* memory.stat is by far the dearest of these files: the kernel adds up every CPU's counts for it. */
    if (r < 0 || (ret->limit.bytes == 0 && ret->high.bytes == 0))
        return r;
    r = read_working_set(cgroup->directory, cgroup->unified, &ret->working_set);
    if (ret->limit.bytes > 0 && !ret->limit.inherited)
        ret->limit.working_set = ret->working_set;
    if (ret->high.bytes > 0 && !ret->high.inherited)
        ret->high.working_set = ret->working_set;
    if (ret->limit.bytes > 0)
        ret->reservation = read_reservation(cgroup);
    return r;
}

bool bound_is_near(const Bound *bound)
{
    return bound->bytes > 0 && (double)bound->working_set * 100 > (double)bound->bytes * NEAR_LIMIT_PERCENT;
}

/* The page cache of its neighbours keeps an ancestor at its limit all day, and that holds nobody back. */
static uint64_t hits_that_hurt(const Bound *bound)
{
    return !bound->inherited || bound_is_near(bound) ? bound->hits : 0;
}

uint64_t cgroup_throttles(const CgroupMemory *memory)
{
    return hits_that_hurt(&memory->limit) + hits_that_hurt(&memory->high);
}

int cgroup_read_oom_kills(const char *directory, bool unified, uint64_t *ret)
{
    return read_field(directory, unified ? "memory.events" : "memory.oom_control", "oom_kill", ret);
}
