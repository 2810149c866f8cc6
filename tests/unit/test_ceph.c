/* The pure parts of the Ceph probe and its sources. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "probes/ceph/address.h"
#include "probes/ceph/counters.h"
#include "probes/ceph/judge.h"
#include "probes/ceph/monmap.h"
#include "probes/ceph/names.h"
#include "probes/ceph/options.h"
#include "probes/ceph/reply.h"

#define FSID "5ca1ab1e-0000-4000-8000-000000000000"

/* Single quotes stand for double ones. */
static cJSON *parse(const char *text, bool exact)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    cJSON *document = NULL;
    assert_int_equal(ceph_reply_parse(copy, strlen(copy), exact, &document), 0);
    return document;
}

static void assert_name(bool parsed, const CephName *name, const char *expected)
{
    AUTO_FREE char *got = parsed ? xasprintf("%s %s.%s", name->cluster, kind_name(name->kind), name->id) : xstrdup("");
    assert_string_equal(got, expected);
}

static void socket_names(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"ceph-osd.3.asok", "ceph osd.3"},
        {"osd.0.asok", " osd.0"},
        {"my-site-mon.node-1.example.com.asok", "my-site mon.node-1.example.com"},
        {"ceph-mon.10.0.0.1.asok", "ceph mon.10.0.0.1"},
        {"ceph-mds.rgw-mgr.asok", "ceph mds.rgw-mgr"},
        {"ceph-mgr.x.77.94739968030880.asok", "ceph mgr.x"},
        {"ceph-client.rgw.foo.node-0.hrgsea.2.94739968030880.asok", "ceph rgw.foo.node-0.hrgsea"},
        {"ceph-client.rgw.r.asok", "ceph rgw.r"},
        {"ceph-client.radosgw.gateway.9.94739968030880.asok", "ceph rgw.gateway"},
        {"radosgw.8000.asok", " rgw.8000"},
        {"ceph-client.rbd-mirror.a.1.94739968030880.asok", "ceph rbd-mirror.a"},
        {"ceph-client.fs-mirror.1.94739968030880.asok", "ceph cephfs-mirror.fs-mirror"},
        {"client.rbd-mirror.a.1.site.94739968030880.asok", ""},
        {"ceph-client.rbd-mirror-peer.1.94739968030880.asok", ""},
        {"ceph-client.admin.1.94739968030880.asok", ""},
        {"ceph-client.osd.1.asok", ""},
        {"ceph-client.ceph-exporter.n1.asok", ""},
        {"ceph-osd..asok", ""},
        {"ceph-osd.3.pid", ""},
        {".asok", ""},
    };
    CephName name;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_name(ceph_parse_socket_name(cases[i][0], &name), &name, cases[i][1]);
}

static void unit_and_pod_names(UNUSED void **state)
{
    static const char *const units[][3] = {
        {"ceph-osd@3.service", " osd.3", ""},
        {"ceph-radosgw@rgw.n1.service", " rgw.n1", ""},
        {"ceph-rbd-mirror@admin.service", " rbd-mirror.admin", ""},
        {"cephfs-mirror@m.service", " cephfs-mirror.m", ""},
        {"ceph-volume@lvm-12-" FSID ".service", " osd.12", ""},
        {"ceph-" FSID "@mgr.n1.abc.service", " mgr.n1.abc", FSID},
        {"ceph-" FSID "@crash.n1.service", "", FSID},
        {"ceph-volume@lvm.service", "", ""},
        {"ceph-osd@.service", "", ""},
        {"getty@tty1.service", "", ""},
    };
    static const char *const pods[][2] = {
        {"rook-ceph-osd-3-5d8f7c-x2x9q", " osd.3"},  {"rook-ceph-mon-a-5d8f7c-x2x9q", " mon.a"},
        {"rook-ceph-mon-a-canary-5d8f7c-x2x9q", ""}, {"rook-ceph-osd-prepare-n1-x2x9q", ""},
        {"rook-ceph-mgr-a-5d8f7c-x2x9q", ""},        {"coredns-5d8f7c-x2x9q", ""},
    };
    CephName name;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        char fsid[FSID_SIZE] = "";
        assert_name(ceph_parse_unit(units[i][0], &name, fsid), &name, units[i][1]);
        assert_string_equal(fsid, units[i][2]);
    }
    for (size_t i = 0; i < COUNT_OF(pods); i++)
        assert_name(ceph_parse_pod_name(pods[i][0], &name), &name, pods[i][1]);
    assert_false(ceph_is_fsid("00000000-0000-0000-0000-000000000000"));
    assert_false(ceph_is_fsid(FSID "0"));
}

