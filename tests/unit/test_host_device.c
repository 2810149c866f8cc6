/* The device check: its judge, and its reader on trees laid out like sysfs. */
#include <sys/sysmacros.h>

#include "probes/host/device.h"
#include "tests/unit/scratch.h"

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

static void test_no_volume_hides_the_fault_of_another(UNUSED void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        CLEANUP(device_facts_clear) DeviceFacts devices = {.loops_forbidden = roll(&seed, 2)};
        for (int worst = 0; devices.volumes.count < 4;) {
            Volume *volume = LIST_ADD(&devices.volumes);
            volume->role = "block";
            volume->form = roll(&seed, 4) ? VOLUME_DEVICE : roll(&seed, VOLUME_PRIVATE + 1);
            volume->error = roll(&seed, 10) ? 0 : -EIO;
            TEXT_COPY(volume->stack.missing, roll(&seed, 20) ? "" : "sda is offline");
            TEXT_COPY(volume->stack.read_only, roll(&seed, 20) ? "" : "sda");
            bool faulty = volume->error < 0 || volume->form >= VOLUME_NOTHING || *volume->stack.missing ||
                          *volume->stack.read_only;
            while (roll(&seed, 3) == 0) {
                Loop *loop = LIST_ADD(&volume->stack.loops);
                loop->deleted = roll(&seed, 10) == 0;
                loop->error = roll(&seed, 10) ? 0 : -EACCES;
                faulty = faulty || loop->deleted || loop->error < 0 || devices.loops_forbidden;
            }
            int now = severity_of(device_judge(&devices));
            assert_true(now >= worst);
            assert_int_equal(now > 0, faulty || worst > 0);
            worst = now;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_scratch(test_crypt_on_lvm_on_a_loop_partition),
        in_scratch(test_a_mirror_outlives_one_member),
        in_scratch(test_the_limits_of_a_stack),
        in_scratch(test_what_sysfs_cannot_say),
        cmocka_unit_test(test_the_worst_volume_decides),
        cmocka_unit_test(test_no_volume_hides_the_fault_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
