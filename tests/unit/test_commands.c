/* The pure parts of the commands, and the files that they leave for the agent. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/cli/child.h"
#include "agent/cli/nagios.h"
#include "agent/cli/report.h"
#include "agent/cli/stop.h"
#include "agent/model/control.h"
#include "agent/model/endpoints.h"
#include "tests/unit/scratch.h"

#define AUTO_SNAPSHOT CLEANUP(snapshot_freep)

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

static Snapshot *new_node(void)
{
    Snapshot *snapshot = NEW(Snapshot);
    *snapshot = (Snapshot){.node = "n1", .first_pass_over = true, .observed_at = 100 * SECOND};
    return snapshot;
}

static Target *add_target(Snapshot *snapshot, const char *name, Reason reason, const char *cluster)
{
    Target *target = *LIST_ADD(&snapshot->targets) = NEW(Target);
    TEXT_COPY(target->name, name);
    TEXT_COPY(target->report.cluster_id, cluster);
    assert_int_equal(kind_of_name(name, &target->kind), 0);
    target->results[CHECK_DAEMON] = (Result){.present = true,
                                             .ignored = reason == REASON_DORMANT || reason == REASON_LEARNER,
                                             .verdict = verdict(reason, "so it is"),
                                             .since = clock_wall() - 4 * MINUTE};
    snapshot_sort(snapshot);
    return target;
}

/* One letter for each of the members a, b, c…: Self, Healthy, Unhealthy, Learner, or ? for one that was not asked. */
static void set_members(Target *target, const char *letters)
{
    Membership *membership = &target->report.membership;
    membership->listed_at = 70 * SECOND;
    for (int i = 0; letters[i]; i++) {
        Member *member = LIST_ADD(membership);
        member->name[0] = (char)('a' + i);
        member->self = letters[i] == 'S';
        member->voter = letters[i] != 'L';
        member->healthy = letters[i] == '?' ? TRUTH_UNKNOWN : letters[i] == 'U' ? TRUTH_FALSE : TRUTH_TRUE;
        *LIST_ADD(&member->urls) =
            xasprintf(target->kind == KIND_ETCD ? "https://10.0.0.%d:2379" : "v2:10.0.0.%d:3300", 9 + i);
    }
}

static void assert_endpoints(const Snapshot *snapshot, EndpointsQuery query, const char *expected)
{
    EndpointsReply reply = {0};
    Error error = {0};
    assert_int_equal(endpoints_render(snapshot, &query, &reply, &error), 0);
    assert_string_equal(buffer_text(&reply.body), expected);
    buffer_clear(&reply.body);
}

static void assert_refused(const Snapshot *snapshot, EndpointsQuery query, int code, const char *part)
{
    Error error = {0};
    assert_int_equal(endpoints_render(snapshot, &query, &(EndpointsReply){0}, &error), code);
    assert_contains(error.text, part);
}

static void test_endpoints_before_there_is_a_list(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    place_set(&add_target(node, "etcd.a", REASON_STARTING, "")->place, PLACE_URL, "https://127.0.0.1:2379");
    assert_endpoints(node, (EndpointsQuery){.family = "etcd", .local = true},
                     "{\"urls\":[],\"stale\":true,\"members\":[],\"problems\":[]}\n");
    assert_endpoints(node, (EndpointsQuery){.family = "ceph", .format = "ceph.conf"}, "");
    assert_refused(node, (EndpointsQuery){.family = "zk"}, -ENOENT, "etcd or ceph");
    assert_refused(node, (EndpointsQuery){.family = "etcd", .format = "rook"}, -EINVAL, "storage-config");
    assert_refused(node, (EndpointsQuery){.family = "ceph", .target = "etcd.a"}, -ENOENT, "no Ceph target");
}

