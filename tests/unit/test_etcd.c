/* The pure parts of the etcd probe: URLs, replies, verdicts, conditions and settings. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "probes/etcd/judge.h"
#include "probes/etcd/locate.h"
#include "probes/etcd/url.h"

#define SIZED(text) text, sizeof(text) - 1
#define assert_contains(text, words) assert_non_null(strstr(text, words))

static void urls_have_one_form(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"https://[FD00:0::1]:2379", "https://[fd00::1]:2379"},
        {"https://[::ffff:a00:1]:2379", "https://10.0.0.1:2379"},
        {"HTTP://Etcd-0.Example:02379/", "http://etcd-0.example:2379"},
        {"https://[::1]", "https://[::1]:443"},
        {"http://:2379", "http://0.0.0.0:2379"},
        {"unixs:///run/etcd.sock", "unixs:///run/etcd.sock"},
    };
    static const char *const bad[] = {
        NULL,
        "",
        "10.0.0.1:2379",
        "ftp://a:1",
        "http://",
        "http://a:0",
        "http://a:65536",
        "http://a:",
        "http://u:p@a:1",
        "http://a:1/path",
        "http://a b:1",
        "http://fd00::1:2379",
        "http://[a]:1",
        "http://[]:1",
        "http://1.2.3:1",
        "http://010.0.0.1:1",
        "http://a,b:1",
        "unix://",
        "unix://a\nb",
    };
    EtcdUrl url;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(etcd_url_parse(cases[i][0], &url), 0);
        assert_string_equal(url.text, cases[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(etcd_url_parse(bad[i], &url), -EINVAL);
}

static void the_nearest_listener_is_dialled(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"https://10.0.0.1:2379, https://127.0.0.1:2379", "https://127.0.0.1:2379"},
        {"https://127.0.0.1:2379,http://10.0.0.1:4001", "http://10.0.0.1:4001"},
        {"unixs://10.0.0.1:0,https://0.0.0.0:2379", "https://127.0.0.1:2379"},
        {"junk,http://[::]:2379", "http://[::1]:2379"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *chosen = etcd_url_choose(cases[i][0]);
        assert_string_equal(chosen, cases[i][1]);
    }
    assert_null(etcd_url_choose("junk"));
    assert_null(etcd_url_choose(NULL));
}

static const char status_reply[] =
    "{\"header\":{\"cluster_id\":\"17457877635789366984\",\"member_id\":\"18446744073709551615\"},"
    "\"version\":\"3.4.23\",\"dbSize\":\"20480\",\"raftAppliedIndex\":\"12\",\"errors\":[\"etcdserver: no leader\","
    "\"memberID:18446744073709551614 alarm:NOSPACE \",\"alarm:CORRUPT \"]}";
static const char grpc_reply[] = "\0\0\0\0\x1d\x0a\x0d\x08\x07\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x12\x05"
                                 "3.6.1\x20\x09\x38\xac\x02\x50\x01";
static const char metrics_reply[] = "# HELP etcd_server_has_leader 0 is none\netcd_server_has_leader 1\n"
                                    "etcd_server_id{server_id=\"ffffffffffffffff\"} 1\netcd_server_is_leader 1\n"
                                    "etcd_server_quota_backend_bytes 2.147483648e+09\netcd_disk_defrag_inflight NaN\n"
                                    "etcd_server_version{server_version=\"3.5.16\"} 1\n";
static const char members_reply[] =
    "{\"header\":{\"member_id\":\"10\"},\"members\":[{\"ID\":\"10\",\"name\":\"a\",\"clientURLs\":"
    "[\"https://10.0.0.2:2379\",\"https://10.0.0.10:2379\",\"https://[::ffff:a00:2]:2379\",\"http://"
    "[2001:db8::1]:1\"]},"
    "{\"ID\":\"11\",\"isLearner\":true}]}";

static void statuses_are_read_from_each_source(UNUSED void **state)
{
    Status status;
    assert_int_equal(etcd_parse_status(SIZED(status_reply), &status), 0);
    assert_true(status.member == UINT64_MAX && !status.has_leader && status.db_size == 20480);
    assert_int_equal(status.alarm_count, 2);
    assert_true(status.alarms[0].member == UINT64_MAX - 1 && status.alarms[1].member == 0);
    assert_string_equal(status.alarms[1].name, "CORRUPT");
    assert_int_equal(etcd_parse_status(SIZED("{}"), &status), -EBADMSG);

    assert_int_equal(etcd_parse_grpc_status(SIZED(grpc_reply), &status), 0);
    assert_true(status.member == UINT64_MAX && status.leader == 9 && status.applied == 300 && status.learner);
    assert_string_equal(status.version, "3.6.1");
    assert_int_equal(etcd_parse_grpc_status(grpc_reply, sizeof(grpc_reply) - 2, &status), -EBADMSG);

    assert_int_equal(etcd_parse_metrics(metrics_reply, &status), 0);
    assert_true(status.has_leader && status.leader == UINT64_MAX && status.db_quota == 2 * GIB &&
                !status.defragmenting);
    assert_string_equal(status.version, "3.5.16");
    assert_int_equal(etcd_parse_metrics("up 1\n", &status), -EBADMSG);
}

static void members_are_canonical_and_sorted(UNUSED void **state)
{
    CLEANUP(membership_clear) Membership list = {0};
    assert_int_equal(etcd_parse_members(SIZED(members_reply), &list), 0);
    assert_true(list.count == 2 && list.items[0].self && list.items[0].voter && !list.items[1].voter);
    assert_int_equal(list.items[0].urls.count, 2);
    assert_string_equal(list.items[0].urls.items[0], "https://10.0.0.10:2379");
    assert_string_equal(list.items[1].id, "b");
    assert_int_equal(list.problems.count, 1);
    assert_contains(list.problems.items[0], "reserved");
    assert_null(etcd_parse_token(SIZED("{\"token\":\"a\\r\\nHost: b\"}")));
}

static void errors_are_told_apart(UNUSED void **state)
{
    static const struct {
        const char *body;
        int status;
        Answer answer;
    } cases[] = {
        {"404 page not found", 404, ANSWER_NO_GATEWAY},
        {"CommonName of client sending a request against gateway will be ignored", 400, ANSWER_NO_GATEWAY},
        {"{\"message\":\"etcdserver: no leader\",\"code\":14}", 503, ANSWER_NO_LEADER},
        {"{\"message\":\"etcdserver: request timed out\",\"code\":14}", 503, ANSWER_TIMED_OUT},
        {"{\"message\":\"connection closed\",\"code\":14}", 503, ANSWER_UNAVAILABLE},
        {"{\"message\":\"etcdserver: permission denied\",\"code\":7}", 403, ANSWER_DENIED},
        {"{\"errors\":[\"etcdserver: no leader\"]}", 200, ANSWER_OK},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(etcd_answer(&(HttpReply){.status = cases[i].status, .body = cases[i].body}), cases[i].answer);
}

static void the_first_trouble_wins(UNUSED void **state)
{
    EtcdFacts facts = {.status = {.has_leader = true}, .read = READ_DONE};
    assert_int_equal(etcd_judge(&facts).reason, REASON_HEALTHY);
    facts.status.learner = true;
    assert_int_equal(etcd_judge(&facts).reason, REASON_LEARNER);
    facts.status.alarms[facts.status.alarm_count++] = (Alarm){"NOSPACE", 255};
    assert_contains(etcd_judge(&facts).message, "NOSPACE on member ff: compact");
    facts.read = READ_TIMED_OUT;
    assert_int_equal(etcd_judge(&facts).reason, REASON_STALLED);
    facts.quorum_gone = true;
    assert_int_equal(etcd_judge(&facts).reason, REASON_NO_QUORUM);
    facts = (EtcdFacts){.just_started = true};
    assert_int_equal(etcd_judge(&facts).reason, REASON_STARTING);
    facts.status.defragmenting = true;
    assert_int_equal(etcd_judge(&facts).reason, REASON_DEFRAGMENTING);

    Verdict why;
    assert_false(etcd_judge_silence(&(Status){.has_leader = true}, false, &why));
    assert_true(etcd_judge_silence(&(Status){0}, false, &why));
    assert_int_equal(why.reason, REASON_NO_QUORUM);
}

static void an_election_is_waited_out_within_the_timeout(UNUSED void **state)
{
    const Settings settings = {.interval = SECOND, .timeout = 3 * SECOND};
    const Verdict healthy = {.reason = REASON_HEALTHY}, leaderless = {.reason = REASON_NO_QUORUM},
                  stalled = {.reason = REASON_STALLED};
    assert_true(etcd_should_hold(&healthy, &leaderless, SECOND, &settings));
    assert_false(etcd_should_hold(&healthy, &leaderless, 2 * SECOND - MILLISECOND, &settings));
    assert_false(etcd_should_hold(&healthy, &stalled, 0, &settings));
    assert_false(etcd_should_hold(&stalled, &leaderless, 0, &settings));
}

static Member *add_member(Target *target, const char *version)
{
    Member *member = LIST_ADD(&target->report.membership);
    *member = (Member){.name = "m", .voter = true, .healthy = TRUTH_TRUE};
    TEXT_COPY(member->version, version);
    return member;
}

static const char *reason_of(Target *target, const Entry *entry, const char *type, Truth status)
{
    etcd_set_conditions(target, entry, true, true, SECOND);
    const Condition *condition = condition_find(&target->report.conditions, type);
    assert_int_equal(condition->status, status);
    return condition->reason;
}

static void a_rollout_is_capped_as_upstream_caps_it(UNUSED void **state)
{
    static const char spec[] = "EtcdMachinesSpecUpToDate", resize[] = "EtcdClusterResizeCompleted";
    char version[] = "v3.5.16";
    const Entry entry = {.desired_members = 3, .desired_version = version};
    CLEANUP(target_clear) Target target = {0};
    target.results[CHECK_DAEMON].verdict.reason = REASON_HEALTHY;
    reason_of(&target, &entry, "Ready", TRUTH_UNKNOWN);
    for (int i = 0; i < 3; i++)
        add_member(&target, "3.5.16");
    reason_of(&target, &entry, "Ready", TRUTH_TRUE);

    target.report.membership.items[0].healthy = TRUTH_FALSE;
    reason_of(&target, &entry, resize, TRUTH_TRUE);
    assert_string_equal(reason_of(&target, &entry, "Ready", TRUTH_FALSE),
                        "WaitingForEtcdadmEndpointsToPassHealthcheck");

    Member *unread = add_member(&target, "");
    reason_of(&target, &entry, spec, TRUTH_UNKNOWN);
    assert_string_equal(reason_of(&target, &entry, resize, TRUTH_FALSE), "ScalingDown");
    TEXT_COPY(unread->version, "3.4.23");
    add_member(&target, "3.4.23");
    add_member(&target, "3.4.23");
    assert_string_equal(reason_of(&target, &entry, spec, TRUTH_FALSE), "EtcdRollingUpdateInProgress");
    add_member(&target, "3.5.16")->voter = false;
    assert_string_equal(reason_of(&target, &entry, spec, TRUTH_FALSE), "MaxNumberOfEtcdMachinesReached");
    assert_string_equal(reason_of(&target, &entry, resize, TRUTH_FALSE), "ScalingUp");
}

static Strings words(const char *text)
{
    Strings list = {0};
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;)
        strings_add(&list, strsep(&rest, " "));
    return list;
}

static char *below_pod(UNUSED const void *context, const char *path)
{
    return xasprintf("/pod%s%s", *path == '/' ? "" : "/", path);
}

static const char config_file[] = "name: k\nlisten-client-urls: https://0.0.0.0:2379\nwal-dir: null\n"
                                  "listen-client-http-urls: https://127.0.0.1:2382\nquota-backend-bytes: 0\n"
                                  "log-outputs: [stderr, {name: no}]\npeer-transport-security:\n  cert-file: /p.crt\n";

static void settings_have_etcds_precedence(UNUSED void **state)
{
    AUTO_STRINGS Strings arguments = words("etcd --debug --name=a -name b --data-dir-x=/no --auto-tls --wal-dir /w"),
                         environment = words("ETCD_NAME=c ETCD_DATA_DIR=/d ETCD_DATA_DIR_X=/no"),
                         proxy = words("etcd grpc-proxy start"), version = words("etcd --version");
    assert_true(etcd_arguments_serve(&arguments));
    assert_false(etcd_arguments_serve(&proxy) || etcd_arguments_serve(&version));
    CLEANUP(etcd_options_clear) EtcdOptions options = {0};
    etcd_options_read_command(&options, &arguments, &environment);
    assert_string_equal(options.at[ETCD_NAME], "b");
    assert_string_equal(options.at[ETCD_DATA_DIR], "/d");
    assert_string_equal(options.at[ETCD_WAL_DIR], "/w");

    CLEANUP(place_clear) Place unsure = {0}, place = {0};
    etcd_locate(&unsure, &options, false, below_pod, NULL);
    assert_null(unsure.at[PLACE_URL]);
    assert_int_equal(etcd_options_read_config(&options, SIZED(config_file)), 0);
    etcd_locate(&place, &options, true, below_pod, NULL);
    assert_string_equal(place.at[PLACE_DATA_DIR], "/pod/k.etcd");
    assert_string_equal(place.at[PLACE_URL], "https://127.0.0.1:2382");
    assert_string_equal(place.at[PLACE_GRPC_URL], "https://127.0.0.1:2379");
    assert_string_equal(place.at[PLACE_PEER_CERT_FILE], "/pod/p.crt");
    assert_true(!place.at[PLACE_WAL_DIR] && !place.at[PLACE_QUOTA] && !place.at[PLACE_SERVER_CERT_FILE]);

    char deep[4096];
    memset(deep, '[', sizeof(deep));
    assert_int_equal(etcd_options_read_config(&options, deep, sizeof(deep)), -EFBIG);
}

static const char unit_file[] = "[Service]\r\n# ExecStart=/no \\\r\nEnvironment=\"ETCD_NAME=%H\" A=1\r\n"
                                "EnvironmentFile=-/etc/default/%p\r\nExecStart=/usr/bin/etcd $ARGS \\\r\n"
                                "  --wal-dir=${BASE}/wal --cert-file ${UNSET}\r\n";
static const char manifest[] = "spec:\n  containers:\n  - name: etcd\n    command: [etcd, --data-dir=/data/x]\n"
                               "    volumeMounts: [{name: d, mountPath: /data}]\n"
                               "  volumes: [{name: d, hostPath: {path: /srv/}}]\n";

static void units_and_manifests_give_the_command(UNUSED void **state)
{
    CLEANUP(launch_clear) Launch unit = {0}, pod = {0};
    CLEANUP(etcd_options_clear) EtcdOptions options = {0};
    AUTO_FREE char *text = xstrdup(unit_file);
    char environment[] = "\xef\xbb\xbf"
                         "BASE=/b\r\n#BASE=/no\r\n ARGS = \"--data-dir /d\"";
    launch_read_unit(&unit, text, "host");
    launch_read_environment(&unit, environment);
    launch_options(&unit, &options);
    assert_string_equal(unit.environment_files.items[0], "/etc/default/etcd");
    assert_string_equal(options.at[ETCD_NAME], "host");
    assert_string_equal(options.at[ETCD_DATA_DIR], "/d");
    assert_string_equal(options.at[ETCD_WAL_DIR], "/b/wal");
    assert_null(options.at[ETCD_CERT_FILE]);

    assert_int_equal(launch_read_manifest(&pod, SIZED(manifest)), 0);
    launch_options(&pod, &options);
    AUTO_FREE char *data = launch_host_path(&pod, options.at[ETCD_DATA_DIR]),
                   *other = launch_host_path(&pod, "/database");
    assert_string_equal(data, "/srv/x");
    assert_string_equal(other, "/database");
}

static void parse_as_everything(char *text, size_t length)
{
    Status status;
    CLEANUP(membership_clear) Membership list = {0};
    CLEANUP(launch_clear) Launch launch = {0};
    CLEANUP(etcd_options_clear) EtcdOptions options = {0};
    etcd_parse_status(text, length, &status);
    etcd_parse_grpc_status(text, length, &status);
    etcd_parse_metrics(text, &status);
    etcd_parse_members(text, length, &list);
    etcd_options_read_config(&options, text, length);
    launch_read_manifest(&launch, text, length);
    launch_read_unit(&launch, text, "host");
    launch_options(&launch, &options);
    EACH (member, &list)
        EACH (listed, &member->urls) {
            EtcdUrl url;
            assert_int_equal(etcd_url_parse(*listed, &url), 0);
            assert_string_equal(url.text, *listed);
        }
}

static void damage_is_survived_and_urls_stay_canonical(UNUSED void **state)
{
    static const struct {
        const char *text;
        size_t length;
    } seeds[] = {{SIZED(status_reply)}, {SIZED(grpc_reply)}, {SIZED(metrics_reply)}, {SIZED(members_reply)},
                 {SIZED(config_file)},  {SIZED(unit_file)},  {SIZED(manifest)}};
    unsigned seed = 1;
    for (size_t round = 0; round < 7000; round++) {
        size_t which = round % COUNT_OF(seeds), length = seeds[which].length;
        AUTO_FREE char *text = xcalloc(length + 1, 1);
        memcpy(text, seeds[which].text, length);
        for (int i = 0; i < 2; i++)
            text[(size_t)rand_r(&seed) % length] = seeds[which].text[(size_t)rand_r(&seed) % length];
        if (round % 3 == 0)
            text[length = (size_t)rand_r(&seed) % length] = '\0';
        parse_as_everything(text, length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_have_one_form),
        cmocka_unit_test(the_nearest_listener_is_dialled),
        cmocka_unit_test(statuses_are_read_from_each_source),
        cmocka_unit_test(members_are_canonical_and_sorted),
        cmocka_unit_test(errors_are_told_apart),
        cmocka_unit_test(the_first_trouble_wins),
        cmocka_unit_test(an_election_is_waited_out_within_the_timeout),
        cmocka_unit_test(a_rollout_is_capped_as_upstream_caps_it),
        cmocka_unit_test(settings_have_etcds_precedence),
        cmocka_unit_test(units_and_manifests_give_the_command),
        cmocka_unit_test(damage_is_survived_and_urls_stay_canonical),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
