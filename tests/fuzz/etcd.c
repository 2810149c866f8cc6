/* What etcd answers, and the places where its settings are kept. */
#include <string.h>

#include "probes/etcd/judge.h"
#include "probes/etcd/locate.h"
#include "probes/etcd/url.h"
#include "tests/fuzz/fuzz.h"

static void require_judged(const Status *status)
{
    require_clean(status->version);
    REQUIRE(status->alarm_count <= COUNT_OF(status->alarms), "too many alarms");
    for (Read read = READ_NOT_MADE; read <= READ_TIMED_OUT; read++) {
        Verdict found = etcd_judge(&(EtcdFacts){.status = *status, .read = read, .deadline = SECOND});
        require_verdict(found);
        REQUIRE(reason_is_live(found.reason), "a member that answers is live");
    }
}

/* A status, then the body of a failure. */
static bool fuzz_status(Part *parts)
{
    Status status;
    const Part *failure = &parts[1];
    Answer answer = etcd_answer(&(HttpReply){.status = 503, .body = failure->text, .length = failure->length});
    REQUIRE(answer != ANSWER_OK, failure->text);
    etcd_readyz_failed_to_read(failure->text);
    if (etcd_parse_status(parts[0].text, parts[0].length, &status) < 0)
        return false;
    REQUIRE(status.member != 0, parts[0].text);
    etcd_parse_health(failure->text, &status);
    require_judged(&status);
    return true;
}

static bool fuzz_grpc(Part *parts)
{
    Status status;
    if (etcd_parse_grpc_status(parts[0].text, parts[0].length, &status) < 0)
        return false;
    REQUIRE(status.member != 0 && status.has_leader == (status.leader != 0), status.version);
    require_judged(&status);
    return true;
}

static bool fuzz_metrics(Part *parts)
{
    Status status;
    Verdict found;
    if (etcd_parse_metrics(parts[0].text, &status) < 0)
        return false;
    require_judged(&status);
    if (etcd_judge_silence(&status, false, &found))
        require_verdict(found);
    return true;
}

static void require_canonical(const char *text)
{
    EtcdUrl url;
    require_clean(text);
    REQUIRE(etcd_url_parse(text, &url) == 0 && !url.wildcard, text);
    require_same(text, url.text);
}

static bool fuzz_members(Part *parts)
{
    CLEANUP(membership_clear) Membership membership = {0};
    int r = etcd_parse_members(parts[0].text, parts[0].length, &membership);
    REQUIRE((r == 0) == (membership.count > 0) && membership.count <= MEMBER_LIMIT, parts[0].text);
    require_membership(&membership);
    EACH (member, &membership)
        EACH (url, &member->urls)
            require_canonical(*url);
    return r == 0;
}

static bool fuzz_token(Part *parts)
{
    AUTO_FREE char *token = etcd_parse_token(parts[0].text, parts[0].length);
    require_clean(token);
    return token;
}

static bool fuzz_urls(Part *parts)
{
    AUTO_FREE char *chosen = etcd_url_choose(parts[0].text);
    if (chosen)
        require_canonical(chosen);
    return chosen;
}

static char *resolve(const void *launch, const char *path)
{
    return *path == '/' ? launch_host_path(launch, path) : NULL;
}

static bool require_located(const Launch *launch, const Part *config)
{
    CLEANUP(etcd_options_clear) EtcdOptions options = {0};
    etcd_arguments_serve(&launch->arguments);
    launch_options(launch, &options);
    if (options.at[ETCD_CONFIG_FILE] && etcd_options_read_config(&options, config->text, config->length) < 0)
        return false;
    for (EtcdOption option = 0; option < ETCD_OPTION_COUNT; option++)
        REQUIRE(!options.at[option] || *options.at[option], "an empty option must be NULL");

    CLEANUP(place_clear) Place place = {0};
    pretend_files((Part[PART_LIMIT]){0});
    etcd_locate(&place, &options, true, resolve, launch);
    etcd_locate_client(&place);
    /* A relative one would be opened from the agent's own directory. */
    static const PlaceField paths[] = {PLACE_DATA_DIR, PLACE_WAL_DIR,  PLACE_SOCKET,
                                       PLACE_CA_FILE,  PLACE_KEY_FILE, PLACE_SERVER_CERT_FILE};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        REQUIRE(!place.at[paths[i]] || *place.at[paths[i]] == '/', place.at[paths[i]]);
    return place.at[PLACE_DATA_DIR];
}

/* A unit, its environment file, and the file that --config-file names. */
static bool fuzz_unit(Part *parts)
{
    CLEANUP(launch_clear) Launch launch = {0};
    launch_read_unit(&launch, parts[0].text, "n1");
    launch_read_environment(&launch, parts[1].text);
    return require_located(&launch, &parts[2]);
}

/* A static pod, and the file that --config-file names. */
static bool fuzz_manifest(Part *parts)
{
    CLEANUP(launch_clear) Launch launch = {0};
    return launch_read_manifest(&launch, parts[0].text, parts[0].length) == 0 && require_located(&launch, &parts[1]);
}

const Parser etcd_parsers[] = {
    {"etcd", "etcd-status", fuzz_status},
    {"etcd", "etcd-grpc", fuzz_grpc},
    {"etcd", "etcd-metrics", fuzz_metrics},
    {"etcd", "etcd-members", fuzz_members},
    {"etcd", "etcd-token", fuzz_token},
    {"etcd", "etcd-urls", fuzz_urls},
    {"etcd", "etcd-unit", fuzz_unit},
    {"etcd", "etcd-manifest", fuzz_manifest},
    {0},
};