static void test_etcd_endpoints_are_started_voters_in_byte_order(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    Target *etcd = add_target(node, "etcd.a", REASON_HEALTHY, "c1");
    set_members(etcd, "SULH");
    etcd->report.membership.items[3].name[0] = '\0';
    place_set(&etcd->place, PLACE_URL, "https://127.0.0.1:2382");
    place_set(&etcd->place, PLACE_GRPC_URL, "https://127.0.0.1:2379/");
    assert_endpoints(node, (EndpointsQuery){.family = "etcd", .format = "storage-config"},
                     "{\"storageConfig\":{\"urls\":[\"https://10.0.0.10:2379\",\"https://10.0.0.9:2379\"]}}\n");
    EndpointsQuery local = {.family = "etcd", .format = "list", .local = true};
    assert_endpoints(node, local, "https://10.0.0.10:2379,https://10.0.0.9:2379,https://127.0.0.1:2379\n");
    etcd->report.membership.items[0].voter = false;
    assert_endpoints(node, local, "https://10.0.0.10:2379\n");
}

static void test_mon_endpoints_in_each_form(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    Target *mon = add_target(node, "mon.a", REASON_HEALTHY, "f1");
    set_members(mon, "SU");
    strings_add(&mon->report.membership.items[1].urls, "v1:[fd00::1]:6789");
    assert_endpoints(node, (EndpointsQuery){.family = "ceph", .format = "Rook"}, "a=10.0.0.9:3300,b=[fd00::1]:6789\n");
    assert_endpoints(node, (EndpointsQuery){.family = "ceph", .format = "ceph.conf"},
                     "[global]\nfsid = f1\nmon_host = [v2:10.0.0.9:3300] [v2:10.0.0.10:3300,v1:[fd00::1]:6789]\n");
    EndpointsReply reply = {0};
    assert_int_equal(endpoints_render(node, &(EndpointsQuery){.family = "ceph"}, &reply, &(Error){0}), 0);
    assert_contains(reply.body.data, "\"ageSeconds\":30,");
    assert_contains(reply.body.data, "\"outOfQuorum\":[\"b\"]");
    buffer_clear(&reply.body);
}

static void test_two_clusters_are_never_mixed(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    Target *old = add_target(node, "mon.a", REASON_DOWN, "f1");
    set_members(old, "SHH");
    old->report.membership.stale = true;
    set_members(add_target(node, "mon.b", REASON_HEALTHY, "f1"), "HS");
    EndpointsQuery query = {.family = "ceph", .format = "list"};
    assert_endpoints(node, query, "v2:10.0.0.10:3300,v2:10.0.0.9:3300\n");

    set_members(add_target(node, "mon.a@f2", REASON_HEALTHY, "f2"), "S");
    add_target(node, "osd.1", REASON_HEALTHY, "f2");
    assert_refused(node, query, -EINVAL, "name a target");
    query.target = "osd.1";
    assert_endpoints(node, query, "v2:10.0.0.9:3300\n");
}

static Safety judge_quorum(const Snapshot *snapshot, Kind kind)
{
    CLEANUP(answers_clear) Answers answers = {0};
    stop_judge_quorum(snapshot, kind, &answers);
    assert_int_equal(answers.count, 1);
    return answers_worst(&answers);
}

static void test_the_others_must_be_a_majority(UNUSED void **state)
{
    static const struct {
        const char *members;
        Safety safety;
    } rows[] = {{"S", SAFETY_NO},          {"SH", SAFETY_NO},    {"SHH", SAFETY_YES},   {"SHU", SAFETY_NO},
                {"SH?", SAFETY_UNKNOWN},   {"SU?", SAFETY_NO},   {"SHL", SAFETY_NO},    {"SHHLL", SAFETY_YES},
                {"SHHU", SAFETY_NO},       {"SHHH", SAFETY_YES}, {"SHHHU", SAFETY_YES}, {"SHHH?", SAFETY_YES},
                {"SHHU?", SAFETY_UNKNOWN}, {"SHHUU", SAFETY_NO}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        AUTO_SNAPSHOT Snapshot *node = new_node();
        set_members(add_target(node, "etcd.a", REASON_HEALTHY, "c1"), rows[i].members);
        if (judge_quorum(node, KIND_ETCD) != rows[i].safety)
            fail_msg("%s is not %s", rows[i].members, safety_name(rows[i].safety));
    }
}