static CephOptions options_of(const char *type, const char *command, const char *ceph_args, const char *conf)
{
    AUTO_FREE char *words = xstrdup(command), *text = xstrdup(conf);
    AUTO_STRINGS Strings arguments = {0};
    for (char *rest = words; rest;)
        strings_add(&arguments, strsep(&rest, " "));
    CephOptions options = {0};
    ceph_options_read_arguments(&options, type, &arguments, ceph_args);
    ceph_options_read_conf(&options, text);
    return options;
}

static void assert_option(const CephOptions *options, const char *key, const char *expected)
{
    AUTO_FREE char *value = ceph_option(options, key);
    assert_string_equal(value ? value : "(none)", expected);
}

#define AUTO_OPTIONS CLEANUP(ceph_options_clear) CephOptions

static void arguments_name_the_daemon(UNUSED void **state)
{
    AUTO_OPTIONS plain = options_of("osd", "ceph-osd -f --cluster site -i 3", NULL, "");
    assert_option(&plain, "admin_socket", "/var/run/ceph/site-osd.3.asok");
    assert_option(&plain, "osd_data", "/var/lib/ceph/osd/site-3");
    assert_false(plain.passing);

    AUTO_OPTIONS named =
        options_of("client", "radosgw -n client.rgw.r -c /etc/ceph/east.conf", "--id x --run_dir=/r", "");
    assert_option(&named, "admin_socket", "/r/east-client.rgw.r.asok");

    AUTO_OPTIONS mkfs = options_of("mon", "ceph-mon --mkfs --id=a", NULL, "");
    assert_true(mkfs.passing);
    assert_option(&mkfs, "name", "mon.a");

    AUTO_OPTIONS nameless = options_of("osd", "ceph-osd -f", NULL, "");
    assert_option(&nameless, "name", "(none)");
}

static void conf_as_people_write_it(UNUSED void **state)
{
    AUTO_OPTIONS options = options_of("osd", "ceph-osd -i 3 --crash-dir /flag --default-log-file /weak", NULL,
                                      "\xef\xbb\xbf[osd.3]\r\n"
                                      "\tosd  data = \"/srv/a;b/${id}x\" # mine\r\n"
                                      "[ osd ]\r\n"
                                      "osd_data = /type\r\n"
                                      "run-dir = /run/\\\r\n"
                                      "$type ; comment\r\n"
                                      "[osd.30]\n"
                                      "run dir = /other\n"
                                      "[global]\n"
                                      "run dir = /global\n"
                                      "crash dir = /conf\n"
                                      "# fsid = commented\n"
                                      "admin socket = $run_dir/$name.$pid.asok\n"
                                      "a = $a$a\n"
                                      "empty =\n");
    assert_option(&options, "osd_data", "/srv/a;b/3x");
    assert_option(&options, "admin_socket", "/run/osd/osd.3.$pid.asok");
    assert_option(&options, "crash_dir", "/flag");
    assert_option(&options, "log_file", "/weak");
    assert_option(&options, "fsid", "(none)");
    assert_option(&options, "a", "(none)");
    assert_option(&options, "empty", "(none)");
}

static void replies(UNUSED void **state)
{
    AUTO_JSON cJSON *exact = parse("{'n':18446744073709551615,'x':-nan,'s':'nan \\' 1','t':true,'a':[1,inf]}", true);
    AUTO_FREE char *text = json_print(exact);
    assert_string_equal(
        text, "{\"n\":\"18446744073709551615\",\"x\":null,\"s\":\"nan \\\" 1\",\"t\":true,\"a\":[\"1\",null]}");

    static const struct {
        const char *text;
        int code;
    } bad[] = {
        {"ERROR: (22) Invalid argument\nunknown command prefix status\n", -EOPNOTSUPP},
        {"ERROR: (38) Function not implemented\n", -EREMOTEIO},
        {"", -EBADMSG},
        {"[]", -EBADMSG},
        {"{\"a\\", -EBADMSG},
        {"1,1,1,1", -EBADMSG},
    };
    cJSON *none = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(ceph_reply_parse(bad[i].text, strlen(bad[i].text), true, &none), bad[i].code);

    uint64_t count = 0;
    assert_int_equal(ceph_reply_blocked_ops("{\"ops\":[\"\\\"num_blocked_ops\\\":9\"],\"num_blocked_ops\": 4}", &count),
                     0);
    assert_int_equal(count, 4);
    assert_int_equal(ceph_reply_blocked_ops("{\"num_blocked_ops\":", &count), -EBADMSG);

    static const char *const versions[][2] = {
        {"18.2.7", "18.2.7-0"}, {"16.2.10-94.el8cp", "16.2.10-94"}, {"19.3.0-rc1", "19.3.0-0"}, {"Development", ""}};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        char label[VERSION_SIZE];
        ceph_version_label(versions[i][0], label, sizeof(label));
        assert_string_equal(label, versions[i][1]);
    }
}

