/* The source that finds data directories, and the units and pods that claim them. */
#include <fcntl.h>
#include <string.h>

#include "common/file.h"
#include "probes/ceph/sight.h"
#include "probes/units.h"

#define KUBELET_PODS "/var/lib/kubelet/pods"
#define POD_LOGS "/var/log/pods"

/* A directory like /var/lib/ceph, and where its daemons keep the rest, if that is known. */
typedef struct Root {
    const char *path, *log, *run;
    const char *found_in;
} Root;

static const Root usual_roots[] = {
    {CEPH_LIB, CEPH_LOG, CEPH_RUN, NULL},
    {ROOK_ROOT, NULL, ROOK_ROOT "/exporter", NULL},
    {MICROCEPH_ROOT "/common/data", MICROCEPH_ROOT "/common/logs", MICROCEPH_ROOT "/current/run", NULL},
};

static void set_directory(Place *place, PlaceField field, const char *parent, const char *name)
{
    if (!parent)
        return;
    AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
    AUTO_FREE char *canonical = realpath(path, NULL);
    if (ceph_is_directory(canonical))
        place_set(place, field, canonical);
}

static char *read_line_in(const char *directory, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, file);
    char *line = NULL;
    file_read_line(AT_FDCWD, path, &line);
    return line;
}

/* NULL unless `path` is a directory. A link in its place stays in the path: whoever changes owners must see it. */
static Place *add_directory(Survey *survey, const Root *root, const char *path, const CephName *name)
{
    if (!ceph_is_directory(path))
        return NULL;
    Place *place = &ceph_sight(survey, ORIGIN_DIRECTORY, name)->place;
    place_set(place, PLACE_DATA_DIR, path);
    place_set(place, PLACE_FOUND_IN, root->found_in);
    ceph_place_from_path(place, path);
    AUTO_FREE char *fsid = name->kind == KIND_OSD ? read_line_in(path, "ceph_fsid") : NULL;
    if (ceph_is_fsid(fsid))
        place_set(place, PLACE_FSID, fsid);
    return place;
}

/* Both halves of "CLUSTER-ID" may hold dashes. An OSD's ID has none; for the rest, a file in /etc/ceph decides. */
static char *find_separator(const Settings *settings, const char *type, char *entry)
{
    char *first = strchr(entry, '-');
    if (text_equal(type, "osd"))
        return strrchr(entry, '-');
    if (text_equal(type, "radosgw") && strstr(entry, "-rgw."))
        return strstr(entry, "-rgw.");
    for (char *dash = first; dash && settings->discover; dash = strchr(dash + 1, '-')) {
        AUTO_FREE char *conf = xasprintf("/etc/ceph/%.*s.conf", (int)(dash - entry), entry);
        if (access(conf, F_OK) == 0)
            return dash;
    }
    return first;
}

/* ROOT/TYPE/CLUSTER-ID */
static void scan_packaged(Survey *survey, const Root *root, const char *directory, const char *type)
{
    AUTO_STRINGS Strings entries = ceph_list(survey, directory);
    EACH (entry, &entries) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, *entry);
        char *dash = find_separator(survey->settings, type, *entry);
        if (!dash)
            continue;
        *dash = '\0';
        const char *id = dash + 1;
        AUTO_FREE char *entity = xasprintf("%s.%s", text_equal(type, "radosgw") ? "client" : type, id);
        AUTO_FREE char *plain = xasprintf("%s.%s", type, id);
        CephName name;
        uint64_t number = 0;
        if (!(ceph_parse_entity(entity, &name) || ceph_parse_entity(plain, &name)) ||
            (name.kind == KIND_OSD && text_to_u64(id, &number) < 0))
            continue;
        Place *place = add_directory(survey, root, path, &name);
        if (place) {
            set_directory(place, PLACE_LOG_DIR, root->log, ".");
            set_directory(place, PLACE_RUN_DIR, root->run, ".");
            set_directory(place, PLACE_CRASH_DIR, root->path, "crash");
        }
    }
}

/* ROOT/FSID/TYPE.ID */
static void scan_cephadm(Survey *survey, const Root *root, const char *directory, const char *fsid)
{
    AUTO_STRINGS Strings entries = ceph_list(survey, directory);
    EACH (entry, &entries) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, *entry);
        CephName name;
        Place *place = ceph_parse_entity(*entry, &name) ? add_directory(survey, root, path, &name) : NULL;
        if (place) {
            set_directory(place, PLACE_LOG_DIR, root->log, fsid);
            set_directory(place, PLACE_RUN_DIR, root->run, fsid);
            set_directory(place, PLACE_CRASH_DIR, directory, "crash");
        }
    }
}

static void add_rook(Survey *survey, const Root *root, const char *path, const char *entity, const char *namespace)
{
    CephName name;
    Place *place = ceph_parse_entity(entity, &name) ? add_directory(survey, root, path, &name) : NULL;
    if (!place)
        return;
    place_set(place, PLACE_LAYOUT, "rook");
    set_directory(place, PLACE_LOG_DIR, namespace, "log");
    set_directory(place, PLACE_CRASH_DIR, namespace, "crash");
    set_directory(place, PLACE_RUN_DIR, root->path, "exporter");
}

