/* The device, memory and space checks: their judges, and their readers on trees laid out like the kernel's. */
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "common/file.h"
#include "probes/host/device.h"
#include "probes/host/memory.h"
#include "probes/host/space.h"

#define assert_verdict(made, wanted_reason, wanted_level, part)        \
    do {                                                               \
        Verdict made_ = (made);                                        \
        assert_string_equal(reason_name(made_.reason), wanted_reason); \
        assert_int_equal(made_.level, LEVEL_##wanted_level);           \
        if (!strstr(made_.message, part))                              \
            fail_msg("\"%s\" is not in \"%s\"", part, made_.message);  \
    } while (0)

/* Tests that make files run in an empty directory. */
static int enter_scratch(void **state)
{
    char *path = xstrdup("/tmp/storvigil-host-XXXXXX");
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type, UNUSED struct FTW *walk)
{
    return remove(path);
}

static int leave_scratch(void **state)
{
    AUTO_FREE char *path = *state;
    return chdir("/") < 0 ? -1 : nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *directory, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name), *parent = xstrdup(path);
    assert_int_equal(directory_make(dirname(parent), 0755), 0);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(dprintf(fd, "%s\n", text), strlen(text) + 1);
}

/* ---- Memory ---- */

static MemoryFacts osd_limited_to(uint64_t limit)
{
    return (MemoryFacts){
        .name = "osd.3@5ca1ab1e",
        .kind = KIND_OSD,
        .running = true,
        .cgroup.limit = {.bytes = limit, .cgroup = "/system.slice/system-ceph\\x2dosd.slice/ceph-osd@3.service"},
        .page_size = 4096,
        .target = 4 * GIB,
        .target_option = "osd_memory_target",
        .node_memory = 64 * GIB,
        .node_targets = 4 * GIB,
    };
}

static Verdict judge_osd(uint64_t limit)
{
    MemoryFacts memory = osd_limited_to(limit);
    return memory_judge(&memory);
}

static void test_limit_against_target(UNUSED void **state)
{
    assert_verdict(judge_osd(3 * GIB), "BelowTarget", CRITICAL,
                   "limit 3.0 GiB is below osd_memory_target 4.0 GiB: run `systemctl set-property 'ceph-osd@3.service' "
                   "MemoryMax=4916M`, or run `ceph config set osd.3 osd_memory_target 2576351232`");
    assert_verdict(judge_osd(GIB), "BelowTarget", CRITICAL, "or lower osd_memory_target");
    assert_verdict(judge_osd(4 * GIB - 4096), "BelowTarget", CRITICAL, "");
    assert_verdict(judge_osd(4 * GIB), "TightForTarget", WARNING, "under 20%");
    assert_verdict(judge_osd(4915 * MIB), "TightForTarget", WARNING, "");
    assert_verdict(judge_osd(4916 * MIB), "Sufficient", OK, "limit 4.8 GiB");
    assert_verdict(judge_osd(0), "Unlimited", OK, "");
}

static void test_rooks_minimums(UNUSED void **state)
{
    static const struct {
        Kind kind;
        uint64_t minimum;
    } cases[] = {{KIND_MON, GIB}, {KIND_MGR, 512 * MIB}, {KIND_OSD, 2 * GIB}, {KIND_MDS, 4 * GIB}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        MemoryFacts memory = osd_limited_to(cases[i].minimum);
        memory.kind = cases[i].kind;
        memory.target = 0;
        assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
        memory.cgroup.limit.bytes -= 4096;
        assert_verdict(memory_judge(&memory), "BelowMinimum", WARNING, BYTES(cases[i].minimum));
        memory.kind = KIND_ETCD;
        assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
    }
}

static void test_a_mon_below_its_target_is_a_warning(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(GIB);
    memory.kind = KIND_MON;
    assert_verdict(memory_judge(&memory), "BelowTarget", WARNING, "");
}

static void test_limit_against_request(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(UINT64_C(7000000000) / 4096 * 4096);
    TEXT_COPY(memory.cgroup.limit.cgroup, "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice");
    memory.request = UINT64_C(7000000000);
    assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
    memory.request = 8 * GIB;
    assert_verdict(memory_judge(&memory), "BelowRequest", CRITICAL, "resources.limits.memory to 8192Mi");
    memory.cgroup.limit.bytes = 0;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
}

