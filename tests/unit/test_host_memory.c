/* The memory check: its judge, and its readers on the kernel log and on trees laid out like cgroups. */
#include "probes/host/memory.h"
#include "tests/unit/scratch.h"

static MemoryFacts osd_limited_to(uint64_t limit)
{
    return (MemoryFacts){
        .name = "osd.3@5ca1ab1e",
        .kind = KIND_OSD,
        .running = true,
        .cgroup.limit = {.bytes = limit, .cgroup = "/system.slice/system-ceph\\x2dosd.slice/ceph-osd@3.service"},
        .page_size = 4096,
        .target = 4 * GIB,
        .target_option = "osd_memory_target",
        .node_memory = 64 * GIB,
        .node_targets = 4 * GIB,
    };
}

static Verdict judge_osd(uint64_t limit)
{
    MemoryFacts memory = osd_limited_to(limit);
    return memory_judge(&memory);
}

static void test_limit_against_target(UNUSED void **state)
{
    assert_verdict(judge_osd(3 * GIB), "BelowTarget", CRITICAL,
                   "limit 3.0 GiB is below osd_memory_target 4.0 GiB: run `systemctl set-property 'ceph-osd@3.service' "
                   "MemoryMax=4916M`, or run `ceph config set osd.3 osd_memory_target 2576351232`");
    assert_verdict(judge_osd(GIB), "BelowTarget", CRITICAL, "or lower osd_memory_target");
    assert_verdict(judge_osd(4 * GIB - 4096), "BelowTarget", CRITICAL, "");
    assert_verdict(judge_osd(4 * GIB), "TightForTarget", WARNING, "under 20%");
    assert_verdict(judge_osd(4915 * MIB), "TightForTarget", WARNING, "");
    assert_verdict(judge_osd(4916 * MIB), "Sufficient", OK, "limit 4.8 GiB");
    assert_verdict(judge_osd(0), "Unlimited", OK, "");
}

static void test_rooks_minimums(UNUSED void **state)
{
    static const struct {
        Kind kind;
        uint64_t minimum;
    } cases[] = {{KIND_MON, GIB}, {KIND_MGR, 512 * MIB}, {KIND_OSD, 2 * GIB}, {KIND_MDS, 4 * GIB}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        MemoryFacts memory = osd_limited_to(cases[i].minimum);
        memory.kind = cases[i].kind;
        memory.target = 0;
        assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
        memory.cgroup.limit.bytes -= 4096;
        assert_verdict(memory_judge(&memory), "BelowMinimum", WARNING, BYTES(cases[i].minimum));
        memory.kind = KIND_ETCD;
        assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
    }
}

static void test_a_mon_below_its_target_is_a_warning(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(GIB);
    memory.kind = KIND_MON;
    assert_verdict(memory_judge(&memory), "BelowTarget", WARNING, "");
}

static void test_limit_against_request(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(UINT64_C(7000000000) / 4096 * 4096);
    TEXT_COPY(memory.cgroup.limit.cgroup, "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice");
    memory.request = UINT64_C(7000000000);
    assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
    memory.request = 8 * GIB;
    assert_verdict(memory_judge(&memory), "BelowRequest", CRITICAL, "resources.limits.memory to 8192Mi");
    memory.cgroup.limit.bytes = 0;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
}

static void test_working_set_and_throttling(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(10 * GIB);
    memory.cgroup.limit.working_set = 9 * GIB;
    assert_verdict(memory_judge(&memory), "Sufficient", OK, "");
    memory.cgroup.limit.working_set++;
    assert_verdict(memory_judge(&memory), "NearLimit", WARNING, "MemoryMax=12800M");

    memory = osd_limited_to(0);
    memory.cgroup.high = (Bound){.bytes = 5 * GIB, .cgroup = "/a.service", .working_set = GIB};
    memory.throttled = true;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
    memory.cgroup.high.working_set = 5 * GIB;
    assert_verdict(memory_judge(&memory), "Throttled", WARNING, "'a.service' MemoryHigh=6144M");
    memory.throttled = false;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
    memory.cgroup.high.bytes = 3 * GIB;
    assert_verdict(memory_judge(&memory), "Throttled", WARNING, "once its caches fill");
}

static void test_targets_against_the_node(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(0);
    memory.node_targets = 64 * GIB;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
    memory.node_targets = 80 * GIB;
    assert_verdict(memory_judge(&memory), "NodeOvercommitted", WARNING, "80.0 GiB on a node with 64.0 GiB");
    memory.target = 65 * GIB;
    assert_verdict(memory_judge(&memory), "BelowTarget", CRITICAL, "the node's memory 64.0 GiB");
    memory.target = 0;
    assert_verdict(memory_judge(&memory), "Unlimited", OK, "");
}

