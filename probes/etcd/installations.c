/* Finds an etcd that may not be running, from the files that its installer left. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "common/file.h"
#include "probes/etcd/flat_yaml.h"
#include "probes/etcd/locate.h"
#include "probes/probe.h"
#include "probes/units.h"

#define DROP_IN_LIMIT 256
#define SERVICE_LIMIT (2 * MIB) /* of the unit, its drop-ins and its environment files together */
#define SERVICE "etcd.service"
#define USUAL_DATA_DIR "/var/lib/etcd"
#define ETCDADM_ENVIRONMENT "/etc/etcd/etcd.env"

/* What Debian's unit says. */
static const char debian_unit[] = "Environment=ETCD_NAME=%H ETCD_DATA_DIR=/var/lib/etcd/default\n"
                                  "EnvironmentFile=-/etc/default/etcd\n"
                                  "ExecStart=/usr/bin/etcd $DAEMON_ARGS\n";

static bool read_text(Survey *survey, const char *path, Buffer *text)
{
    buffer_clear(text);
    return survey_read(survey, path, ETCD_FILE_LIMIT, text) == 0 && text->length > 0;
}

/* Whether a parser succeeded. A file that is too much for it may hide an etcd, which a malformed one does not. */
static bool is_parsed(Survey *survey, int code, const char *path)
{
    if (code == -EFBIG && !survey->problem.text[0])
        error_set(&survey->problem, code,
                  "cannot read %s: shorten it to %d levels, %d values, %d variables or volumes, %d mounts, and %s in a "
                  "line or filled in from variables",
                  path, YAML_DEPTH_LIMIT, YAML_VALUE_LIMIT, POD_LIST_LIMIT, POD_MOUNT_LIMIT, BYTES(EXPANSION_LIMIT));
    return code == 0;
}

static bool is_enabled(Survey *survey, const char *unit)
{
    AUTO_STRINGS Strings units = survey_enabled_units(survey);
    return strings_contain(&units, unit);
}

static char *resolve(const void *launch, const char *path)
{
    if (*path != '/')
        return NULL;
    AUTO_FREE char *found = launch_host_path(launch, path);
    char *canonical = realpath(found, NULL);
    struct stat status;
    /* As for a process, a link to a file is kept: rotation may move it. */
    if (canonical && stat(canonical, &status) == 0 && S_ISDIR(status.st_mode))
        return canonical;
    free(canonical);
    return TAKE(found);
}

static bool is_sighted(const Survey *survey, const char *data)
{
    EACH (sighting, &survey->found)
        if (sighting->origin == ORIGIN_DIRECTORY && text_equal(sighting->place.at[PLACE_DATA_DIR], data))
            return true;
    return false;
}

static void sight(Survey *survey, const char *name, const Place *place, bool claimed)
{
    const char *data = place->at[PLACE_DATA_DIR];
    if (!data)
        return;
    AUTO_FREE char *member = xasprintf("%s/member", data);
    struct stat status;
    if (stat(member, &status) < 0)
        survey_failed(survey, errno, member);
    else if (S_ISDIR(status.st_mode) && !is_sighted(survey, data))
        place_fill(&sightings_add(&survey->found, ORIGIN_DIRECTORY, KIND_ETCD, name)->place, place);
    if (claimed)
        place_fill(&sightings_add(&survey->found, ORIGIN_CLAIM, KIND_ETCD, name)->place, place);
}

/* `source` is the file that led here, and `layout` that file's, or NULL. */
static void sight_launch(Survey *survey, const Launch *launch, const char *source, const char *layout, const char *host,
                         bool claimed)
{
    CLEANUP(etcd_options_clear) EtcdOptions options = {0};
    if (!is_parsed(survey, launch_options(launch, &options), source))
        return;
    if (options.at[ETCD_CONFIG_FILE]) {
        AUTO_FREE char *path = resolve(launch, options.at[ETCD_CONFIG_FILE]);
        AUTO_BUFFER Buffer text = {0};
        if (!path || !read_text(survey, path, &text) ||
            !is_parsed(survey, etcd_options_read_config(&options, text.data, text.length), path))
            return;
    }
    CLEANUP(place_clear) Place place = {0};
    etcd_locate(&place, &options, true, resolve, launch);
    place_set(&place, PLACE_LAYOUT, layout);
    etcd_locate_client(&place);
    /* OpenShift's script works the name out, and it is the node's. */
    const char *unnamed = text_equal(place.at[PLACE_LAYOUT], "openshift") ? host : ETCD_DEFAULT_NAME;
    sight(survey, options.at[ETCD_NAME] ? options.at[ETCD_NAME] : unnamed, &place, claimed);
}