static void test_every_local_member_stops(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    set_members(add_target(node, "mon.a", REASON_HEALTHY, "f1"), "SHH");
    add_target(node, "mon.old", REASON_DORMANT, "f1");
    assert_int_equal(judge_quorum(node, KIND_MON), SAFETY_YES);
    Target *silent = add_target(node, "mon.b", REASON_UNRESPONSIVE, "f1");
    assert_int_equal(judge_quorum(node, KIND_MON), SAFETY_NO);
    set_members(silent, "HSH");
    assert_int_equal(judge_quorum(node, KIND_MON), SAFETY_NO);
}

static void test_a_skipped_mon_still_has_a_vote(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    Target *mon = add_target(node, "mon.a", REASON_HEALTHY, "f1");
    set_members(mon, "SHH");
    strings_add(&mon->report.membership.problems, "mon d has no address");
    assert_int_equal(judge_quorum(node, KIND_MON), SAFETY_UNKNOWN);
}

static void test_a_saved_list_is_never_counted(UNUSED void **state)
{
    static const struct {
        Reason reason;
        Safety safety;
    } rows[] = {{REASON_DOWN, SAFETY_YES},
                {REASON_LEARNER, SAFETY_YES},
                {REASON_NO_QUORUM, SAFETY_NO},
                {REASON_STALLED, SAFETY_NO},
                {REASON_STARTING, SAFETY_NO},
                {REASON_HEALTHY, SAFETY_UNKNOWN},
                {REASON_PROBE_REJECTED, SAFETY_UNKNOWN}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        AUTO_SNAPSHOT Snapshot *node = new_node();
        Target *etcd = add_target(node, "etcd.a", rows[i].reason, "c1");
        set_members(etcd, "SHH");
        etcd->report.membership.stale = true;
        assert_int_equal(judge_quorum(node, KIND_ETCD), rows[i].safety);
    }
}

/* `cluster` is as for set_members(), but any number may be Self, and an l is a local learner. Each local member gets
 * a verdict and a list drawn from `seed`, and calls the other local ones healthy. */
static Safety judge_drawn_node(const char *cluster, unsigned seed, bool *ret_loses_a_vote)
{
    static const Reason reasons[] = {REASON_HEALTHY,      REASON_HEALTHY,  REASON_DOWN,     REASON_ALARM,
                                     REASON_UNRESPONSIVE, REASON_STARTING, REASON_NO_QUORUM};
    AUTO_SNAPSHOT Snapshot *node = new_node();
    *ret_loses_a_vote = false;
    for (size_t self = 0; cluster[self]; self++) {
        if (!strchr("Sl", cluster[self]))
            continue;
        Reason reason = cluster[self] == 'l' ? REASON_LEARNER : reasons[(size_t)rand_r(&seed) % COUNT_OF(reasons)];
        AUTO_FREE char *name = xasprintf("etcd.%c", (char)('a' + self));
        Target *target = add_target(node, name, reason, "c1");
        set_members(target, cluster);
        Membership *list = &target->report.membership;
        list->stale = reason == REASON_DOWN || rand_r(&seed) % 3 == 0;
        for (size_t i = 0; i < list->count; i++) {
            list->items[i].self = i == self;
            list->items[i].voter &= cluster[i] != 'l';
        }
        *ret_loses_a_vote |= reason != REASON_DOWN && reason != REASON_LEARNER;
    }
    CLEANUP(answers_clear) Answers answers = {0};
    stop_judge_quorum(node, KIND_ETCD, &answers);
    return answers_worst(&answers);
}

