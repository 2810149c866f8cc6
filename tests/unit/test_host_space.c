/* The space check's judge, and the count of crash reports. */
#include "probes/host/crashes.h"
#include "probes/host/space.h"
#include "tests/unit/scratch.h"

static Verdict judge_log(uint64_t bytes_left, uint64_t inodes_left, uint64_t inodes)
{
    SpaceFacts space = {
        .rooms = {{.role = "data", .path = "/d"}, {"log", "/l", 0, false, 1000, bytes_left, inodes, inodes_left, 0}},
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

static void test_more_room_is_never_worse_and_an_error_never_fine(UNUSED void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        SpaceFacts space = {.room_count = 1 + roll(&seed, 4), .db_size = 700 + roll(&seed, 400), .db_quota = 1000};
        bool faulty = false;
        for (size_t i = 0; i < space.room_count; i++) {
            Room *room = &space.rooms[i];
            *room = (Room){.role = "data", .path = "/d", .bytes = 1000, .inodes = roll(&seed, 2) ? 1000 : 0};
            room->bytes_left = roll(&seed, 900);
            room->inodes_left = roll(&seed, 900);
            room->error = roll(&seed, 10) == 0 ? -(int)(1 + roll(&seed, EROFS)) : 0;
            room->read_only = roll(&seed, 20) == 0;
            faulty = faulty || room->error < 0 || room->read_only;
        }
        int before = severity_of(space_judge(&space));
        Room *room = &space.rooms[roll(&seed, (unsigned)space.room_count)];
        room->bytes_left += roll(&seed, 100);
        room->inodes_left += roll(&seed, 100);
        space.db_size -= roll(&seed, 300);
        assert_in_range(severity_of(space_judge(&space)), faulty, before);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_space_thresholds),
        cmocka_unit_test(test_read_only_and_unreadable),
        in_scratch(test_recent_crashes),
        cmocka_unit_test(test_more_room_is_never_worse_and_an_error_never_fine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
