#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/hook/answer.h"
#include "agent/serve/channel.h"
#include "agent/serve/encoding.h"
#include "agent/serve/metrics.h"
#include "agent/serve/routes.h"
#include "common/file.h"

#define AUTO_SNAPSHOT CLEANUP(snapshot_freep)

static void post_filled(Outbox *outbox, MessageKind kind, char fill, size_t length)
{
    outbox_post(outbox, kind, memset(xcalloc(length, 1), fill, length), length);
}

/* Pumps both ends until a message is whole, and checks it. */
static void expect_message(Outbox *outbox, const int ends[2], MessageKind kind, char fill, size_t length)
{
    CLEANUP(inbox_clear) Inbox inbox = {0};
    for (int rounds = 0; inbox_receive(&inbox, ends[1]) == -EAGAIN; rounds++) {
        assert_true(rounds < 10000);
        outbox_flush(outbox, ends[0]);
    }
    assert_int_equal(inbox.message.header.kind, kind);
    assert_int_equal(strspn(inbox.message.body, (char[]){fill, '\0'}), length);
    assert_int_equal(inbox.descriptors.count, kind == MESSAGE_SETUP ? outbox->descriptors.count : 0);
}

static void a_slow_reader_gets_whole_messages_and_only_the_latest(UNUSED void **state)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    CLEANUP(outbox_clear) Outbox outbox = {.descriptors = {{STDERR_FILENO, STDERR_FILENO}, 2}};
    for (int fill = 'a'; fill <= 'e'; fill++) {
        post_filled(&outbox, MESSAGE_STATUS, (char)fill, 16 * MIB);
        assert_int_equal(outbox_flush(&outbox, ends[0]), -EAGAIN);
    }
    post_filled(&outbox, MESSAGE_EVENTS, 'v', 10);
    post_filled(&outbox, MESSAGE_SETUP, 's', MIB);
    expect_message(&outbox, ends, MESSAGE_STATUS, 'a', 16 * MIB);
    for (int stream = 0; stream < 2; stream++) {
        expect_message(&outbox, ends, MESSAGE_SETUP, 's', MIB);
        expect_message(&outbox, ends, MESSAGE_EVENTS, 'v', 10);
        expect_message(&outbox, ends, MESSAGE_STATUS, 'e', 16 * MIB);
        outbox_rewind(&outbox);
    }
    close(ends[0]);
    assert_int_equal(inbox_receive(&(Inbox){0}, ends[1]), -EPIPE);
    close(ends[1]);
}

static void request_headers_are_read_as_http_defines_them(UNUSED void **state)
{
    const char *yes[] = {"gzip", "br, GZip ;q=0.5", "*", "*;q=0, gzip"};
    const char *no[] = {NULL, "", "identity", "gzip;q=0", "*, gzip; Q=0.000", "notgzip", ";,;"};
    for (size_t i = 0; i < COUNT_OF(yes); i++)
        assert_true(accepts_gzip(yes[i]));
    for (size_t i = 0; i < COUNT_OF(no); i++)
        assert_false(accepts_gzip(no[i]));

    assert_true(tag_matches("\"12\"", "W/\"12\""));
    assert_true(tag_matches("W/\"1\" , W/\"12\"", "W/\"12\""));
    assert_true(tag_matches("*", "W/\"12\""));
    assert_false(tag_matches("W/\"12\"", "W/\"12-stale\""));
    assert_false(tag_matches(NULL, "W/\"12\""));
}

static void set_result(Target *target, CheckId check, Reason reason)
{
    target->results[check] = (Result){.present = true, .verdict = verdict(reason, "why")};
}

static Target *add_target(Snapshot *snapshot, const char *name, Reason reason)
{
    Target *target = NEW(Target);
    *LIST_ADD(&snapshot->targets) = target;
    TEXT_COPY(target->name, name);
    kind_of_name(name, &target->kind);
    set_result(target, CHECK_DAEMON, reason);
    snapshot_sort(snapshot);
    return target;
}

static void expect_reply(const View *view, const char *path, Pair parameter, unsigned status, const char *part)
{
    CLEANUP(request_clear) Request request = {0};
    Reply reply = {0};
    if (request_route(&request, "GET", path, &reply)) {
        if (parameter.name)
            request_add_parameter(&request, parameter.name, parameter.value);
        route_render(view, &request, &reply);
    }
    if (reply.status != status || !strstr(buffer_text(&reply.body), part))
        fail_msg("%s gave %u %s", path, reply.status, buffer_text(&reply.body));
    buffer_clear(&reply.body);
}