static void survey_manifest(Survey *survey, const char *path, const char *layout, const char *host)
{
    AUTO_BUFFER Buffer text = {0};
    CLEANUP(launch_clear) Launch launch = {0};
    if (read_text(survey, path, &text) &&
        is_parsed(survey, launch_read_manifest(&launch, text.data, text.length), path))
        sight_launch(survey, &launch, path, layout, host, true);
}

static void survey_rancher(Survey *survey, const char *product, const char *unit, const char *host)
{
    AUTO_FREE char *manifest = xasprintf("/var/lib/rancher/%s/agent/pod-manifests/etcd.yaml", product),
                   *config = xasprintf("/var/lib/rancher/%s/server/db/etcd/config", product);
    if (access(config, F_OK) < 0)
        return;
    CLEANUP(launch_clear) Launch launch = {0};
    *LIST_ADD(&launch.arguments) = xasprintf("--config-file=%s", config);
    sight_launch(survey, &launch, config, product, host, is_enabled(survey, unit) || access(manifest, F_OK) == 0);
}

/* `total` counts the bytes of etcd.service's files so far. */
static bool read_part(Survey *survey, const char *path, Buffer *text, size_t *total)
{
    if (*total > SERVICE_LIMIT || !read_text(survey, path, text))
        return false;
    *total += text->length;
    if (*total > SERVICE_LIMIT && !survey->problem.text[0])
        error_set(&survey->problem, EFBIG, "cannot read %s: shorten the files of " SERVICE " to %s in all", path,
                  BYTES(SERVICE_LIMIT));
    return *total <= SERVICE_LIMIT;
}

static bool read_unit(Survey *survey, Launch *launch, const char *host, size_t *total)
{
    static const char *const units[] = {"/etc/systemd/system/etcd.service", "/usr/lib/systemd/system/etcd.service",
                                        "/lib/systemd/system/etcd.service"};
    static const char drop_ins[] = "/etc/systemd/system/etcd.service.d";
    AUTO_BUFFER Buffer text = {0};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(units) && !found; i++)
        found = read_part(survey, units[i], &text, total);
    if (!found) {
        buffer_clear(&text);
        buffer_puts(&text,
                    access(ETCDADM_ENVIRONMENT, F_OK) == 0 ? "EnvironmentFile=" ETCDADM_ENVIRONMENT : debian_unit);
    }
    bool parsed = is_parsed(survey, launch_read_unit(launch, text.data, host), SERVICE);

    AUTO_STRINGS Strings names = {0};
    survey_list(survey, drop_ins, DROP_IN_LIMIT, &names);
    EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", drop_ins, *name);
        if (parsed && text_ends_with(path, ".conf") && read_part(survey, path, &text, total))
            parsed = is_parsed(survey, launch_read_unit(launch, text.data, host), path);
    }
    return parsed;
}

static void survey_service(Survey *survey, const char *host)
{
    CLEANUP(launch_clear) Launch launch = {0};
    AUTO_BUFFER Buffer text = {0};
    size_t total = 0;
    if (!read_unit(survey, &launch, host, &total))
        return;
    EACH (path, &launch.environment_files)
        if (read_part(survey, *path, &text, &total))
            launch_read_environment(&launch, text.data);
    if (total <= SERVICE_LIMIT)
        sight_launch(survey, &launch, SERVICE, NULL, host, is_enabled(survey, SERVICE));
}

/* What stays when a manifest is moved away or a unit removed. */
static void survey_leftover(Survey *survey, const char *directory, const char *host)
{
    CLEANUP(place_clear) Place place = {0};
    place.at[PLACE_DATA_DIR] = realpath(directory, NULL);
    sight(survey, host, &place, false);
}

void etcd_survey_installations(Survey *survey)
{
    if (!survey->settings->discover)
        return;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    survey_manifest(survey, "/etc/kubernetes/manifests/etcd.yaml", "kubeadm", host);
    survey_manifest(survey, "/etc/kubernetes/manifests/etcd-pod.yaml", "openshift", host);
    survey_rancher(survey, "k3s", "k3s.service", host);
    survey_rancher(survey, "rke2", "rke2-server.service", host);
    survey_service(survey, host);
    survey_leftover(survey, USUAL_DATA_DIR, host);
    survey_leftover(survey, USUAL_DATA_DIR "/default", host);
}