/* ROOT/NAMESPACE/FSID_UUID */
static void scan_rook_osds(Survey *survey, const Root *root, const char *namespace)
{
    AUTO_STRINGS Strings entries = ceph_list(survey, namespace);
    EACH (entry, &entries) {
        /* An OSD on a volume claim has no fsid before the underscore. */
        const char *underscore = strchr(*entry, '_');
        if (!underscore || !ceph_is_fsid(underscore + 1))
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s", namespace, *entry);
        AUTO_FREE char *id = read_line_in(path, "whoami");
        uint64_t number = 0;
        if (text_to_u64(id, &number) < 0)
            continue;
        AUTO_FREE char *entity = xasprintf("osd.%s", id);
        add_rook(survey, root, path, entity, namespace);
    }
}

/* Nothing in a mon's path names its namespace, so it gets one only where there is no choice. */
static void scan_rook(Survey *survey, const Root *root, const Strings *entries)
{
    AUTO_STRINGS Strings namespaces = {0};
    EACH (entry, entries) {
        AUTO_FREE char *path = xasprintf("%s/%s", root->path, *entry), *log = xasprintf("%s/log", path);
        bool has_logs = ceph_is_directory(log);
        if (has_logs)
            strings_add(&namespaces, path);
        if (has_logs || (text_equal(root->path, ROOK_ROOT) && !text_after(*entry, "mon-")))
            scan_rook_osds(survey, root, path);
    }
    EACH (entry, entries) {
        const char *id = text_after(*entry, "mon-");
        if (!id)
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s/data", root->path, *entry), *entity = xasprintf("mon.%s", id);
        add_rook(survey, root, path, entity, namespaces.count == 1 ? namespaces.items[0] : NULL);
    }
}

static void scan_root(Survey *survey, Root root, Strings *seen)
{
    static const char *const types[] = {"mon", "mgr", "osd", "mds", "radosgw"};
    const char *canonical = ceph_visit(survey, root.path, seen);
    if (!canonical)
        return;
    root.path = canonical;

    AUTO_STRINGS Strings entries = ceph_list(survey, canonical);
    EACH (entry, &entries) {
        AUTO_FREE char *directory = xasprintf("%s/%s", canonical, *entry);
        if (ceph_is_fsid(*entry))
            scan_cephadm(survey, &root, directory, *entry);
        for (size_t i = 0; i < COUNT_OF(types); i++)
            if (text_equal(*entry, types[i]))
                scan_packaged(survey, &root, directory, *entry);
    }
    scan_rook(survey, &root, &entries);
}

/* MicroCeph has one unit for all daemons of a kind. */
static void claim_microceph(Survey *survey, const char *unit)
{
    for (size_t i = 0, count = survey->found.count; i < count; i++) {
        Sighting found = survey->found.items[i];
        if (found.origin != ORIGIN_DIRECTORY || !text_equal(found.place.at[PLACE_LAYOUT], "microceph"))
            continue;
        AUTO_FREE char *own_unit = xasprintf("snap.microceph.%s.service", kind_name(found.kind));
        found.origin = ORIGIN_CLAIM;
        if (text_equal(unit, own_unit))
            sightings_add_copy(&survey->found, &found);
    }
}

static void claim_by_units(Survey *survey)
{
    AUTO_STRINGS Strings units = survey_enabled_units(survey);
    EACH (unit, &units) {
        CephName name;
        char fsid[FSID_SIZE];
        if (ceph_parse_unit(*unit, &name, fsid))
            place_set(&ceph_sight(survey, ORIGIN_CLAIM, &name)->place, PLACE_FSID, *fsid ? fsid : NULL);
        else if (text_after(*unit, "snap.microceph."))
            claim_microceph(survey, *unit);
    }
}

/* The kubelet names a pod's log directory NAMESPACE_POD_UID, and keeps it a while after the pod has left. */
static void claim_by_pods(Survey *survey)
{
    AUTO_STRINGS Strings entries = ceph_list(survey, POD_LOGS);
    EACH (entry, &entries) {
        char *uid = *entry;
        strsep(&uid, "_");
        const char *pod = strsep(&uid, "_");
        CephName name;
        if (!uid || !ceph_parse_pod_name(pod, &name))
            continue;
        AUTO_FREE char *directory = xasprintf(KUBELET_PODS "/%s", uid);
        if (ceph_is_directory(directory))
            ceph_sight(survey, ORIGIN_CLAIM, &name);
    }
}

void ceph_survey_directories(Survey *survey)
{
    AUTO_STRINGS Strings seen = {0};
    bool discover = survey->settings->discover;
    EACH (path, &survey->settings->ceph.data_roots) {
        Root root = {.path = *path};
        for (size_t i = 0; discover && i < COUNT_OF(usual_roots); i++)
            if (text_equal(path_within(*path, usual_roots[i].path), ""))
                root = usual_roots[i];
        root.found_in = *path;
        scan_root(survey, root, &seen);
    }
    if (!discover)
        return;
    for (size_t i = 0; i < COUNT_OF(usual_roots); i++)
        scan_root(survey, usual_roots[i], &seen);
    claim_by_units(survey);
    claim_by_pods(survey);
}