static void test_yes_takes_a_majority_that_is_known_to_be_healthy(UNUSED void **state)
{
    size_t granted = 0;
    for (unsigned seed = 1; seed <= 5000; seed++) {
        unsigned draw = seed;
        char cluster[8] = "";
        size_t voters = 0, healthy = 0;
        for (int i = 0, size = 1 + rand_r(&draw) % 7; i < size; i++) {
            cluster[i] = "SSHHHHU?Ll"[rand_r(&draw) % 10];
            voters += !strchr("Ll", cluster[i]);
            healthy += cluster[i] == 'H';
        }
        bool loses_a_vote = false;
        Safety safety = judge_drawn_node(cluster, draw, &loses_a_vote);
        if (safety == SAFETY_YES && loses_a_vote && 2 * healthy <= voters)
            fail_msg("seed %u: yes for %s", seed, cluster);
        granted += safety == SAFETY_YES && loses_a_vote;

        char *other = strchr(cluster, 'H');
        for (const char *worse = "?U"; other && *worse; worse++) {
            Safety before = safety;
            *other = *worse;
            safety = judge_drawn_node(cluster, draw, &loses_a_vote);
            if (safety < before)
                fail_msg("seed %u: %s is safer than with that member in better health", seed, cluster);
        }
    }
    assert_true(granted > 100);
}

static void test_a_node_that_was_not_searched_is_unknown(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    CLEANUP(answers_clear) Answers answers = {0};
    stop_judge_node(node, &answers);
    assert_int_equal(answers_worst(&answers), SAFETY_YES);
    assert_true(report_assess(node, NULL).good);
    TEXT_COPY(node->discovery_problem, "cannot read /run/ceph");
    stop_judge_node(node, &answers);
    assert_int_equal(answers_worst(&answers), SAFETY_UNKNOWN);
    assert_false(report_assess(node, NULL).good);
}

/* The command probes again after asking about OSDs, which frees the snapshot that the first answers came from. */
static void test_answers_outlive_their_snapshot(UNUSED void **state)
{
    Snapshot *node = new_node();
    CLEANUP(answers_clear) Answers answers = {0};
    add_target(node, "etcd.a", REASON_DORMANT, "")->disputed_by = 4321;
    stop_judge_node(node, &answers);
    snapshot_free(node);
    assert_int_equal(answers.items[0].safety, SAFETY_UNKNOWN);
    assert_string_equal(answers.items[0].subject, "node");
    assert_contains(answers.items[0].message, "process 4321 may be etcd.a");
}

/* With osd.0 stopping and osd.3 down: how many PGs would be lost, or an error. */
static int count_endangered(const char *pg)
{
    AUTO_JSON cJSON *map =
        cJSON_Parse("{\"pools\":[{\"pool\":1,\"min_size\":2},{\"pool\":12,\"min_size\":1}],\"osds\":["
                    "{\"osd\":0,\"up\":1},{\"osd\":1,\"up\":1},{\"osd\":2,\"up\":1},{\"osd\":3,\"up\":0}]}");
    AUTO_FREE char *text = xasprintf("{\"pg_ready\":true,\"pg_stats\":[{%s}]}", pg);
    AUTO_JSON cJSON *listing = cJSON_Parse(text);
    assert_non_null(listing);
    AUTO_STRINGS Strings stopping = {0};
    strings_add(&stopping, "0");
    CLEANUP(pg_census_clear) PgCensus census = {.stopping = &stopping, .osd_map = map};
    int r = pg_census_add(&census, listing);
    return r < 0 ? r : (int)census.endangered.count;
}

static void test_a_pg_needs_min_size_whole_copies(UNUSED void **state)
{
#define PG(id, pg_state, rest) "\"pgid\":\"" id "\",\"state\":\"" pg_state "\",\"acting\":" rest
    assert_int_equal(count_endangered(PG("1.a", "active+clean", "[1,0,2]")), 0);
    assert_int_equal(count_endangered(PG("1.a", "active+clean", "[1,0,3]")), 1);
    assert_int_equal(count_endangered(PG("12.1f", "active+clean", "[1,0,3]")), 0);
    assert_int_equal(count_endangered(PG("1.a", "active+undersized", "[1,2147483647,0]")), 1);
    assert_int_equal(count_endangered(PG("1.a", "active+degraded", "[1,0,2],\"avail_no_missing\":[\"0\",\"1\"]")), 1);
    assert_int_equal(count_endangered(PG("1.a", "active+degraded", "[1,0,2],\"avail_no_missing\":[\"1(0)\",\"2(2)\"]")),
                     0);
    assert_int_equal(count_endangered(PG("7.0", "active+clean", "[1,0,2]")), -EBADMSG);
    assert_int_equal(count_endangered(PG("1.a", "active+clean", "null")), -EBADMSG);
}