static void test_working_set_and_throttling(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(10 * GIB);
    memory.cgroup.limit.working_set = 9 * GIB;
    assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
    memory.cgroup.limit.working_set++;
    assert_verdict(memory_judge(&memory), "NearLimit", WARNING, "MemoryMax=12800M");

    memory = osd_limited_to(0);
    memory.cgroup.high = (Bound){.bytes = 5 * GIB, .cgroup = "/a.service", .working_set = GIB};
    memory.throttled = true;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
    memory.cgroup.high.working_set = 5 * GIB;
    assert_verdict(memory_judge(&memory), "Throttled", WARNING, "'a.service' MemoryHigh=6144M");
    memory.throttled = false;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
    memory.cgroup.high.bytes = 3 * GIB;
    assert_verdict(memory_judge(&memory), "Throttled", WARNING, "once its caches fill");
}

static void test_targets_against_the_node(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(0);
    memory.node_targets = 64 * GIB;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
    memory.node_targets = 80 * GIB;
    assert_verdict(memory_judge(&memory), "NodeOvercommitted", WARNING, "80.0 GiB on a node with 64.0 GiB");
    memory.target = 65 * GIB;
    assert_verdict(memory_judge(&memory), "BelowTarget", CRITICAL, "the node's memory 64.0 GiB");
    memory.target = 0;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
}

static void test_kills_are_told_whichever_reason_wins(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(3 * GIB);
    memory.oom = (OomHistory){3, DAY, 3 * GIB};
    assert_verdict(memory_judge(&memory), "BelowTarget", CRITICAL, "3 OOM kills, the last at 1970-01-02T00:00:00Z; l");
    memory.cgroup.limit.bytes = 4 * GIB;
    assert_verdict(memory_judge(&memory), "OomKilled", CRITICAL, "under 20%");
    memory.running = false;
    assert_verdict(memory_judge(&memory), "OomKilled", CRITICAL, "under a limit of 3.0 GiB with osd_memory_target");
    memory.oom.limit = 0;
    assert_verdict(memory_judge(&memory), "OomKilled", CRITICAL, "memory on the node");
}

static void test_a_kill_is_remembered_for_an_hour(UNUSED void **state)
{
    static const Subject subject;
    AUTO_JSON cJSON *notes = cJSON_CreateObject();
    AUTO_JSON cJSON *saved = cJSON_Parse("{\"oom\": {\"kills\": 2, \"last\": \"1970-01-02T00:00:00Z\", \"limit\": 5}}");
    Finding finding = {.notes = notes, .saved = saved};
    assert_int_equal(oom_follow(&subject, NULL, 0, DAY + HOUR - 1, &finding).kills, 2);
    assert_int_equal(oom_follow(&subject, NULL, 0, DAY + HOUR, &finding).kills, 0);
    assert_null(saved->child);
}

static void test_the_kernel_log_names_victims(UNUSED void **state)
{
    static const char *const records[] = {
        "3,901,50,-;Out of memory: Killed process 77 (ceph-osd) total-vm:10kB, anon-rss:4kB\n",
        ("6,902,60,-;oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg=/s,"
         "task_memcg=/system-ceph\\x5cx2dosd.slice/a,task=ceph-osd,pid=8812,uid=167\n"),
        "3,903,61,-;Memory cgroup out of memory: Killed process 8812 (ceph-osd) total-vm:9kB, anon-rss:4kB\n",
        "11,904,62,-;Out of memory: Killed process 5 (written by a program) total-vm:1kB\n",
        "3,905,63,-;Memory cgroup out of memory: Killed process 9000 (a (b) c) total-vm:9kB, anon-rss:4kB\n",
        "6,906,64,-;oom-kill:,task_memcg=",
        "3,907,65,-;x: Killed process ) total-vm:(",
        "",
    };
    CLEANUP(oom_log_clear) OomLog log = {0};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        oom_log_add(&log, records[i]);
    assert_int_equal(log.count, 3);
    assert_string_equal(log.items[2].comm, "a (b) c");

    assert_int_equal(oom_log_names(&log, 2, &(Suspect){.pid = 8812}), TRUTH_TRUE);
    assert_int_equal(oom_log_names(&log, 2, &(Suspect){.pid = 77}), TRUTH_FALSE); /* the pid's earlier owner */
    assert_int_equal(oom_log_names(&log, 4, &(Suspect){.pid = 5}), TRUTH_UNKNOWN);
    static const Suspect osd = {0, "ceph-osd", "/system-ceph\\x2dosd.slice/a"};
    static const Suspect elsewhere = {0, "ceph-osd", "/system-ceph\\x2dosd.slice"};
    static const Suspect etcd = {0, "etcd", "/system-ceph\\x2dosd.slice/a"};
    assert_int_equal(oom_log_names(&log, 2, &osd), TRUTH_TRUE);
    assert_int_equal(oom_log_names(&log, 2, &elsewhere), TRUTH_UNKNOWN);
    assert_int_equal(oom_log_names(&log, 2, &etcd), TRUTH_FALSE);
}

