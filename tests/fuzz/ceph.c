/* What Ceph's daemons answer, and how they and their installers name and configure things. */
#include <limits.h>
#include <string.h>

#include "probes/ceph/address.h"
#include "probes/ceph/names.h"
#include "probes/ceph/options.h"
#include "probes/ceph/questions.h"
#include "probes/ceph/reply.h"
#include "tests/fuzz/fuzz.h"

static void on_reported(UNUSED ProbeHost *host)
{
}

static void require_probe(const CephProbe *probe)
{
    const Report *report = &probe->host->target->report;
    Verdict found = ceph_judge(&probe->facts);
    require_verdict(found);
    REQUIRE(reason_is_live(found.reason), "a daemon that answers is live");
    require_clean(probe->version_fault.text);
    require_clean(probe->state_fault.text);
    require_clean(report->version);
    require_clean(report->version_label);
    require_clean(report->cluster_id);
    require_membership(&report->membership);
}

static void require_counters(const Counters *counters)
{
    const CounterSource sources[] = {{"osd.0", true, counters},
                                     {"mon.\"a\\", true, counters},
                                     {"rgw.s.h.x", true, counters},
                                     {"rgw.t.h.x", true, counters},
                                     {"mds.m", false, counters}};
    AUTO_BUFFER Buffer page = {0};
    counters_write(sources, COUNT_OF(sources), "n1", &page);
    require_metrics(page.data);
}

static Question question_named(const char *text)
{
    /* Not ASK_SWIFT_PREFIX, whose answer makes the probe dial. */
    static const char *const names[ASK_COUNT] = {
        [ASK_VERSION] = "version\n",
        [ASK_HELP] = "help\n",
        [ASK_STATE] = "state\n",
        [ASK_WORKERS] = "workers\n",
        [ASK_BLOCKED_COUNT] = "count\n",
        [ASK_BLOCKED_OPS] = "ops\n",
        [ASK_FSID] = "fsid\n",
        [ASK_MEMORY] = "memory\n",
        [ASK_COUNTER_DUMP] = "counters\n",
        [ASK_COUNTER_SCHEMA] = "counter-schema\n",
        [ASK_PERF_DUMP] = "perf\n",
        [ASK_PERF_SCHEMA] = "perf-schema\n",
        [ASK_FRONTENDS] = "frontends\n",
        [ASK_APIS] = "apis\n",
    };
    Question question = 0;
    while (question < ASK_COUNT && !(names[question] && text_after(text, names[question])))
        question++;
    return question;
}

/* A target's name, then a question and its reply in each part. */
static bool fuzz_replies(Part *parts)
{
    CLEANUP(target_clear) Target target = {0};
    if (kind_of_name(parts[0].text, &target.kind) < 0 || !kind_is_ceph(target.kind))
        return false;
    ProbeHost host = {.settings = &(Settings){.interval = SECOND}, .target = &target, .reported = on_reported};
    CephProbe probe = {.host = &host, .facts.kind = target.kind};
    for (const Part *part = parts + 1; part < parts + PART_LIMIT; part++) {
        probe.asking = question_named(part->text);
        if (probe.asking == ASK_COUNT || (probe.asking == ASK_STATE && !ceph_state_command(target.kind)) ||
            (probe.asking == ASK_MEMORY && !ceph_memory_option(target.kind)))
            continue;
        char *body = strchr(part->text, '\n') + 1;
        ceph_take_reply(&probe, 0, &(Buffer){.data = body, .length = part->length - (size_t)(body - part->text)});
        require_probe(&probe);
    }
    require_counters(&probe.counters);
    counters_clear(&probe.counters);
    cJSON_Delete(probe.dump);
    free(probe.frontends);
    free(probe.apis);
    return probe.facts.state[0];
}

/* rgw_frontends, rgw_enable_apis and rgw_swift_url_prefix. */
static bool fuzz_frontends(Part *parts)
{
    AUTO_FREE char *path = ceph_gateway_path(parts[1].text, parts[2].text);
    require_clean(path);
    REQUIRE(!path || (*path == '/' && !strpbrk(path, " ?#@%.\\")), path);
    Frontend frontend;
    if (!ceph_parse_frontends(parts[0].text, &frontend))
        return false;
    Address again;
    REQUIRE(frontend.address.port > 0 && frontend.address.port <= UINT16_MAX, parts[0].text);
    REQUIRE(address_parse(frontend.address.host, 0, &again), frontend.address.host);
    require_same(frontend.address.host, again.host);
    return true;
}

static bool require_name(bool parsed, const CephName *name)
{
    if (!parsed)
        return false;
    REQUIRE(kind_is_ceph(name->kind) && name->id[0], name->id);
    require_clean(name->id);
    require_clean(name->cluster);
    return true;
}

/* Of a socket, a unit, a pod, an entity or a directory. */
static bool fuzz_names(Part *parts)
{
    const char *text = parts[0].text;
    CephName name;
    char fsid[FSID_SIZE] = "";
    CLEANUP(place_clear) Place place = {0};
    ceph_place_from_path(&place, text);
    REQUIRE(!place.at[PLACE_FSID] || ceph_is_fsid(place.at[PLACE_FSID]), text);
    int taken = require_name(ceph_parse_socket_name(text, &name), &name);
    taken += require_name(ceph_parse_unit(text, &name, fsid), &name);
    REQUIRE(!*fsid || ceph_is_fsid(fsid), fsid);
    taken += require_name(ceph_parse_pod_name(text, &name), &name);
    taken += require_name(ceph_parse_entity(text, &name), &name);
    return taken > 0;
}

/* The program's type, its arguments one to a line, CEPH_ARGS and ceph.conf. */
static bool fuzz_options(Part *parts)
{
    static const char *const wanted[] = {"admin_socket", "log_file", "osd_data", "rgw_data", "fsid", "cluster"};
    CLEANUP(ceph_options_clear) CephOptions options = {0};
    AUTO_STRINGS Strings arguments = part_lines(&parts[1]);
    ceph_options_read_arguments(&options, parts[0].text, &arguments, parts[2].text);
    if (!options.id)
        return false;
    ceph_options_read_conf(&options, parts[3].text);
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        AUTO_FREE char *value = ceph_option(&options, wanted[i]);
        REQUIRE(!value || (*value && strlen(value) < PATH_MAX), value);
    }
    return true;
}

const Parser ceph_parsers[] = {
    {"ceph", "ceph-replies", fuzz_replies},
    {"ceph", "ceph-frontends", fuzz_frontends},
    {"ceph", "ceph-name", fuzz_names},
    {"ceph", "ceph-options", fuzz_options},
    {0},
};