static void test_kills_are_told_whichever_reason_wins(UNUSED void **state)
{
    MemoryFacts memory = osd_limited_to(3 * GIB);
    memory.oom = (OomHistory){3, DAY, 3 * GIB};
    assert_verdict(memory_judge(&memory), "BelowTarget", CRITICAL, "3 OOM kills, the last at 1970-01-02T00:00:00Z; l");
    memory.cgroup.limit.bytes = 4 * GIB;
    assert_verdict(memory_judge(&memory), "OomKilled", CRITICAL, "under 20%");
    memory.running = false;
    assert_verdict(memory_judge(&memory), "OomKilled", CRITICAL, "under a limit of 3.0 GiB with osd_memory_target");
    memory.oom.limit = 0;
    assert_verdict(memory_judge(&memory), "OomKilled", CRITICAL, "memory on the node");
}

static void test_a_kill_is_remembered_for_an_hour(UNUSED void **state)
{
    static const Subject subject;
    AUTO_JSON cJSON *notes = cJSON_CreateObject();
    AUTO_JSON cJSON *saved = cJSON_Parse("{\"oom\": {\"kills\": 2, \"last\": \"1970-01-02T00:00:00Z\", \"limit\": 5}}");
    Finding finding = {.notes = notes, .saved = saved};
    assert_int_equal(oom_follow(&subject, NULL, 0, DAY + HOUR - 1, &finding).kills, 2);
    assert_int_equal(oom_follow(&subject, NULL, 0, DAY + HOUR, &finding).kills, 0);
    assert_null(saved->child);
}

static void test_the_kernel_log_names_victims(UNUSED void **state)
{
    static const char *const records[] = {
        "3,901,50,-;Out of memory: Killed process 77 (ceph-osd) total-vm:10kB, anon-rss:4kB\n",
        ("6,902,60,-;oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg=/s,"
         "task_memcg=/system-ceph\\x5cx2dosd.slice/a,task=ceph-osd,pid=8812,uid=167\n"),
        "3,903,61,-;Memory cgroup out of memory: Killed process 8812 (ceph-osd) total-vm:9kB, anon-rss:4kB\n",
        "11,904,62,-;Out of memory: Killed process 5 (written by a program) total-vm:1kB\n",
        "3,905,63,-;Memory cgroup out of memory: Killed process 9000 (a (b) c) total-vm:9kB, anon-rss:4kB\n",
        "6,906,64,-;oom-kill:,task_memcg=",
        "3,907,65,-;x: Killed process ) total-vm:(",
        "",
    };
    CLEANUP(oom_log_clear) OomLog log = {0};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        oom_log_add(&log, records[i]);
    assert_int_equal(log.count, 3);
    assert_string_equal(log.items[2].comm, "a (b) c");

    assert_int_equal(oom_log_names(&log, 2, &(Suspect){.pid = 8812}), TRUTH_TRUE);
    assert_int_equal(oom_log_names(&log, 2, &(Suspect){.pid = 77}), TRUTH_FALSE); /* the pid's earlier owner */
    assert_int_equal(oom_log_names(&log, 4, &(Suspect){.pid = 5}), TRUTH_UNKNOWN);
    static const Suspect osd = {0, "ceph-osd", "/system-ceph\\x2dosd.slice/a"};
    static const Suspect elsewhere = {0, "ceph-osd", "/system-ceph\\x2dosd.slice"};
    static const Suspect etcd = {0, "etcd", "/system-ceph\\x2dosd.slice/a"};
    assert_int_equal(oom_log_names(&log, 2, &osd), TRUTH_TRUE);
    assert_int_equal(oom_log_names(&log, 2, &elsewhere), TRUTH_UNKNOWN);
    assert_int_equal(oom_log_names(&log, 2, &etcd), TRUTH_FALSE);
}

static void put_v2(const char *directory, const char *max, const char *high, const char *current, const char *inactive)
{
    AUTO_FREE char *stat = xasprintf("anon 1\nfile 2\ninactive_anon 3\nactive_anon 4\ninactive_file %s\n", inactive);
    put(directory, "memory.max", max);
    put(directory, "memory.high", high);
    put(directory, "memory.current", current);
    put(directory, "memory.stat", stat);
    put(directory, "memory.min", "0");
    put(directory, "memory.low", "0");
    put(directory, "memory.events", "low 0\nhigh 700\nmax 900\noom 5\noom_kill 4\noom_group_kill 0");
    put(directory, "memory.events.local", "low 0\nhigh 7\nmax 90\noom 0\noom_kill 0\noom_group_kill 0");
}