static void assert_judged(CephFacts facts, Reason expected)
{
    assert_string_equal(reason_name(ceph_judge(&facts).reason), reason_name(expected));
}

static void states(UNUSED void **state)
{
    assert_judged((CephFacts){.kind = KIND_OSD}, REASON_STARTING);
    assert_judged((CephFacts){.kind = KIND_MGR}, REASON_STANDBY);
    assert_judged((CephFacts){.kind = KIND_RBD_MIRROR}, REASON_HEALTHY);
    assert_judged((CephFacts){.kind = KIND_MON, .state = "peon"}, REASON_HEALTHY);
    assert_judged((CephFacts){.kind = KIND_MON, .state = "probing"}, REASON_NO_QUORUM);
    assert_judged((CephFacts){.kind = KIND_MDS, .state = "down:damaged"}, REASON_NOT_SERVING);
    assert_judged((CephFacts){.kind = KIND_MDS, .state = "active"}, REASON_STARTING);
    assert_judged((CephFacts){.kind = KIND_OSD, .state = "active", .slow_ops = 1}, REASON_SLOW_OPS);
    assert_judged((CephFacts){.kind = KIND_OSD, .state = "active", .slow_ops = 1, .unhealthy_workers = 1},
                  REASON_STUCK_WORKERS);
    assert_judged((CephFacts){.kind = KIND_OSD, .state = "booting", .unhealthy_workers = 1}, REASON_STARTING);
}

