#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "agent/model/events.h"
#include "agent/page/page.h"

#define MARKUP "<x a='\"&>"
#define ESCAPED "&#60;x a=&#39;&#34;&#38;&#62;"

static char *render(Snapshot *snapshot, Target **targets, size_t count, const cJSON *events)
{
    snapshot->targets.items = targets;
    snapshot->targets.count = count;
    AUTO_BUFFER Buffer html = {0};
    page_write(snapshot, events, &html);
    return buffer_take(&html);
}

/* `parts` ends in NULL. */
static void assert_in_order(const char *html, const char *const *parts)
{
    for (; *parts && html; parts++) {
        html = strstr(html, *parts);
        if (!html)
            fail_msg("\"%s\" is missing or out of order", *parts);
    }
}
#define ASSERT_IN_ORDER(html, ...) assert_in_order(html, (const char *const[]){__VA_ARGS__, NULL})

static Result result(Reason reason, const char *message)
{
    return (Result){.present = true, .verdict = verdict(reason, "%s", message)};
}

static void test_every_text_is_escaped(UNUSED void **state)
{
    Condition condition = {.type = MARKUP, .reason = MARKUP, .message = MARKUP};
    Member member = {.name = MARKUP};
    Target target = {
        .name = MARKUP,
        .place.at[PLACE_DATA_DIR] = MARKUP,
        .report = {.version = MARKUP, .conditions = {&condition, 1}, .membership = {.items = &member, .count = 1}},
        .results = {result(REASON_DOWN, "%s " MARKUP " `" MARKUP "` `" MARKUP)},
        .maintenance = {.on = true, .reason = MARKUP}};
    Snapshot snapshot = {.node = MARKUP,
                         .agent_version = MARKUP,
                         .discovery_problem = MARKUP,
                         .state_problem = MARKUP,
                         .reload.error = MARKUP,
                         .conditions = {&condition, 1}};
    AUTO_JSON cJSON *events = cJSON_CreateArray();
    cJSON_AddItemToArray(events, event_to_json(&(Event){1, 1, MARKUP, MARKUP, MARKUP, 0, MARKUP, MARKUP, MARKUP}));
    AUTO_FREE char *html = render(&snapshot, (Target *[]){&target}, 1, events);
    assert_null(strstr(html, "<x"));
    ASSERT_IN_ORDER(html, "In maintenance</b>: " ESCAPED, "%s " ESCAPED " <code>" ESCAPED "</code> `" ESCAPED);
}

static void test_the_worst_comes_first_and_the_good_is_folded(UNUSED void **state)
{
    Target good = {.name = "mon.a", .results = {result(REASON_HEALTHY, "fine")}};
    Target bad = {.name = "osd.1",
                  .results = {result(REASON_SLOW_OPS, "slow"), [CHECK_DEVICE] = result(REASON_PRESENT, "there"),
                              [CHECK_SPACE] = result(REASON_READ_ONLY, "remount it")}};
    AUTO_FREE char *html = render(&(Snapshot){0}, (Target *[]){&good, &bad}, 2, NULL);
    ASSERT_IN_ORDER(html, "id='node' class='critical'", "osd.1", "Present", "</details>", "remount it", "SlowOps",
                    "mon.a", "fine", "</details>", "None since the agent started");
}

static void test_the_bar_is_scaled_to_the_largest_figure(UNUSED void **state)
{
    static const Metric used = {.name = "memory_working_set_bytes"}, limit = {.name = "memory_limit_bytes"},
                        wanted = {.name = "memory_target_bytes"};
    Measurement measurements[] = {{&used, NULL, GIB}, {&limit, NULL, 3 * GIB}, {&wanted, NULL, 4 * GIB}};
    Target target = {.name = "osd.1", .results[CHECK_MEMORY] = result(REASON_BELOW_TARGET, "")};
    target.results[CHECK_MEMORY].measurements = (Measurements){measurements, 3};
    AUTO_FREE char *html = render(&(Snapshot){0}, (Target *[]){&target}, 1, NULL);
    ASSERT_IN_ORDER(html, "<svg", "class='used'", "width='25.0%'", "class='goal'", "x='100.0%'", "class='limit'",
                    "x='75.0%'", "1.0 GiB in use", "target 4.0 GiB", "limit 3.0 GiB");

    target.results[CHECK_MEMORY].measurements.count = 1;
    AUTO_FREE char *unbounded = render(&(Snapshot){0}, (Target *[]){&target}, 1, NULL);
    assert_null(strstr(unbounded, "<svg"));
}

static void test_the_timeline_has_the_latest_first(UNUSED void **state)
{
    AUTO_JSON cJSON *events = cJSON_CreateArray();
    for (int i = 1; i <= 50; i++) {
        AUTO_FREE char *name = xasprintf("osd.%d", i);
        Event event = {.time = i * MINUTE, .target = name, .reason = "Down", .previous = "Healthy"};
        cJSON_AddItemToArray(events, event_to_json(&event));
    }
    cJSON_AddItemToArray(events, event_to_json(&(Event){.type = "condition", .target = "etcd.a"}));
    AUTO_FREE char *html = render(&(Snapshot){.observed_at = 54 * MINUTE}, NULL, 0, events);
    ASSERT_IN_ORDER(html, "osd.50", ">4m<", "Healthy → <em>Down", "osd.31");
    assert_false(strstr(html, "osd.30") || strstr(html, "etcd.a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_text_is_escaped),
        cmocka_unit_test(test_the_worst_comes_first_and_the_good_is_folded),
        cmocka_unit_test(test_the_bar_is_scaled_to_the_largest_figure),
        cmocka_unit_test(test_the_timeline_has_the_latest_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