static void put_v2(const char *directory, const char *max, const char *high, const char *current, const char *inactive)
{
    AUTO_FREE char *stat = xasprintf("anon 1\nfile 2\ninactive_anon 3\nactive_anon 4\ninactive_file %s\n", inactive);
    put(directory, "memory.max", max);
    put(directory, "memory.high", high);
    put(directory, "memory.current", current);
    put(directory, "memory.stat", stat);
    put(directory, "memory.min", "0");
    put(directory, "memory.low", "0");
    put(directory, "memory.events", "low 0\nhigh 700\nmax 900\noom 5\noom_kill 4\noom_group_kill 0");
    put(directory, "memory.events.local", "low 0\nhigh 7\nmax 90\noom 0\noom_kill 0\noom_group_kill 0");
}

static CgroupMemory read_v2(const char *directory)
{
    CLEANUP(cgroup_clear) Cgroup cgroup = {true, xstrdup(directory), strlen("cg")};
    CgroupMemory memory;
    assert_int_equal(cgroup_read_memory(&cgroup, &memory), 0);
    return memory;
}

static void test_cgroup_v2(UNUSED void **state)
{
    put_v2("cg/pods", "10000", "max", "9900", "5000");
    put_v2("cg/pods/pod", "max", "max", "1100", "100");
    put_v2("cg/pods/pod/osd", "20000", "3000", "1000", "200");
    put("cg/pods/pod/osd", "memory.min", "500");
    CgroupMemory memory = read_v2("cg/pods/pod/osd");
    assert_int_equal(memory.working_set, 800);
    assert_int_equal(memory.reservation, 500);
    assert_int_equal(memory.limit.bytes, 10000);
    assert_string_equal(memory.limit.cgroup, "/pods");
    assert_int_equal(memory.limit.working_set, 4900);
    assert_int_equal(memory.high.bytes, 3000);
    assert_int_equal(memory.high.working_set, 800);

    /* Only once the ancestor is short of more than page cache does its reclaim count. */
    assert_int_equal(cgroup_throttles(&memory), 7);
    put_v2("cg/pods", "10000", "max", "9900", "0");
    memory = read_v2("cg/pods/pod/osd");
    assert_int_equal(cgroup_throttles(&memory), 97);

    uint64_t kills = 0;
    assert_int_equal(cgroup_read_oom_kills("cg/pods", true, &kills), 0);
    assert_int_equal(kills, 4);
}

static void test_cgroup_v2_without_the_controller(UNUSED void **state)
{
    put_v2("cg/a.service", "4096", "max", "100", "200");
    put("cg/a.service/payload", "cgroup.controllers", "");
    CgroupMemory memory = read_v2("cg/a.service/payload");
    assert_int_equal(memory.limit.bytes, 4096);
    assert_int_equal(memory.limit.working_set, 0);
    assert_int_equal(read_v2("cg").limit.bytes, 0);

    /* In a cgroup namespace the top is a container's cgroup, and has a limit. */
    put_v2("cg", "2048", "max", "100", "0");
    memory = read_v2("cg/a.service");
    assert_string_equal(memory.limit.cgroup, "/");
}