static void a_gateway_is_starting_only_while_it_is_young_and_has_not_served(UNUSED void **state)
{
    static const struct {
        GatewayState state;
        long status;
        Reason at_first, later;
    } cases[] = {
        {GATEWAY_UNTRIED, 0, REASON_PENDING, REASON_PENDING},
        {GATEWAY_CLOSED, 0, REASON_STARTING, REASON_NOT_SERVING},
        {GATEWAY_FAILED, 0, REASON_NOT_SERVING, REASON_NOT_SERVING},
        {GATEWAY_ANSWERED, 500, REASON_STARTING, REASON_HEALTHY},
        {GATEWAY_ANSWERED, 399, REASON_HEALTHY, REASON_HEALTHY},
        {GATEWAY_ANSWERED, 404, REASON_NOT_SERVING, REASON_NOT_SERVING},
        {GATEWAY_UNCHECKED, 0, REASON_HEALTHY, REASON_HEALTHY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CephFacts facts = {.kind = KIND_RGW, .gateway = {.state = cases[i].state, .status = cases[i].status}};
        assert_judged(facts, cases[i].at_first);
        facts.age = HOUR;
        assert_judged(facts, cases[i].later);
        facts.age = SECOND;
        facts.gateway.has_served = true;
        assert_judged(facts, cases[i].later);
    }
}

static void frontends(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"beast port=7480", "http 0.0.0.0 7480"},
        {"beast ssl_port=443 ssl_certificate=/a/port=1 port=80", "http 0.0.0.0 80"},
        {"beast ssl_endpoint=10.0.0.1", "https 10.0.0.1 443"},
        {"beast endpoint=[FD00:0::1]:8080 tcp_nodelay=1", "http [fd00::1] 8080"},
        {"civetweb port=10.0.0.1:443s+8443s num_threads=9", "https 10.0.0.1 443"},
        {"beast ssl_port=1, beast port=2", "http 0.0.0.0 2"},
        {"beast endpoint=example.com:80", ""},
        {"beast endpoint=10.0.0.1:80/x", ""},
        {"beast port=70000 port= endpoint=[ port=s", ""},
        {NULL, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Frontend found;
        AUTO_FREE char *got =
            ceph_parse_frontends(cases[i][0], &found)
                ? xasprintf("%s %s %u", found.tls ? "https" : "http", found.address.host, found.address.port)
                : xstrdup("");
        assert_string_equal(got, cases[i][1]);
    }

    static const char *const paths[][3] = {
        {NULL, NULL, "/"},           {"swift, s3", "swift", "/"}, {"swift,admin", "/v", "/v/info"},
        {"s3, swift", "/", "/info"}, {"swift", "a?delete", NULL}, {"admin, swift_auth", NULL, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        AUTO_FREE char *path = ceph_gateway_path(paths[i][0], paths[i][1]);
        assert_true(text_equal(path, paths[i][2]));
    }
}

static void network_tables(UNUSED void **state)
{
    char trie[] = "Main:\n  +-- 0.0.0.0/0 3 0 5\n     |-- 10.1.0.0\n        /24 link UNICAST\n"
                  "     |-- 10.1.0.7\n        /32 host LOCAL\n     |-- 10.1.0.255\n        /32 link BROADCAST\n"
                  "Local:\n     |-- 10.1.0.7\n        /32 host LOCAL\n";
    char inet6[] =
        "fe800000000000000000000000000001 02 40 20 80 eth0\nfd000000000000000000000000000007 02 40 00 80 eth0\n";
    AUTO_STRINGS Strings hosts = {0};
    addresses_from_fib_trie(trie, &hosts);
    addresses_from_if_inet6(inet6, &hosts);
    assert_int_equal(hosts.count, 2);
    assert_string_equal(hosts.items[0], "10.1.0.7");
    assert_string_equal(hosts.items[1], "[fd00::7]");

    for (unsigned port = 80; port <= 81; port++) {
        char tcp[] = "  sl  local_address rem_address   st\n   0: 00000000:0050 00000000:0000 0A\n"
                     "   1: 0700010A:0051 0100010A:0050 01\n";
        assert_int_equal(tcp_table_has_listener(tcp, port), port == 80);
    }
}

static void update(Membership *membership, const char *quorum, Usec wall)
{
    AUTO_FREE char *text =
        xasprintf("{'name':'a','state':'leader','quorum':[%s],'monmap':{'mons':["
                  "{'rank':0,'name':'a','public_addrs':{'addrvec':[{'type':'v2','addr':'[FD00:0::1]:3300'},"
                  "{'type':'v1','addr':'[fd00::1]:6789'}]}},{'rank':1,'name':'b','addr':'10.0.0.2:6789/0'},"
                  "{'rank':2,'name':'c','public_addrs':{'addrvec':[{'type':'v1','addr':'0.0.0.0:0'},{'type':'v1','addr'"
                  ":'x\\n'}]}}]}}",
                  quorum);
    AUTO_JSON cJSON *status = parse(text, false);
    ceph_update_membership(membership, status, *quorum, wall);
}

static void the_monmap_keeps_its_times_and_its_last_good_list(UNUSED void **state)
{
    CLEANUP(membership_clear) Membership mons = {0};
    update(&mons, "0,2", 10);
    update(&mons, "0,2", 20);
    assert_int_equal(mons.count, 2);
    assert_int_equal(mons.problems.count, 1);
    assert_string_equal(mons.items[0].urls.items[0], "v2:[fd00::1]:3300");
    assert_string_equal(mons.items[1].urls.items[0], "v1:10.0.0.2:6789");
    assert_true(mons.items[0].self && mons.items[0].leader && !mons.stale);
    assert_int_equal(mons.items[1].unhealthy_since, 10);

    update(&mons, "0,1", 30);
    assert_int_equal(mons.items[1].unhealthy_since, 0);
    update(&mons, "", 40);
    assert_true(mons.stale);
    assert_int_equal(mons.listed_at, 30);
    assert_int_equal(mons.items[0].unhealthy_since, 40);
    assert_int_equal(mons.items[1].healthy, TRUTH_UNKNOWN);

    update(&mons, "0,1", 50);
    ceph_update_membership(&mons, NULL, true, 60);
    assert_true(mons.stale && mons.count == 2);

    AUTO_BUFFER Buffer crowd = {0};
    for (int rank = 0; rank <= 256; rank++)
        buffer_puts(&crowd, rank ? ",0" : "0");
    update(&mons, crowd.data, 70);
    assert_true(mons.stale && mons.listed_at == 50);
    assert_non_null(strstr(mons.problems.items[0], "more than 256 mons"));
}

static Counters counters_of(const char *schema_text, const char *dump_text)
{
    AUTO_JSON cJSON *schema = parse(schema_text, true), *dump = parse(dump_text, true);
    Counters counters = {0};
    assert_true(counters_need_schema(&counters, dump));
    counters_set_schema(&counters, schema, dump);
    assert_false(counters_need_schema(&counters, dump));
    counters_set_values(&counters, dump);
    return counters;
}

static void the_counters_page(UNUSED void **state)
{
    CLEANUP(counters_clear)
    Counters osd =
        counters_of("{'A::b':{'lat':{'type':5,'metric_type':'gauge','description':'Wait','priority':5},"
                    "'quiet':{'type':2,'priority':4},'histogram':{'type':18,'priority':8},"
                    "'x.y':{'type':10,'priority':5},'x/y':{'type':10,'priority':5},'z-':{'type':2,'priority':5}}}",
                    "{'A::b':{'z-':'0x10','x.y':7,'x/"
                    "y':7,'histogram':1,'quiet':1,'lat':{'avgcount':2,'sum':0.000000300,'avgtime':1}}}");
    CLEANUP(counters_clear)
    Counters rgw = counters_of("{'data-sync-from-us-east':[{'counters':{'n':{'type':2,'priority':5}}}],'A::b':[{'"
                               "counters':{'x.y':{'type':10,'priority':5}}}]}",
                               "{'data-sync-from-us-east':[{'labels':{},'counters':{'n':3}}],"
                               "'A::b':[{'labels':{'user':'v'},'counters':{'x.y':2}},{'labels':{'user':'u','__name__':'"
                               "x'},'counters':{'x.y':1}}]}");
    const CounterSource sources[] = {{"osd.0", true, &osd}, {"rgw.s.n1.abc", true, &rgw}, {"osd.1", false, &osd}};
    AUTO_BUFFER Buffer page = {0};
    counters_write(sources, COUNT_OF(sources), "n1", &page);
    assert_string_equal(strstr(page.data, "\nceph_daemon_socket_up{ceph_daemon=\"osd.1\""),
                        "\nceph_daemon_socket_up{ceph_daemon=\"osd.1\",hostname=\"n1\"} 0\n"
                        "# HELP ceph_A_b_lat_count Wait Count\n# TYPE ceph_A_b_lat_count counter\n"
                        "ceph_A_b_lat_count{ceph_daemon=\"osd.0\"} 2\n"
                        "# HELP ceph_A_b_lat_sum Wait Total\n# TYPE ceph_A_b_lat_sum gauge\n"
                        "ceph_A_b_lat_sum{ceph_daemon=\"osd.0\"} 0.000000300\n"
                        "# HELP ceph_A_b_x_y ceph_A_b_x_y\n# TYPE ceph_A_b_x_y counter\n"
                        "ceph_A_b_x_y{ceph_daemon=\"osd.0\"} 7\n"
                        "ceph_A_b_x_y{instance_id=\"abc\",user=\"u\"} 1\n"
                        "ceph_A_b_x_y{instance_id=\"abc\",user=\"v\"} 2\n"
                        "# HELP ceph_data_sync_from_zone_n ceph_data_sync_from_zone_n\n"
                        "# TYPE ceph_data_sync_from_zone_n gauge\n"
                        "ceph_data_sync_from_zone_n{instance_id=\"abc\",source_zone=\"us-east\"} 3\n");

    AUTO_BUFFER Buffer twins = {0};
    counters_write((CounterSource[]){{"rgw.my.store.a", true, &rgw}, {"rgw.your.store.a", true, &rgw}}, 2, "n1",
                   &twins);
    assert_non_null(strstr(twins.data, "{instance_id=\"my.store.a\","));
    assert_non_null(strstr(twins.data, "{instance_id=\"your.store.a\","));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(socket_names),
        cmocka_unit_test(unit_and_pod_names),
        cmocka_unit_test(arguments_name_the_daemon),
        cmocka_unit_test(conf_as_people_write_it),
        cmocka_unit_test(replies),
        cmocka_unit_test(states),
        cmocka_unit_test(a_gateway_is_starting_only_while_it_is_young_and_has_not_served),
        cmocka_unit_test(frontends),
        cmocka_unit_test(network_tables),
        cmocka_unit_test(the_monmap_keeps_its_times_and_its_last_good_list),
        cmocka_unit_test(the_counters_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
