/* The source that finds admin sockets. */
#include <sys/socket.h>

#include "common/file.h"
#include "probes/ceph/asok.h"
#include "probes/ceph/names.h"

static const char *const usual_directories[] = {CEPH_RUN, ROOK_ROOT "/exporter", MICROCEPH_ROOT "/current/run"};

/* The kernel refuses a datagram socket's connection to a stream socket with EPROTOTYPE if a process holds it, and
 * with ECONNREFUSED if none does. Unlike a real connection, that takes no place in the backlog and is not logged.
 * Where we may not try, the probe will say so. */
static bool is_held(const char *path)
{
    AUTO_CLOSE int fd = asok_connect(path, SOCK_DGRAM);
    return fd != -ECONNREFUSED && fd != -ENOENT;
}

static void add_socket(Survey *survey, const char *path, const CephName *name, const char *found_in)
{
    struct stat status;
    if (lstat(path, &status) < 0) {
        survey_failed(survey, errno, path);
        return;
    }
    if (!S_ISSOCK(status.st_mode))
        return;
    Sighting *sighting = ceph_sight(survey, is_held(path) ? ORIGIN_SOCKET : ORIGIN_DEAD_SOCKET, name);
    sighting->socket.device = status.st_dev;
    sighting->socket.inode = status.st_ino;
    place_set(&sighting->place, PLACE_SOCKET, path);
    place_set(&sighting->place, PLACE_FOUND_IN, found_in);
    ceph_place_from_path(&sighting->place, path);
}

/* With `clusters`, it also looks in the directories that cephadm makes there. */
static void scan(Survey *survey, const char *directory, const char *found_in, bool clusters, Strings *seen)
{
    survey_watch(survey, directory);
    AUTO_FREE char *canonical = realpath(directory, NULL);
    if (!canonical) {
        survey_failed(survey, errno, directory);
        return;
    }
    if (strings_contain(seen, canonical))
        return;
    strings_add(seen, canonical);

    AUTO_STRINGS Strings files = ceph_list(survey, canonical);
    EACH (file, &files) {
        AUTO_FREE char *path = xasprintf("%s/%s", canonical, *file);
        CephName name;
        if (ceph_parse_socket_name(*file, &name))
            add_socket(survey, path, &name, found_in);
        else if (clusters && ceph_is_fsid(*file))
            scan(survey, path, found_in, false, seen);
    }
}

void ceph_survey_sockets(Survey *survey)
{
    AUTO_STRINGS Strings seen = {0};
    EACH (directory, &survey->settings->ceph.socket_dirs)
        scan(survey, *directory, *directory, true, &seen);
    for (size_t i = 0; survey->settings->discover && i < COUNT_OF(usual_directories); i++)
        scan(survey, usual_directories[i], NULL, true, &seen);
}