static void test_the_report_puts_the_worst_first(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    add_target(node, "mon.a", REASON_HEALTHY, "");
    add_target(node, "osd.2", REASON_SLOW_OPS, "");
    assert_true(report_assess(node, NULL).good);
    Target *osd = add_target(node, "osd.12", REASON_STARTING, "");
    assert_false(report_assess(node, NULL).good);
    osd->results[CHECK_MEMORY] =
        (Result){.present = true, .verdict = verdict(REASON_OOM_KILLED, "a|b\033[2J"), .since = clock_wall() - 2 * DAY};

    AUTO_BUFFER Buffer text = {0}, nagios = {0};
    report_write(node, NULL, (ReportStyle){.times = true}, &text);
    assert_string_equal(text.data, "n1: 1 of 3 targets not ready\n\n"
                                   "TARGET  CHECK   LEVEL     SINCE  WHY\n"
                                   "osd.12  memory  critical  2d     OomKilled: a|b?[2J\n"
                                   "        daemon  warning   4m     Starting: so it is\n"
                                   "osd.2   daemon  warning   4m     SlowOps: so it is\n"
                                   "1 more target is healthy\n");
    assert_int_equal(nagios_exit_status(nagios_report(node, NULL, &nagios)), 2);
    assert_contains(nagios.data, "STORVIGIL CRITICAL - 1 of 3 targets not ready; osd.12 memory OomKilled: a/b?[2J | "
                                 "targets=3;;;0 not_ready=1;;;0 warning=2;;;0 critical=1;;;0 unknown=0;;;0\n");
    assert_ptr_equal(strchr(nagios.data, '|'), strrchr(nagios.data, '|'));
}

static void test_an_ignored_target_counts_when_it_is_named(UNUSED void **state)
{
    AUTO_SNAPSHOT Snapshot *node = new_node();
    Target *osd = add_target(node, "osd.1", REASON_DOWN, "");
    osd->results[CHECK_DAEMON].ignored = true;
    assert_true(report_assess(node, NULL).good);
    assert_false(report_assess(node, osd).good);
}

static void reread(const char *state_dir, Control *control)
{
    control_clear(control);
    assert_int_equal(control_read(state_dir, control), 0);
}

static void test_a_targets_maintenance_goes_before_the_nodes(void **state)
{
    CLEANUP(control_clear) Control control = {0};
    reread(*state, &control);
    assert_false(control_maintenance(&control, NULL, 5).on);

    Usec end = clock_wall() + 1;
    assert_int_equal(control_set_maintenance(*state, "osd.1", &(Maintenance){true, "disk", 1, end}), 0);
    assert_int_equal(control_set_maintenance(*state, "", &(Maintenance){true, "kernel", 2, 0}), 0);
    reread(*state, &control);
    assert_string_equal(control_maintenance(&control, "osd.1", end - 1).reason, "disk");
    assert_string_equal(control_maintenance(&control, "osd.1", end).reason, "kernel");
    assert_string_equal(control_maintenance(&control, "osd.2", 5).reason, "kernel");

    assert_int_equal(control_set_maintenance(*state, "", &(Maintenance){0}), 0);
    reread(*state, &control);
    assert_true(control_maintenance(&control, "osd.1", 5).on);
    assert_false(control_maintenance(&control, NULL, 5).on);
}