#define NONE ((Pair){0})
#define EXCLUDE(names) ((Pair){"exclude", names})
#define SINCE(number) ((Pair){"since", number})

static void only_down_and_hung_fail_liveness_and_never_when_stale(UNUSED void **state)
{
    for (Reason reason = 0; reason <= REASON_STANDBY; reason++) {
        AUTO_SNAPSHOT Snapshot *snapshot = NEW(Snapshot);
        Target *target = add_target(snapshot, "osd.1", reason);
        View view = {.snapshot = snapshot};
        expect_reply(&view, "/livez/osd.1", NONE, reason == REASON_DOWN || reason == REASON_HUNG ? 503 : 200,
                     reason_name(reason));
        target->maintenance.on = true;
        expect_reply(&view, "/livez/osd.1", NONE, 200, "in maintenance");
        expect_reply(&view, "/readyz/osd.1", NONE, reason_is_ready(reason) ? 200 : 503, reason_name(reason));
        target->maintenance.on = false;
        snapshot_make_stale(snapshot, SNAPSHOT_LIFE);
        expect_reply(&view, "/livez/osd.1", NONE, 200, "Stale");
    }
    expect_reply(&(View){0}, "/livez/osd.1", NONE, 500, "limit");
}

static void an_empty_node_passes_only_after_the_first_pass_and_while_fresh(UNUSED void **state)
{
    Snapshot snapshot = {0};
    View view = {.snapshot = &snapshot};
    expect_reply(&view, "/livez", NONE, 200, "ok");
    expect_reply(&view, "/livez/osd.1", NONE, 404, "still looking");
    expect_reply(&view, "/readyz", NONE, 503, "[-]agent failed: Pending");
    expect_reply(&view, "/healthz", NONE, 503, "[-]agent failed: Pending");
    snapshot.first_pass_over = true;
    expect_reply(&view, "/readyz", NONE, 200, "ok");
    view.stale = true;
    expect_reply(&view, "/readyz", EXCLUDE("agent"), 503, "[-]agent failed: Stale");
}

static void exclusions_take_targets_and_checks(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *snapshot = NEW(Snapshot);
    snapshot->first_pass_over = true;
    add_target(snapshot, "etcd.a", REASON_NO_QUORUM);
    add_target(snapshot, "mon.a", REASON_DOWN)->results[CHECK_DAEMON].ignored = true;
    set_result(add_target(snapshot, "osd.1", REASON_HEALTHY), CHECK_MEMORY, REASON_BELOW_TARGET);
    View view = {.snapshot = snapshot};
    expect_reply(&view, "/readyz", NONE, 503,
                 "[+]agent ok\n[-]etcd.a failed: NoQuorum: why\n[+]mon.a ignored: ok\n[+]osd.1 ok\n"
                 "readyz check failed\n");
    expect_reply(&view, "/readyz", EXCLUDE("etcd"), 200, "ok");
    expect_reply(&view, "/readyz", EXCLUDE("x\n,y"), 503, "no matches for \"x\",\"y\"");
    expect_reply(&view, "/healthz", EXCLUDE("etcd.a"), 503, "[-]osd.1 failed: memory BelowTarget: why");
    expect_reply(&view, "/healthz", EXCLUDE("etcd.a,osd.1/space"), 503, "[+]etcd.a excluded: ok");
    expect_reply(&view, "/healthz", EXCLUDE("etcd.a, osd.1/memory"), 200, "ok");
    expect_reply(&view, "/healthz/osd.1", NONE, 503, "memory critical BelowTarget");
    expect_reply(&view, "/healthz/mon.a", NONE, 200, "daemon critical (ignored) Down");
}

