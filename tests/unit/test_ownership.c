/* The rules of the ownership check. The walk itself needs root, and is covered by the system tests. */
#include <errno.h>

#include "probes/ownership/guard.h"
#include "probes/ownership/judge.h"
#include "tests/unit/verdicts.h"

static const Owner ceph = {64045, 64045};

static struct statx entry(unsigned mode, uid_t uid, gid_t gid)
{
    return (struct statx){.stx_mode = (uint16_t)mode, .stx_uid = uid, .stx_gid = gid};
}

static void system_directories_are_known_however_they_are_spelt(UNUSED void **state)
{
    static const char *const refused[] = {
        "/",
        "//",
        "/.",
        "/..",
        "",
        "etc",
        "/etc",
        "/etc/",
        "/etc/ssh",
        "/usr/lib/x",
        "/var",
        "/var//lib/.",
        "/var/run",
        "/var/run/systemd/x",
        "/var/lib/etcd/..",
        "/srv/a/../../etc",
        "/home",
        "/root",
        "/tmp",
        "/proc/1/root/x",
        "/dev",
        "/dev/shm",
        "/var/lib/dpkg/info",
        "/etc/ceph/../cron.d",
    };
    static const char *const allowed[] = {
        "/var/lib/ceph",
        "/var/lib/etcd/default",
        "/var/log/ceph",
        "/var/run/ceph",
        "/srv/etcd-backups",
        "/tmp/x",
        "/etcd",
        "/etc/../data",
        "/usrdata",
        "/library",
        "/dev/shm/etcd",
        "/etc/etcd/pki",
        "/var/lib/etcd/..x",
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (!path_is_system(refused[i]))
            fail_msg("\"%s\" is allowed", refused[i]);
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        if (path_is_system(allowed[i]))
            fail_msg("\"%s\" is refused", allowed[i]);
}

static void a_daemon_needs_only_some_of_what_it_holds(UNUSED void **state)
{
    static const struct {
        const char *name;
        Role role;
        unsigned mode;
        uid_t uid;
        Need need;
    } cases[] = {
        {"store.db", ROLE_CEPH_DATA, S_IFDIR | 0755, 0, NEED_VITAL},
        {"fsid", ROLE_CEPH_DATA, S_IFREG | 0644, 0, NEED_VITAL},
        {"fsid", ROLE_CEPH_DATA, S_IFREG | 0644, 64045, NEED_LITTLE},
        {"keyring", ROLE_CEPH_DATA, S_IFREG | 0600, 0, NEED_VITAL},
        {"require_osd_release", ROLE_CEPH_DATA, S_IFREG | 0644, 0, NEED_LITTLE},
        {"store.db.bak", ROLE_CEPH_DATA, S_IFDIR | 0700, 0, NEED_LITTLE},
        {"done", ROLE_CEPH_DATA, S_IFREG | 0644, 0, NEED_NONE},
        {"block", ROLE_CEPH_DATA, S_IFLNK | 0777, 0, NEED_NONE},
        {"member", ROLE_ETCD_DATA, S_IFDIR | 0700, 0, NEED_VITAL},
        {"snapshot.db", ROLE_ETCD_DATA, S_IFREG | 0600, 0, NEED_LITTLE},
        {"config", ROLE_ETCD_DATA, S_IFREG | 0600, 0, NEED_NONE},
        {"link", ROLE_PLAIN, S_IFLNK | 0777, 64045, NEED_VITAL},
        {"ceph-osd.1.log", ROLE_LOGS, S_IFREG | 0644, 0, NEED_LITTLE},
        {"ceph-osd.1.log.2.gz", ROLE_LOGS, S_IFREG | 0644, 0, NEED_NONE},
        {"ceph-osd.10.log", ROLE_LOGS, S_IFREG | 0644, 0, NEED_FOREIGN},
        {"ceph-volume.log", ROLE_LOGS, S_IFREG | 0644, 0, NEED_FOREIGN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Tree tree = {.role = cases[i].role, .own_file = "ceph-osd.1.log", .owner = ceph};
        struct statx status = entry(cases[i].mode, cases[i].uid, 0);
        Need need = tree_entry_need(&tree, tree_need(&tree, cases[i].name), &status);
        if (need != cases[i].need)
            fail_msg("%s: need %d, not %d", cases[i].name, need, cases[i].need);
    }
}

static void a_shared_directory_only_has_to_be_writable(UNUSED void **state)
{
    Tree tree = {.role = ROLE_SHARED, .owner = ceph};
    struct statx by_group = entry(0770, 0, ceph.gid), by_all = entry(01777, 0, 0), closed = entry(0755, 0, ceph.gid);
    assert_false(tree_top_is_wrong(&tree, &by_group));
    assert_false(tree_top_is_wrong(&tree, &by_all));
    assert_true(tree_top_is_wrong(&tree, &closed));
    tree.role = ROLE_CEPH_DATA;
    assert_true(tree_top_is_wrong(&tree, &by_group));
}

static void the_most_needed_entry_is_named(UNUSED void **state)
{
    Target target = {.name = "osd.3"};
    Tree tree = {.owner = ceph};
    Tally tally = {0};
    tally_record(&tally, &(Incident){.fate = FATE_MOUNT}, "/d/mount");
    tally_record(&tally, &(Incident){.fate = FATE_WRONG, .need = NEED_NONE}, "/d/done");
    assert_int_equal(judge_tree(&target, &tree, &tally, false).reason, REASON_CORRECT);

    tally_record(&tally, &(Incident){.fate = FATE_WRONG, .need = NEED_LITTLE}, "/d/notes");
    assert_verdict(judge_tree(&target, &tree, &tally, false), "WrongOwner", WARNING,
                   "/d/notes is owned by 0:0, not 64045:64045; run `storvigil chown osd.3`");
    tally_record(&tally, &(Incident){.fate = FATE_UNREADABLE, .code = -EIO}, "/d/bad");
    assert_verdict(judge_tree(&target, &tree, &tally, false), "Unreadable", UNKNOWN, "/d/bad");

    tally_record(&tally, &(Incident){.fate = FATE_LINKED_OUTSIDE, .need = NEED_VITAL}, "/d/fsid");
    Verdict found = judge_tree(&target, &tree, &tally, false);
    assert_verdict(found, "WrongOwner", CRITICAL, "/d/fsid is owned by 0:0, not 64045:64045 (2 entries");
    assert_verdict(found, "WrongOwner", CRITICAL, "hard link");
    target.process.pid = 1;
    tally.unseen.count = 0;
    assert_verdict(judge_tree(&target, &tree, &tally, false), "WrongOwner", WARNING, "runs as root");

    tally_record(&tally, &(Incident){.fate = FATE_CHOWN_FAILED, .need = NEED_VITAL, .code = -EROFS}, "/d/type");
    assert_verdict(judge_tree(&target, &tree, &tally, true), "RepairFailed", CRITICAL, "Read-only");
}

static void a_long_path_leaves_room_for_the_remedy(UNUSED void **state)
{
    char path[4000] = "/top/";
    memset(path + 5, 'x', sizeof(path) - 5);
    memcpy(path + sizeof(path) - sizeof("/end"), "/end", sizeof("/end"));
    Tally tally = {0};
    tally_record(&tally, &(Incident){.fate = FATE_WRONG, .need = NEED_VITAL}, path);
    Verdict found = judge_tree(&(Target){.name = "dir.a"}, &(Tree){.owner = ceph}, &tally, false);
    assert_verdict(found, "WrongOwner", CRITICAL, "/top/x");
    assert_verdict(found, "WrongOwner", CRITICAL, "x/end is owned by 0:0, not 64045:64045; run");
}

static void secrets_must_be_private(UNUSED void **state)
{
    struct statx private = entry(0600, 64045, 64045), own_group = entry(0640, 64045, 64045);
    struct statx public = entry(0644, 64045, 64045), other_group = entry(0640, 64045, 100);
    assert_int_equal(judge_keyring("k", &private, ceph).reason, REASON_CORRECT);
    assert_int_equal(judge_keyring("k", &own_group, ceph).reason, REASON_CORRECT);
    assert_verdict(judge_keyring("k", &public, ceph), "UnsafeMode", WARNING, "0644");
    assert_verdict(judge_keyring("k", &other_group, ceph), "UnsafeMode", WARNING, "0640");

    struct statx closed = entry(02700, 0, 0), open = entry(0750, 0, 0);
    assert_int_equal(judge_etcd_directory("d", &closed).reason, REASON_CORRECT);
    assert_verdict(judge_etcd_directory("d", &open), "UnsafeMode", WARNING, "0700");
}

static void a_device_is_judged_by_who_can_open_it(UNUSED void **state)
{
    Target target = {0};
    struct statx by_group = entry(0660, 0, ceph.gid), disk = entry(0660, 0, 6), read_only = entry(0440, 64045, 64045);
    assert_int_equal(judge_device(&target, "block", "/dev/b", &by_group, ceph).reason, REASON_CORRECT);
    assert_int_equal(judge_device(&target, "block", "/dev/b", &disk, (Owner){0, 0}).reason, REASON_CORRECT);
    assert_verdict(judge_device(&target, "block", "/dev/b", &disk, ceph), "DeviceWrongOwner", CRITICAL, "/dev/b");
    assert_verdict(judge_device(&target, "block", "/dev/b", &read_only, ceph), "DeviceWrongOwner", CRITICAL, "0440");
    target.place.at[PLACE_LAYOUT] = "rook";
    assert_verdict(judge_device(&target, "block", "/dev/b", &disk, ceph), "DeviceWrongOwner", WARNING, "container");
}

static Step next(Schedule *schedule, Usec now, Occasion occasion)
{
    occasion.now = now;
    occasion.walk_interval = HOUR;
    return schedule_next(schedule, &occasion);
}

static void repairs_come_at_the_start_after_maintenance_and_every_interval(UNUSED void **state)
{
    Schedule schedule = {0};
    assert_int_equal(next(&schedule, MINUTE, (Occasion){.first = true}), STEP_ROUND);
    assert_int_equal(next(&schedule, 2 * MINUTE, (Occasion){0}), STEP_GLANCE);
    assert_int_equal(next(&schedule, 3 * MINUTE, (Occasion){.exited = true}), STEP_AUDIT);
    assert_int_equal(next(&schedule, 4 * MINUTE, (Occasion){.changed = true}), STEP_AUDIT);
    assert_int_equal(next(&schedule, HOUR, (Occasion){0}), STEP_GLANCE);
    assert_int_equal(next(&schedule, HOUR + MINUTE, (Occasion){0}), STEP_ROUND);
    assert_int_equal(next(&schedule, 3 * HOUR, (Occasion){.exited = true}), STEP_AUDIT);
    assert_int_equal(next(&schedule, 3 * HOUR + SECOND, (Occasion){0}), STEP_GLANCE);
    assert_int_equal(next(&schedule, 5 * HOUR, (Occasion){.maintenance = true}), STEP_AUDIT);
    assert_int_equal(next(&schedule, 5 * HOUR, (Occasion){.maintenance = true, .first = true}), STEP_AUDIT);
    assert_int_equal(next(&schedule, 5 * HOUR + SECOND, (Occasion){0}), STEP_ROUND);
}

static void an_announced_repair_can_be_called_off(UNUSED void **state)
{
    const Schedule announced = {.round_at = MINUTE, .repair_next = true};
    Schedule schedule = announced;
    assert_int_equal(next(&schedule, MINUTE, (Occasion){.maintenance = true}), STEP_AUDIT);
    schedule = announced;
    assert_int_equal(next(&schedule, MINUTE, (Occasion){.exited = true}), STEP_AUDIT);
    assert_int_equal(next(&schedule, MINUTE, (Occasion){0}), STEP_GLANCE);
    /* An audit that outlasts the interval still gets its repair. */
    schedule = announced;
    assert_int_equal(next(&schedule, 2 * HOUR, (Occasion){0}), STEP_REPAIR);
    assert_int_equal(next(&schedule, 2 * HOUR, (Occasion){0}), STEP_GLANCE);
}

static void a_finding_is_looked_at_again_in_proportion_to_the_cost(UNUSED void **state)
{
    Schedule schedule = {.round_at = MINUTE};
    schedule_walked(&schedule, MINUTE, 3 * SECOND, false);
    assert_int_equal(next(&schedule, 2 * MINUTE - 1, (Occasion){0}), STEP_GLANCE);
    assert_int_equal(next(&schedule, 2 * MINUTE, (Occasion){0}), STEP_AUDIT);
    schedule_walked(&schedule, 2 * MINUTE, 3 * SECOND, true);
    assert_int_equal(next(&schedule, 30 * MINUTE, (Occasion){0}), STEP_GLANCE);
}

static void no_incident_hides_another_and_what_was_not_seen_is_not_correct(UNUSED void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        Target target = {.name = "osd.3", .process.pid = (pid_t)roll(&seed, 2)};
        Tally tally = {0};
        for (int worst = 0, count = 0; count < 4; count++) {
            Incident incident = {.fate = roll(&seed, FATE_TOO_DEEP + 1), .code = -EIO};
            incident.need = roll(&seed, NEED_FOREIGN);
            tally_record(&tally, &incident, "/d/f");
            int now = severity_of(judge_tree(&target, &(Tree){.owner = ceph}, &tally, roll(&seed, 2)));
            bool failed = fate_bucket(incident.fate) == BUCKET_FAILED && incident.need != NEED_NONE;
            assert_true(now >= worst);
            assert_true(now > 0 || !(failed || incident.fate == FATE_UNREADABLE));
            worst = now;
        }
    }
}

static void nothing_is_repaired_in_maintenance_or_as_a_daemon_stops(UNUSED void **state)
{
    unsigned seed = 1;
    Schedule schedule = {0};
    Usec now = MINUTE;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        Occasion occasion = {0};
        bool *flags[] = {&occasion.first, &occasion.maintenance, &occasion.exited, &occasion.changed};
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            *flags[i] = roll(&seed, 4) == 0;
        now += roll(&seed, 40) * MINUTE;
        bool announced = schedule.repair_next;
        Step step = next(&schedule, now, occasion);
        assert_true(step < STEP_ROUND || !(occasion.maintenance || occasion.exited));
        assert_true(step != STEP_REPAIR || announced);
        assert_true(step != STEP_GLANCE || !(occasion.first || occasion.exited || occasion.changed));
        schedule.repair_next = step == STEP_ROUND && roll(&seed, 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(system_directories_are_known_however_they_are_spelt),
        cmocka_unit_test(a_daemon_needs_only_some_of_what_it_holds),
        cmocka_unit_test(a_shared_directory_only_has_to_be_writable),
        cmocka_unit_test(the_most_needed_entry_is_named),
        cmocka_unit_test(a_long_path_leaves_room_for_the_remedy),
        cmocka_unit_test(secrets_must_be_private),
        cmocka_unit_test(a_device_is_judged_by_who_can_open_it),
        cmocka_unit_test(repairs_come_at_the_start_after_maintenance_and_every_interval),
        cmocka_unit_test(an_announced_repair_can_be_called_off),
        cmocka_unit_test(a_finding_is_looked_at_again_in_proportion_to_the_cost),
        cmocka_unit_test(no_incident_hides_another_and_what_was_not_seen_is_not_correct),
        cmocka_unit_test(nothing_is_repaired_in_maintenance_or_as_a_daemon_stops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
