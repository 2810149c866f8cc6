/* The collector's judges: the daemon check, node conditions, and which sighting is which target. */
#include "agent/collect/affinity.h"
#include "agent/collect/judge.h"
#include "agent/collect/node_conditions.h"
#include "tests/unit/verdicts.h"

static const Settings settings = {
    .interval = SECOND, .timeout = 3 * SECOND, .hung_after = 30 * SECOND, .busy_limit = HOUR};
static const Outcome refused = {.contact = CONTACT_REFUSED};

#define assert_reason(facts, expected) assert_string_equal(reason_name(judge_daemon(facts, &settings).reason), expected)

/* A process that has been silent for so long, using this much CPU in each second. */
static DaemonFacts silent(unsigned seconds, Activity each_second, bool answered)
{
    DaemonFacts facts = {.pid = 7, .answered = answered, .address = "s", .silent_for = seconds * SECOND};
    for (unsigned i = 0; i <= seconds; i++) {
        Activity sample = each_second;
        sample.cpu *= i;
        sample.throttles *= i;
        effort_add(&facts.effort, &sample, i * SECOND, &settings);
    }
    return facts;
}

static void silence_is_judged_by_effort(UNUSED void **state)
{
    const Activity stopped = {.readable = true}, ticking = {.readable = true, .cpu = 10 * MILLISECOND},
                   working = {.readable = true, .cpu = 200 * MILLISECOND},
                   waiting = {.readable = true, .disk_wait = true}, throttled = {.readable = true, .throttles = 1},
                   starved = {.readable = true, .runnable = true}, unreadable = {0};
    const struct {
        Activity activity;
        unsigned seconds;
        bool answered;
        const char *reason;
    } rows[] = {
        {stopped, 2, true, "Pending"},
        {stopped, 3, true, "Unresponsive"},
        {stopped, 29, true, "Unresponsive"},
        {stopped, 30, true, "Hung"},
        {stopped, 30, false, "Hung"},
        {starved, 3000, true, "Unresponsive"},
        {ticking, 299, true, "Unresponsive"},
        {ticking, 300, true, "Hung"},
        {ticking, 4000, false, "Unresponsive"},
        {working, 3599, true, "Unresponsive"},
        {working, 3600, true, "Hung"},
        {waiting, 3599, true, "Unresponsive"},
        {throttled, 3599, true, "Unresponsive"},
        {unreadable, 3599, true, "Unresponsive"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        DaemonFacts facts = silent(rows[i].seconds, rows[i].activity, rows[i].answered);
        assert_reason(&facts, rows[i].reason);
    }
}

static void a_newborn_is_starting_until_it_stands_still(UNUSED void **state)
{
    DaemonFacts facts = {.pid = 7, .newborn = true, .address = "s"};
    assert_reason(&facts, "Starting");
    facts = silent(600, (Activity){.readable = true, .cpu = MILLISECOND}, false);
    facts.newborn = true;
    assert_reason(&facts, "Starting");
    facts = silent(4, (Activity){.readable = true}, false);
    facts.newborn = true;
    assert_reason(&facts, "Unresponsive");
}

static void a_slow_start_turns_critical(UNUSED void **state)
{
    DaemonFacts facts = {
        .pid = 7, .outcome = &refused, .previous = REASON_STARTING, .previous_stood_for = 2 * HOUR - 1};
    assert_int_equal(judge_daemon(&facts, &settings).level, LEVEL_WARNING);
    facts.previous_stood_for++;
    assert_int_equal(judge_daemon(&facts, &settings).level, LEVEL_CRITICAL);
    assert_reason(&facts, "Starting");
}

static void a_refusal_is_judged_by_the_process_list(UNUSED void **state)
{
    DaemonFacts facts = {.outcome = &refused, .refusals = 1, .address = "s", .doubt = "why"};
    assert_reason(&facts, "Pending");
    facts.absence = ABSENCE_UNREADABLE;
    assert_reason(&facts, "PermissionDenied");
    facts.absence = ABSENCE_PROVEN;
    assert_reason(&facts, "Down");
    facts.leftover = true;
    assert_reason(&facts, "Dormant");

    facts = (DaemonFacts){.outcome = &refused, .pid = 7, .answered = true, .address = "s"};
    assert_reason(&facts, "SocketMissing");

    facts = (DaemonFacts){.outcome = &refused, .refusals = 4, .url_only = true, .address = "u"};
    assert_reason(&facts, "Unresponsive");
    facts.refusals = 5;
    assert_reason(&facts, "Down");
    facts.refusals = 1;
    facts.once = true;
    assert_reason(&facts, "Down");
}

static Usec roll_time(unsigned *seed)
{
    static const Usec times[] = {0, SECOND, 3 * SECOND, 30 * SECOND, 5 * MINUTE, HOUR, DAY};
    return times[roll(seed, COUNT_OF(times))];
}

/* Not live means that a restart would help, and "could not check" is neither broken nor fine. */
static void the_principles_hold_for_any_facts(UNUSED void **state)
{
    unsigned seed = 19926, not_live = 0;
    for (int i = 0; i < 50000; i++) {
        Outcome outcome = {.contact = roll(&seed, 3)};
        outcome.verdict = outcome.contact == CONTACT_BLIND
                              ? verdict(REASON_PROBE_REJECTED, "m")
                              : verdict(REASON_STARTING + roll(&seed, REASON_STANDBY - REASON_STARTING + 1), "m");
        DaemonFacts facts = {.address = "s", .doubt = "d", .pid = (pid_t)roll(&seed, 2)};
        bool *flags[] = {&facts.newborn,  &facts.answered, &facts.leftover,
                         &facts.pod_left, &facts.url_only, &facts.once};
        for (size_t flag = 0; flag < COUNT_OF(flags); flag++)
            *flags[flag] = roll(&seed, 2);
        facts.outcome = roll(&seed, 4) ? &outcome : NULL;
        facts.refusals = roll(&seed, 8);
        facts.absence = roll(&seed, ABSENCE_STUCK + 1);
        facts.silent_for = roll_time(&seed);
        facts.effort.still_for = roll_time(&seed) % (facts.silent_for + 1);
        facts.effort.idle_for = roll_time(&seed) % (facts.silent_for + 1);

        Verdict result = judge_daemon(&facts, &settings);
        bool heard = facts.outcome && facts.silent_for < settings.timeout;
        assert_true(result.message[0]);
        if (heard && outcome.contact != CONTACT_REFUSED)
            assert_int_equal(result.reason, outcome.verdict.reason);
        if (reason_is_ready(result.reason))
            assert_true(heard && outcome.contact == CONTACT_ANSWERED);
        if (result.reason == REASON_DOWN)
            assert_true(heard && facts.pid == 0 && facts.absence != ABSENCE_DISPUTED &&
                        facts.absence != ABSENCE_STUCK && (facts.url_only || facts.absence == ABSENCE_PROVEN));
        if (result.reason == REASON_HUNG)
            assert_true(!facts.once && facts.silent_for >= settings.hung_after);
        not_live += !reason_is_live(result.reason);
    }
    assert_true(not_live > 1000);
}

static Usec time_critical(const Target *target, CheckId check)
{
    return target->results[check].verdict.level == LEVEL_CRITICAL ? target->results[check].since : 0;
}

static void set(Target *target, CheckId check, Reason reason, Usec critical_for)
{
    target->results[check] = (Result){.present = true, .verdict = verdict(reason, "m"), .since = critical_for};
}

/* The four statuses by their first letters: Available, Progressing, Degraded, Upgradeable. */
static void assert_conditions(Snapshot *snapshot, Usec wall, const char *expected)
{
    char letters[5] = "";
    judge_node(snapshot, time_critical, wall);
    for (size_t i = 0; i < 4; i++)
        letters[i] = truth_name(snapshot->conditions.items[i].status)[0];
    assert_string_equal(letters, expected);
}

static void node_conditions_follow_the_results(UNUSED void **state)
{
    Target osd = {.name = "osd.3"}, *targets[] = {&osd};
    Snapshot snapshot = {.targets = {targets, 1}};
    set(&osd, CHECK_DAEMON, REASON_HEALTHY, 0);
    assert_conditions(&snapshot, 1, "UUUU");
    snapshot.first_pass_over = true;
    assert_conditions(&snapshot, 2, "TFFT");
    set(&osd, CHECK_DAEMON, REASON_LEARNER, 0);
    set(&osd, CHECK_DRIFT, REASON_RESTART_PENDING, 0);
    assert_conditions(&snapshot, 3, "TTFT");
    set(&osd, CHECK_DRIFT, REASON_CURRENT, 0);

    set(&osd, CHECK_DAEMON, REASON_DOWN, 2 * MINUTE - 1);
    assert_conditions(&snapshot, 4, "FFFT");
    assert_string_equal(snapshot.conditions.items[0].message, "osd.3 is down");
    set(&osd, CHECK_DAEMON, REASON_HUNG, 2 * MINUTE);
    assert_conditions(&snapshot, 5, "FFTT");
    assert_int_equal(snapshot.conditions.items[0].since, 4);

    set(&osd, CHECK_DAEMON, REASON_HEALTHY, 0);
    set(&osd, CHECK_OWNERSHIP, REASON_WRONG_OWNER, 0);
    assert_conditions(&snapshot, 6, "TFFF");
    set(&osd, CHECK_OWNERSHIP, REASON_PENDING, 0);
    assert_conditions(&snapshot, 7, "TFFF");
    set(&osd, CHECK_OWNERSHIP, REASON_OWNER_UNKNOWN, 0);
    assert_conditions(&snapshot, 8, "TFFU");
    osd.results[CHECK_OWNERSHIP].ignored = true;
    assert_conditions(&snapshot, 9, "TFFT");
    TEXT_COPY(snapshot.discovery_problem, "cannot read");
    assert_conditions(&snapshot, 10, "UFFU");

    /* On a dead disk the first walk stays Pending for hours, while the other checks go Stale. */
    snapshot.discovery_problem[0] = '\0';
    assert_conditions(&snapshot, 11, "TFFT");
    set(&osd, CHECK_OWNERSHIP, REASON_PENDING, 0);
    osd.results[CHECK_OWNERSHIP].ignored = false;
    assert_conditions(&snapshot, 12, "TFFT");
    set(&osd, CHECK_SPACE, REASON_STALE, 0);
    assert_conditions(&snapshot, 13, "TFFU");
    set(&osd, CHECK_OWNERSHIP, REASON_WRONG_OWNER, 0);
    assert_conditions(&snapshot, 14, "TFFF");
    set(&osd, CHECK_OWNERSHIP, REASON_PENDING, 0);
    assert_conditions(&snapshot, 15, "TFFF");
    free(snapshot.conditions.items);
}

static void ceph_sightings_match_by_evidence(UNUSED void **state)
{
    Target target = {.name = "osd.1@0123abcd", .kind = KIND_OSD};
    Sighting sighting = {.name = "osd.1", .kind = KIND_OSD};
    assert_int_equal(affinity(&target, &sighting), AFFINITY_NAME);
    target.place.at[PLACE_FSID] = "a";
    sighting.place.at[PLACE_FSID] = "b";
    assert_int_equal(affinity(&target, &sighting), AFFINITY_NONE);
    target.place.at[PLACE_DATA_DIR] = sighting.place.at[PLACE_DATA_DIR] = "/d";
    assert_int_equal(affinity(&target, &sighting), AFFINITY_DATA);
    TEXT_COPY(sighting.name, "osd.10");
    assert_int_equal(affinity(&target, &sighting), AFFINITY_NONE);

    char name[NAME_SIZE];
    sighting.place.at[PLACE_FSID] = "5ca1ab1e-0000-4000-8000-000000000000";
    name_with_suffix(name, &sighting, &target.place);
    assert_string_equal(name, "osd.10@5ca1ab1e");
    name_with_suffix(name, &sighting, &sighting.place);
    assert_string_not_equal(name, "osd.10@5ca1ab1e");
    assert_true(name_has_base(name, "osd.10"));
}

static void etcds_match_by_port(UNUSED void **state)
{
    const struct {
        char *a, *b;
        Affinity expected;
    } rows[] = {
        {"https://10.0.0.1:2379", "https://127.0.0.1:2379", AFFINITY_PORT},
        {"http://localhost:2379/", "http://[::1]:2379", AFFINITY_PORT},
        {"http://127.0.0.1:2379", "http://127.0.0.1:2379", AFFINITY_ADDRESS},
        {"http://127.0.0.1:2379", "http://127.0.0.1:23790", AFFINITY_NONE},
        {"http://127.0.0.1:2379", "http://127.0.0.12:2379", AFFINITY_NONE},
        {"unix:///a", "unix:///b", AFFINITY_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_int_equal(etcd_affinity(&(Place){{[PLACE_URL] = rows[i].a}}, &(Place){{[PLACE_URL] = rows[i].b}}),
                         rows[i].expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(silence_is_judged_by_effort),
        cmocka_unit_test(a_newborn_is_starting_until_it_stands_still),
        cmocka_unit_test(a_slow_start_turns_critical),
        cmocka_unit_test(a_refusal_is_judged_by_the_process_list),
        cmocka_unit_test(the_principles_hold_for_any_facts),
        cmocka_unit_test(node_conditions_follow_the_results),
        cmocka_unit_test(ceph_sightings_match_by_evidence),
        cmocka_unit_test(etcds_match_by_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