static void a_poller_can_tell_that_it_missed_events(UNUSED void **state)
{
    Snapshot snapshot = {0};
    View view = {.snapshot = &snapshot, .events = "[{\"sequence\":10},{\"sequence\":11}]"};
    expect_reply(&view, "/v1/events", NONE, 200, "\"latest\":11,\"missed\":false,\"events\":[{\"sequence\":10}");
    expect_reply(&view, "/v1/events", SINCE("8"), 200, "\"missed\":true,\"events\":[{\"sequence\":10}");
    expect_reply(&view, "/v1/events", SINCE("9"), 200, "\"missed\":false,\"events\":[{\"sequence\":10}");
    expect_reply(&view, "/v1/events", SINCE("10"), 200, "\"missed\":false,\"events\":[{\"sequence\":11}]");
    expect_reply(&view, "/v1/events", SINCE("11"), 200, "\"latest\":11,\"missed\":false,\"events\":[]");
    expect_reply(&view, "/v1/events", SINCE("12"), 200, "\"missed\":true,\"events\":[{\"sequence\":10}");
    expect_reply(&view, "/v1/events", SINCE("-1"), 400, "since must be");
    view.events = NULL;
    expect_reply(&view, "/v1/events", SINCE("0"), 200, "\"latest\":0,\"missed\":false,\"events\":[]");
    expect_reply(&view, "/v1/events", SINCE("11"), 200, "\"missed\":true");
}

static void measurements_are_grouped_escaped_exact_and_never_doubled(UNUSED void **state)
{
    static const Metric bytes = {"a_bytes", "Back\\slash.", "path"}, kills = {"b_total", "Kills.", NULL};
    AUTO_SNAPSHOT Snapshot *snapshot = NEW(Snapshot);
    Target *first = add_target(snapshot, "osd.1", REASON_HEALTHY), *second = add_target(snapshot, "osd.2", REASON_DOWN);
    measure(&first->report.measurements, &kills, NULL, 3);
    measure(&first->results[CHECK_DAEMON].measurements, &kills, NULL, 3);
    measure(&first->report.measurements, &bytes, "\"\\", 9007199254740991.0);
    measure(&second->report.measurements, &bytes, "/", 0.25);
    AUTO_BUFFER Buffer page = {0}, stale = {0};
    metrics_write(snapshot, false, &page);
    assert_true(text_ends_with(page.data, "# HELP storvigil_a_bytes Back\\\\slash.\n"
                                          "# TYPE storvigil_a_bytes gauge\n"
                                          "storvigil_a_bytes{target=\"osd.1\",path=\"\\\"\\\\\"} 9007199254740991\n"
                                          "storvigil_a_bytes{target=\"osd.2\",path=\"/\"} 0.25\n"
                                          "# HELP storvigil_b_total Kills.\n"
                                          "# TYPE storvigil_b_total counter\n"
                                          "storvigil_b_total{target=\"osd.1\"} 3\n"));
    assert_non_null(strstr(page.data, "storvigil_target_live{target=\"osd.2\",kind=\"osd\"} 0\n"));
    metrics_write(snapshot, true, &stale);
    assert_null(strstr(stale.data, "a_bytes"));
}

static void the_hook_believes_only_a_whole_reply(UNUSED void **state)
{
    static const char whole[] = "HTTP/1.1 503 Service Unavailable\r\ncontent-length: 12\r\n\r\nDown: \033\nmore";
    Answer answer = {0};
    for (size_t length = 0; length < strlen(whole); length++) {
        AUTO_FREE char *part = xstrndup(whole, length);
        assert_int_equal(answer_parse(part, length, &answer), -EAGAIN);
    }
    assert_int_equal(answer_parse(whole, strlen(whole), &answer), 0);
    assert_int_equal(answer.status, 503);
    assert_string_equal(answer.line, "Down: ?");

    const char *bad[] = {"503\r\n\r\n", "HTTP/1.1 5030\r\n\r\n", "HTTP/1.1 503x\r\n\r\n", "HTTP/2 503\r\n\r\n"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(answer_parse(bad[i], strlen(bad[i]), &answer), -EBADMSG);
    assert_int_equal(answer_parse("HT\0P", 4, &answer), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_reader_gets_whole_messages_and_only_the_latest),
        cmocka_unit_test(request_headers_are_read_as_http_defines_them),
        cmocka_unit_test(only_down_and_hung_fail_liveness_and_never_when_stale),
        cmocka_unit_test(an_empty_node_passes_only_after_the_first_pass_and_while_fresh),
        cmocka_unit_test(exclusions_take_targets_and_checks),
        cmocka_unit_test(a_poller_can_tell_that_it_missed_events),
        cmocka_unit_test(measurements_are_grouped_escaped_exact_and_never_doubled),
        cmocka_unit_test(the_hook_believes_only_a_whole_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