static void test_any_name_stays_inside_the_control_directory(void **state)
{
    char name[NAME_SIZE] = "osd./../../";
    memset(name + strlen(name), '%', sizeof(name) - 1 - strlen(name));
    assert_int_equal(control_set_maintenance(*state, name, &(Maintenance){.on = true}), 0);
    assert_int_equal(control_forget(*state, name), 0);
    CLEANUP(control_clear) Control control = {0};
    reread(*state, &control);
    assert_true(strings_contain(&control.forgotten, name));
    assert_int_equal(control.holds.count, 0);
    assert_int_equal(control_acknowledge_forget(*state, name), 0);
    reread(*state, &control);
    assert_int_equal(control.forgotten.count, 0);
}

static void test_a_bad_request_costs_no_other(void **state)
{
    static const char *const contents[] = {"", "{\"version\":1,", "{\"version\":2}",
                                           "{\"version\":1,\"request\":\"forget\",\"target\":\"osd.1\"}"};
    assert_int_equal(control_set_maintenance(*state, "osd.1", &(Maintenance){.on = true}), 0);
    AUTO_FREE char *directory = xasprintf("%s/" CONTROL_DIRECTORY, (char *)*state);
    CLEANUP(control_clear) Control control = {0};
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        assert_int_equal(file_replace(directory, "forget-0", contents[i], strlen(contents[i])), 0);
        reread(*state, &control);
        assert_contains(control.problem.text, "forget-0");
        assert_int_equal(control.holds.count, 1);
        assert_int_equal(control.forgotten.count, 0);
    }
}

static int run_script(Child *child, const char *script, Usec timeout)
{
    char *words[] = {"sh", "-c", (char *)script};
    child_clear(child);
    assert_int_equal(child_start(child, &(Strings){words, COUNT_OF(words)}), 0);
    return child_finish(child, timeout);
}

static void test_a_child_is_bounded(UNUSED void **state)
{
    CLEANUP(child_clear) Child child = {0};
    assert_int_equal(run_script(&child, "cat; echo out; echo err >&2; exit 16", MINUTE), 0);
    assert_int_equal(child.status, 16);
    assert_string_equal(child.output.data, "out\n");
    assert_string_equal(child.errors.data, "err\n");
    assert_int_equal(run_script(&child, "sleep 600", 50 * MILLISECOND), -ETIMEDOUT);
    assert_int_equal(run_script(&child, "exec >&- 2>&-; sleep 600", 50 * MILLISECOND), -ETIMEDOUT);
    assert_int_equal(run_script(&child, "sleep 600 & echo $!", MINUTE), 0);
    assert_int_equal(kill((pid_t)strtol(child.output.data, NULL, 10), SIGKILL), 0);
    assert_int_equal(run_script(&child, "yes", MINUTE), -EFBIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_endpoints_before_there_is_a_list),
        cmocka_unit_test(test_etcd_endpoints_are_started_voters_in_byte_order),
        cmocka_unit_test(test_mon_endpoints_in_each_form),
        cmocka_unit_test(test_two_clusters_are_never_mixed),
        cmocka_unit_test(test_the_others_must_be_a_majority),
        cmocka_unit_test(test_every_local_member_stops),
        cmocka_unit_test(test_a_skipped_mon_still_has_a_vote),
        cmocka_unit_test(test_a_saved_list_is_never_counted),
        cmocka_unit_test(test_yes_takes_a_majority_that_is_known_to_be_healthy),
        cmocka_unit_test(test_a_node_that_was_not_searched_is_unknown),
        cmocka_unit_test(test_answers_outlive_their_snapshot),
        cmocka_unit_test(test_a_pg_needs_min_size_whole_copies),
        cmocka_unit_test(test_the_report_puts_the_worst_first),
        cmocka_unit_test(test_an_ignored_target_counts_when_it_is_named),
        in_scratch(test_a_targets_maintenance_goes_before_the_nodes),
        in_scratch(test_any_name_stays_inside_the_control_directory),
        in_scratch(test_a_bad_request_costs_no_other),
        cmocka_unit_test(test_a_child_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
