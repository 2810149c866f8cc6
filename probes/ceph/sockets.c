/* The source that finds admin sockets. */
#include <sys/socket.h>

#include "common/file.h"
#include "probes/ceph/dial.h"
#include "probes/ceph/sight.h"

static const char *const usual_directories[] = {CEPH_RUN, ROOK_ROOT "/exporter", MICROCEPH_ROOT "/current/run"};

typedef struct Scan {
    Survey *survey;
    const char *only; /* a target's name, or NULL for all */
    Strings seen;
    int tester; /* a datagram socket, or a negative errno */
} Scan;

/* The kernel refuses a datagram socket's connection to a stream socket with EPROTOTYPE if a process holds it, and
 * with ECONNREFUSED if none does. Unlike a real connection, that takes no place in the backlog and is not logged.
 * Where we may not try, the probe will say so. */
static bool is_held(const Scan *scan, const char *path)
{
    int r = scan->tester < 0 ? scan->tester : dial(scan->tester, path);
    return r != -ECONNREFUSED && r != -ENOENT;
}

static bool is_wanted(const Scan *scan, const CephName *name)
{
    AUTO_FREE char *target = scan->only ? xasprintf("%s.%s", kind_name(name->kind), name->id) : NULL;
    return !target || text_equal(target, scan->only);
}

static void add_socket(const Scan *scan, const char *path, const CephName *name, const char *found_in)
{
    Survey *survey = scan->survey;
    struct stat status;
    if (lstat(path, &status) < 0) {
        survey_failed(survey, errno, path);
        return;
    }
    if (!S_ISSOCK(status.st_mode))
        return;
    Sighting *sighting = ceph_sight(survey, is_held(scan, path) ? ORIGIN_SOCKET : ORIGIN_DEAD_SOCKET, name);
    sighting->socket.device = status.st_dev;
    sighting->socket.inode = status.st_ino;
    place_set(&sighting->place, PLACE_SOCKET, path);
    place_set(&sighting->place, PLACE_FOUND_IN, found_in);
    ceph_place_from_path(&sighting->place, path);
}

/* With `clusters`, it also looks in the directories that cephadm makes there. */
static void scan_directory(Scan *scan, const char *directory, const char *found_in, bool clusters)
{
    survey_watch(scan->survey, directory);
    const char *canonical = ceph_visit(scan->survey, directory, &scan->seen);
    if (!canonical)
        return;
    AUTO_STRINGS Strings files = ceph_list(scan->survey, canonical);
    EACH (file, &files) {
        AUTO_FREE char *path = xasprintf("%s/%s", canonical, *file);
        CephName name;
        if (ceph_parse_socket_name(*file, &name) && is_wanted(scan, &name))
            add_socket(scan, path, &name, found_in);
        else if (clusters && ceph_is_fsid(*file))
            scan_directory(scan, path, found_in, false);
    }
}

static void scan_all(Survey *survey, const char *only)
{
    AUTO_CLOSE int tester = dial_socket(SOCK_DGRAM);
    Scan scan = {.survey = survey, .only = only, .tester = tester};
    EACH (directory, &survey->settings->ceph.socket_dirs)
        scan_directory(&scan, *directory, *directory, true);
    for (size_t i = 0; survey->settings->discover && i < COUNT_OF(usual_directories); i++)
        scan_directory(&scan, usual_directories[i], NULL, true);
    strings_clear(&scan.seen);
}

void ceph_survey_sockets(Survey *survey)
{
    scan_all(survey, NULL);
}

bool ceph_has_listed_socket(const Settings *settings, const char *name)
{
    Survey survey = {.settings = settings, .inotify = -1};
    scan_all(&survey, name);
    bool listed = false;
    EACH (socket, &survey.found)
        listed = listed || socket->origin == ORIGIN_SOCKET;
    sightings_clear(&survey.found);
    return listed;
}