static CgroupMemory read_v2(const char *directory)
{
    CLEANUP(cgroup_clear) Cgroup cgroup = {true, xstrdup(directory), strlen("cg")};
    CgroupMemory memory;
    assert_int_equal(cgroup_read_memory(&cgroup, &memory), 0);
    return memory;
}

static void test_cgroup_v2(UNUSED void **state)
{
    put_v2("cg/pods", "10000", "max", "9900", "5000");
    put_v2("cg/pods/pod", "max", "max", "1100", "100");
    put_v2("cg/pods/pod/osd", "20000", "3000", "1000", "200");
    put("cg/pods/pod/osd", "memory.min", "500");
    CgroupMemory memory = read_v2("cg/pods/pod/osd");
    assert_int_equal(memory.working_set, 800);
    assert_int_equal(memory.reservation, 500);
    assert_int_equal(memory.limit.bytes, 10000);
    assert_string_equal(memory.limit.cgroup, "/pods");
    assert_int_equal(memory.limit.working_set, 4900);
    assert_int_equal(memory.high.bytes, 3000);
    assert_int_equal(memory.high.working_set, 800);

    /* Only once the ancestor is short of more than page cache does its reclaim count. */
    assert_int_equal(cgroup_throttles(&memory), 7);
    put_v2("cg/pods", "10000", "max", "9900", "0");
    memory = read_v2("cg/pods/pod/osd");
    assert_int_equal(cgroup_throttles(&memory), 97);

    uint64_t kills = 0;
    assert_int_equal(cgroup_read_oom_kills("cg/pods", true, &kills), 0);
    assert_int_equal(kills, 4);
}

static void test_cgroup_v2_without_the_controller(UNUSED void **state)
{
    put_v2("cg/a.service", "4096", "max", "100", "200");
    put("cg/a.service/payload", "cgroup.controllers", "");
    CgroupMemory memory = read_v2("cg/a.service/payload");
    assert_int_equal(memory.limit.bytes, 4096);
    assert_int_equal(memory.limit.working_set, 0);
    assert_int_equal(read_v2("cg").limit.bytes, 0);

    /* In a cgroup namespace the top is a container's cgroup, and has a limit. */
    put_v2("cg", "2048", "max", "100", "0");
    memory = read_v2("cg/a.service");
    assert_string_equal(memory.limit.cgroup, "/");
}

static void test_no_statistics_are_read_without_a_bound(UNUSED void **state)
{
    put_v2("cg/a.service", "max", "max", "100", "0");
    put("cg/a.service", "memory.stat", "not to be read");
    assert_int_equal(read_v2("cg/a.service").working_set, 0);
}

static void test_a_higher_limit_is_never_worse(UNUSED void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        const uint64_t step = 256 * MIB;
        MemoryFacts memory = osd_limited_to((1 + roll(&seed, 32)) * step);
        memory.kind = roll(&seed, KIND_DIR);
        memory.cgroup.high.bytes = roll(&seed, 2) ? roll(&seed, 32) * step : 0;
        memory.throttled = roll(&seed, 2);
        memory.oom.kills = roll(&seed, 8) == 0;
        uint64_t *sizes[] = {&memory.target, &memory.request, &memory.cgroup.limit.working_set,
                             &memory.cgroup.high.working_set};
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            *sizes[i] = roll(&seed, 20) * step;

        int tight = severity_of(memory_judge(&memory));
        assert_true(tight > 0 || (memory.oom.kills == 0 && memory.cgroup.limit.bytes >= memory.target));
        memory.cgroup.limit.bytes += roll(&seed, 16) * step;
        int roomy = severity_of(memory_judge(&memory));
        memory.cgroup.limit.bytes = 0;
        assert_in_range(roomy, severity_of(memory_judge(&memory)), tight);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_limit_against_target),
        cmocka_unit_test(test_rooks_minimums),
        cmocka_unit_test(test_a_mon_below_its_target_is_a_warning),
        cmocka_unit_test(test_limit_against_request),
        cmocka_unit_test(test_working_set_and_throttling),
        cmocka_unit_test(test_targets_against_the_node),
        cmocka_unit_test(test_kills_are_told_whichever_reason_wins),
        cmocka_unit_test(test_a_kill_is_remembered_for_an_hour),
        cmocka_unit_test(test_the_kernel_log_names_victims),
        in_scratch(test_cgroup_v2),
        in_scratch(test_cgroup_v2_without_the_controller),
        in_scratch(test_no_statistics_are_read_without_a_bound),
        cmocka_unit_test(test_a_higher_limit_is_never_worse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
