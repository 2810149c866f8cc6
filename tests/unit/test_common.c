/* The shared helpers, and the status document's round trip. */
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>

#include "agent/model/snapshot.h"
#include "common/file.h"
#include "common/jobs.h"
#include "probes/mounts.h"
#include "tests/unit/verdicts.h"

static void text_stays_text(UNUSED void **state)
{
    char text[] = "caf\xc3\xa9 \x1b[2J\n\xff\xc2\x9b\xed\xa0\x80 \xe2\x82";
    assert_string_equal(text_clean(text), "caf\xc3\xa9 ?[2J??????? ??");
    char cut[3];
    TEXT_COPY(cut, "a\xc3\xa9");
    assert_string_equal(cut, "a?");
}

static void durations_need_a_unit(UNUSED void **state)
{
    Usec duration = 0;
    assert_int_equal(duration_parse("1h30M", &duration), 0);
    assert_int_equal(duration, 90 * MINUTE);
    assert_int_equal(duration_parse("1.5 s", &duration), 0);
    assert_int_equal(duration, 1500 * MILLISECOND);
    const char *bad[] = {"", "5", "-1s", "s", "1e3s", "0x1s", "infs", "1s2", "1.2.3s", "999999999999d"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_true(duration_parse(bad[i], &duration) < 0);
    assert_string_equal(DURATION(299 * SECOND), "4m");
    assert_string_equal(BYTES(3 * GIB), "3.0 GiB");
    assert_string_equal(BYTES(UINT64_MAX), "16.0 EiB");
}

static int parse_repeated(const char *head, const char *middle, size_t count, const char *closer, const char *tail)
{
    AUTO_BUFFER Buffer text = {0};
    buffer_puts(&text, head);
    for (size_t i = 0; i < 2 * count; i++)
        buffer_puts(&text, i < count ? middle : closer);
    buffer_puts(&text, tail);
    AUTO_JSON cJSON *document = NULL;
    return json_parse(text.data, text.length, &document);
}

static void json_is_bounded(UNUSED void **state)
{
    assert_int_equal(parse_repeated("", "[", JSON_DEPTH_LIMIT, "]", ""), 0);
    assert_int_equal(parse_repeated("", "[", JSON_DEPTH_LIMIT + 1, "]", ""), -E2BIG);
    assert_int_equal(parse_repeated("[0", ",0", JSON_VALUE_LIMIT - 1, "", "]"), 0);
    assert_int_equal(parse_repeated("[0", ",0", JSON_VALUE_LIMIT, "", "]"), -E2BIG);
    assert_int_equal(parse_repeated("\"\\\"", "[", 1000, "", "\""), 0);
    assert_int_equal(parse_repeated("{}", "x", 1, "", ""), -EBADMSG);
}

static void the_last_and_longest_mount_holds_a_path(UNUSED void **state)
{
    AUTO_MOUNTS Mounts mounts = {0};
    buffer_puts(&mounts.text, "1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\nbroken\n"
                              "2 1 8:2 /x /my\\040data rw - xfs /dev/sda2 rw\n"
                              "3 2 8:3 / /my\\040data ro,nosuid - xfs /dev/sda3 rw,errors=remount-ro\n");
    mounts_parse(&mounts);
    assert_int_equal(mounts.count, 3);
    assert_int_equal(mounts_holding(&mounts, "/my data/osd")->id, 3);
    assert_int_equal(mounts_holding(&mounts, "/my database")->id, 1);
    assert_true(mount_has_option(mounts.items[2].options, "ro"));
    assert_false(mount_has_option(mounts.items[2].super_options, "ro"));
}

static void wait_for_gate(void *gate)
{
    if (gate)
        sem_wait(gate);
}

static void count_done(UNUSED void *gate, void *count)
{
    ++*(int *)count;
}

static void keep(UNUSED void *gate)
{
}

static void stuck_jobs_hold_up_no_other(UNUSED void **state)
{
    static const JobType type = {wait_for_gate, count_done, keep, false};
    sd_event *loop = NULL;
    Jobs *jobs = NULL;
    sem_t gate;
    int done = 0;
    assert_true(sem_init(&gate, 0, 0) == 0 && sd_event_new(&loop) >= 0 && jobs_new(loop, &jobs) == 0);
    for (int i = 0; i < 20; i++)
        job_start(jobs, &type, &gate, &done);
    job_abandon(job_start(jobs, &type, NULL, &done));
    job_start(jobs, &type, NULL, &done);
    while (done < 1)
        assert_true(sd_event_run(loop, MINUTE) > 0);
    for (int i = 0; i < 20; i++)
        sem_post(&gate);
    while (done < 21)
        assert_true(sd_event_run(loop, MINUTE) > 0);
    assert_int_equal(done, 21);
    jobs_free(jobs);
    sd_event_unref(loop);
}

static size_t count_threads(void)
{
    AUTO_STRINGS Strings threads = {0};
    assert_int_equal(directory_list(AT_FDCWD, "/proc/self/task", 1000, &threads), 0);
    return threads.count;
}

static void say_so_and_wait(void *gates)
{
    sem_post(gates);
    sem_wait((sem_t *)gates + 1);
}

/* LeakSanitizer fails the program if the pool is lost once its last thread has left. */
static void a_job_may_end_after_its_pool(UNUSED void **state)
{
    static const JobType type = {say_so_and_wait, count_done, keep, false};
    sd_event *loop = NULL;
    Jobs *jobs = NULL;
    sem_t gates[2];
    int done = 0;
    assert_true(sem_init(gates, 0, 0) == 0 && sem_init(gates + 1, 0, 0) == 0);
    assert_true(sd_event_new(&loop) >= 0 && jobs_new(loop, &jobs) == 0);
    job_start(jobs, &type, gates, &done);
    sem_wait(gates);
    jobs_free(TAKE(jobs));
    sd_event_unref(loop);
    sem_post(gates + 1);
    while (count_threads() > 1)
        sched_yield();
    assert_int_equal(done, 0);
}

static Snapshot *parse_snapshot(const char *text)
{
    AUTO_JSON cJSON *document = NULL;
    Snapshot *snapshot = NULL;
    assert_int_equal(json_parse(text, strlen(text), &document), 0);
    assert_int_equal(snapshot_from_json(document, &snapshot), 0);
    return snapshot;
}

static void a_status_document_survives_the_round_trip(UNUSED void **state)
{
    CLEANUP(snapshot_freep)
    Snapshot *first = parse_snapshot(
        "{\"apiVersion\":\"storvigil/v1\",\"node\":\"n\\u001b1\",\"generation\":1799000000123,\"targets\":["
        "{\"name\":\"osd.3\",\"ready\":true,\"checks\":{\"daemon\":{\"level\":\"warning\",\"reason\":\"Newer\"}}},"
        "{\"name\":\"etcd.old\",\"checks\":{\"daemon\":{\"level\":\"warning\",\"reason\":\"Dormant\"}}},"
        "{\"name\":\"etcd.n1\",\"checks\":{\"daemon\":{\"level\":\"critical\",\"reason\":\"Down\"}}},7]}");
    AUTO_JSON cJSON *document = snapshot_to_json(first);
    AUTO_FREE char *text = json_print(document);
    CLEANUP(snapshot_freep) Snapshot *second = parse_snapshot(text);
    assert_string_equal(second->node, "n?1");
    assert_int_equal(second->generation, 1799000000123);
    assert_int_equal(second->targets.count, 3);
    assert_true(target_is_ready(snapshot_find(second, "osd.3")));
    assert_non_null(strstr(snapshot_find(second, "osd.3")->results[CHECK_DAEMON].verdict.message, "Newer"));
    assert_string_equal(snapshot_find(second, "etcd")->name, "etcd.n1");

    snapshot_make_stale(second, 6 * SECOND);
    assert_true(target_is_live(snapshot_find(second, "etcd.n1")));
    assert_false(target_is_ready(snapshot_find(second, "osd.3")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(durations_need_a_unit),
        cmocka_unit_test(json_is_bounded),
        cmocka_unit_test(the_last_and_longest_mount_holds_a_path),
        cmocka_unit_test(stuck_jobs_hold_up_no_other),
        cmocka_unit_test(a_job_may_end_after_its_pool),
        cmocka_unit_test(a_status_document_survives_the_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