static void test_activity(UNUSED void **state)
{
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    assert_true(child > 0);
    Process process = {0}, self = {0};
    process_read(child, &process);
    kill(child, SIGSTOP);
    waitpid(child, NULL, WUNTRACED);
    Activity stopped = process_activity(&process);
    Process impostor = {.pid = child, .start_ticks = process.start_ticks + 1};
    Activity other = process_activity(&impostor);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(stopped.readable);
    assert_false(stopped.disk_wait);
    assert_false(other.readable);
    assert_false(process_activity(&process).readable);
    assert_false(process_activity(&(Process){0}).readable);

    assert_int_equal(process_read(getpid(), &self), 0);
    Activity before = process_activity(&self);
    assert_true(process_activity(&self).cpu > before.cpu);
}

static int stay(UNUSED void *argument)
{
    return pause();
}

/* Until its child ends, the parent in a vfork sleeps just as one that waits for a disk. */
static void test_uninterruptible_sleep_is_activity(UNUSED void **state)
{
    static char stack[256 * KIB] __attribute__((aligned(16)));
    pid_t child = fork();
    if (child == 0)
        _exit(setpgid(0, 0) < 0 || clone(stay, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL) < 0);
    assert_true(child > 0);
    Process process = {0};
    process_read(child, &process);
    bool seen = false;
    for (Usec start = clock_monotonic(); !seen && clock_monotonic() - start < MINUTE; usleep(1000))
        seen = process_activity(&process).disk_wait && getpgid(child) == child;
    kill(-child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(seen);
}

/* ---- Devices ---- */

static void link_to_device(const char *directory, const char *name, const char *device)
{
    AUTO_FREE char *link = xasprintf("%s/%s", directory, name), *here = get_current_dir_name();
    AUTO_FREE char *target = xasprintf("%s/sys/devices/%s", here, device);
    assert_int_equal(directory_make(directory, 0755), 0);
    assert_int_equal(symlink(target, link), 0);
}

static void set(const char *device, const char *name, const char *text)
{
    AUTO_FREE char *directory = xasprintf("sys/devices/%s", device);
    put(directory, name, text);
}

/* A name with a slash is a partition. The devices below it follow, then NULL. */
static void add_device(const char *device, const char *number, ...)
{
    set(device, "size", "4194304");
    set(device, "ro", "0");
    if (strchr(device, '/'))
        set(device, "partition", "1");
    link_to_device("sys/dev/block", number, device);
    AUTO_FREE char *slaves = xasprintf("sys/devices/%s/slaves", device);
    va_list below;
    va_start(below, number);
    for (const char *slave; (slave = va_arg(below, const char *));)
        link_to_device(slaves, strrchr(slave, '/') ? strrchr(slave, '/') + 1 : slave, slave);
    va_end(below);
}

static Verdict judge_block(dev_t device, bool loops_forbidden)
{
    CLEANUP(device_facts_clear) DeviceFacts devices = {.loops_forbidden = loops_forbidden};
    Volume *volume = LIST_ADD(&devices.volumes);
    *volume = (Volume){.role = "block", .path = "/dev/x"};
    volume->error = stack_read("sys", device, &volume->stack);
    return device_judge(&devices);
}

static void test_crypt_on_lvm_on_a_loop_partition(UNUSED void **state)
{
    add_device("loop0", "7:0", NULL);
    add_device("loop0/loop0p1", "259:0", NULL);
    add_device("dm-0", "253:0", "loop0/loop0p1", NULL);
    add_device("dm-1", "253:1", "dm-0", NULL);
    add_device("sda", "8:0", NULL);
    set("loop0", "loop/backing_file", "osd.img");
    assert_verdict(judge_block(makedev(253, 1), true), "LoopNotAllowed", WARNING, "/dev/loop0, backed by osd.img:");
    assert_verdict(judge_block(makedev(253, 1), false), "LoopBacked", OK, "/dev/loop0");
    assert_verdict(judge_block(makedev(8, 0), true), "Present", OK, "block (/dev/x) is on sda");

    set("loop0", "loop/backing_file", "osd.img (deleted)");
    assert_verdict(judge_block(makedev(253, 1), true), "BackingFileDeleted", CRITICAL, "file osd.img was deleted");
    put(".", "osd.img (deleted)", "its real name");
    assert_verdict(judge_block(makedev(253, 1), false), "LoopBacked", OK, "");
    set("loop0", "ro", "1");
    assert_verdict(judge_block(makedev(253, 1), true), "DeviceReadOnly", CRITICAL, "blockdev --setrw /dev/loop0`");
}

static void test_a_mirror_outlives_one_member(UNUSED void **state)
{
    add_device("sda", "8:0", NULL);
    add_device("sda/sda1", "8:1", NULL);
    add_device("sdb", "8:16", NULL);
    add_device("md0", "9:0", "sda/sda1", "sdb", NULL);
    add_device("dm-0", "253:0", "md0", NULL);
    set("sda", "device/state", "offline");
    set("sdb", "ro", "1");
    set("md0", "md/array_state", "clean");
    assert_verdict(judge_block(makedev(253, 0), true), "Present", OK, "on dm-0 on md0 on (sda1 on sda, sdb)");
    assert_verdict(judge_block(makedev(8, 1), true), "DeviceMissing", CRITICAL, "sda is offline");

    assert_int_equal(rename("sys/devices/sdb", "unplugged"), 0);
    assert_verdict(judge_block(makedev(253, 0), true), "DeviceMissing", CRITICAL, "sda is offline");
    set("sda", "device/state", "running");
    set("md0", "md/array_state", "broken");
    assert_verdict(judge_block(makedev(253, 0), true), "DeviceMissing", CRITICAL, "md0 is broken");
}

static void test_the_limits_of_a_stack(UNUSED void **state)
{
    add_device("dm-0", "253:0", NULL);
    for (int n = 1; n <= 16; n++) {
        AUTO_FREE char *name = xasprintf("dm-%d", n), *number = xasprintf("253:%d", n);
        AUTO_FREE char *below = xasprintf("dm-%d", n - 1);
        add_device(name, number, below, NULL);
    }
    assert_verdict(judge_block(makedev(253, 15), true), "Present", OK, "");
    assert_verdict(judge_block(makedev(253, 16), true), "Unreadable", UNKNOWN, "");

    add_device("md0", "9:0", NULL);
    for (int n = 1; n <= 1024; n++) {
        AUTO_FREE char *name = xasprintf("sd%d", n), *number = xasprintf("8:%d", n);
        if (n == 1024)
            assert_verdict(judge_block(makedev(9, 0), true), "Present", OK, "");
        add_device(name, number, NULL);
        link_to_device("sys/devices/md0/slaves", name, name);
    }
    assert_verdict(judge_block(makedev(9, 0), true), "Unreadable", UNKNOWN, "");
}

static void test_what_sysfs_cannot_say(UNUSED void **state)
{
    assert_verdict(judge_block(makedev(8, 0), true), "Unreadable", UNKNOWN, "cannot examine block");
    add_device("dm-0", "253:0", "dm-0", NULL);
    assert_verdict(judge_block(makedev(253, 0), true), "Unreadable", UNKNOWN, "");
    assert_verdict(judge_block(makedev(8, 0), true), "DeviceMissing", CRITICAL, "no longer has device 8:0");
}

static void test_the_worst_volume_decides(UNUSED void **state)
{
    CLEANUP(device_facts_clear) DeviceFacts devices = {0};
    *LIST_ADD(&devices.volumes) = (Volume){.role = "block", .form = VOLUME_FILE};
    assert_verdict(device_judge(&devices), "Present", OK, "a plain file");
    Volume *db = LIST_ADD(&devices.volumes);
    db->role = "block.db";
    Loop *loop = LIST_ADD(&db->stack.loops);
    *loop = (Loop){.name = "loop1", .unallocated = GIB, .room = GIB};
    assert_verdict(device_judge(&devices), "LoopBacked", OK, "block.db");
    loop->room = MIB;
    assert_verdict(device_judge(&devices), "BackingOvercommitted", WARNING, "1.0 GiB, but its filesystem has 1.0 MiB");
    devices.loops_forbidden = true;
    assert_verdict(device_judge(&devices), "LoopNotAllowed", WARNING, "sparse");
    db->error = -EACCES;
    assert_verdict(device_judge(&devices), "PermissionDenied", UNKNOWN, "block.db");
}

/* ---- Space ---- */

static Verdict judge_log(uint64_t bytes_left, uint64_t inodes_left, uint64_t inodes)
{
    SpaceFacts space = {
        .rooms = {{.role = "data", .path = "/d"}, {"log", "/l", 0, false, 1000, bytes_left, inodes, inodes_left}},
        .room_count = 2};
    return space_judge(&space);
}

static Verdict judge_database(uint64_t size)
{
    return space_judge(&(SpaceFacts){.db_size = size, .db_quota = 1000});
}

static void test_space_thresholds(UNUSED void **state)
{
    assert_verdict(judge_log(150, 15, 100), "Sufficient", OK, "");
    assert_verdict(judge_log(149, 15, 100), "LowSpace", WARNING, "log directory /l has 149 B of 1000 B left (14%)");
    assert_verdict(judge_log(50, 15, 100), "LowSpace", WARNING, "");
    assert_verdict(judge_log(49, 10, 100), "LowSpace", CRITICAL, "49 B");
    assert_verdict(judge_log(100, 4, 100), "LowSpace", CRITICAL, "4 of 100 inodes");
    assert_verdict(judge_log(1000, 0, 0), "Sufficient", OK, "");

    assert_verdict(judge_database(850), "Sufficient", OK, "at least 15% of the database quota");
    assert_verdict(judge_database(851), "NearQuota", WARNING, "851 B of its 1000 B quota");
    assert_verdict(judge_database(951), "NearQuota", CRITICAL, "etcdctl defrag");
    assert_verdict(judge_database(2000), "NearQuota", CRITICAL, "(0% left)");
}

static void test_read_only_and_unreadable(UNUSED void **state)
{
    SpaceFacts space = {.rooms = {{.role = "data", .path = "/d", .read_only = true, .bytes = 1}}, .room_count = 1};
    assert_verdict(space_judge(&space), "ReadOnly", CRITICAL, "data directory /d is read-only");
    space.rooms[0].error = -EIO;
    assert_verdict(space_judge(&space), "ReadOnly", CRITICAL, "I/O errors");
    space.rooms[0].error = -EACCES;
    assert_verdict(space_judge(&space), "PermissionDenied", UNKNOWN, "/d");
}

static void test_recent_crashes(UNUSED void **state)
{
    Usec since = 0;
    uint64_t count = 0;
    assert_int_equal(timestamp_parse("2027-01-02T00:00:00Z", &since), 0);
    put("2027-01-01T23:59:59.999999Z_a", "meta", "{}");
    put("2027-01-02T03:04:05.678901Z_b", "meta", "{}");
    put("lost+found", "x", "");
    assert_int_equal(crashes_count(AT_FDCWD, since, &count), 0);
    assert_int_equal(count, 1);
    put("posted/2027-01-03T03:04:05.678901Z_c", "meta", "{}");
    assert_int_equal(crashes_count(AT_FDCWD, since, &count), 0);
    assert_int_equal(count, 2);
}

#define in_scratch(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_limit_against_target),
        cmocka_unit_test(test_rooks_minimums),
        cmocka_unit_test(test_a_mon_below_its_target_is_a_warning),
        cmocka_unit_test(test_limit_against_request),
        cmocka_unit_test(test_working_set_and_throttling),
        cmocka_unit_test(test_targets_against_the_node),
        cmocka_unit_test(test_kills_are_told_whichever_reason_wins),
        cmocka_unit_test(test_a_kill_is_remembered_for_an_hour),
        cmocka_unit_test(test_the_kernel_log_names_victims),
        in_scratch(test_cgroup_v2),
        in_scratch(test_cgroup_v2_without_the_controller),
        cmocka_unit_test(test_activity),
        cmocka_unit_test(test_uninterruptible_sleep_is_activity),
        in_scratch(test_crypt_on_lvm_on_a_loop_partition),
        in_scratch(test_a_mirror_outlives_one_member),
        in_scratch(test_the_limits_of_a_stack),
        in_scratch(test_what_sysfs_cannot_say),
        cmocka_unit_test(test_the_worst_volume_decides),
        cmocka_unit_test(test_space_thresholds),
        cmocka_unit_test(test_read_only_and_unreadable),
        in_scratch(test_recent_crashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
