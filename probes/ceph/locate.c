#include "probes/ceph/locate.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "common/file.h"
#include "probes/ceph/held.h"
#include "probes/ceph/sight.h"
#include "probes/ownership/guard.h"

#define CONF_LIMIT (4 * MIB)

/* Where we may not look into the process's root, ours stands in for it. */
static void read_conf(CephOptions *options, const ProcessView *view)
{
    AUTO_FREE char *list = ceph_option(options, "conf");
    for (char *rest = list; rest;) {
        const char *path = strsep(&rest, ",;");
        path += strspn(path, " ");
        AUTO_CLOSE int fd = view->root >= 0 ? process_view_open(view, path, O_PATH) : process_open(0, path, O_PATH);
        AUTO_BUFFER Buffer text = {0};
        if (fd >= 0 && file_read(AT_FDCWD, FD_PATH(fd), CONF_LIMIT, &text) == 0) {
            ceph_options_read_conf(options, text.data);
            return;
        }
    }
}

static char *host_path(ProcessView *view, const char *inner)
{
    AUTO_FREE char *path = NULL;
    return inner && !strchr(inner, '$') && process_view_host_path(view, inner, &path) == 0 ? xstrdup(path) : NULL;
}

/* A daemon can be told to log in /var/log or to /dev/stderr; that does not make those directories its own. */
static bool is_daemons_directory(const char *path)
{
    struct stat status;
    if (!path || path_is_system(path) || stat(path, &status) < 0)
        return false;
    /* cephadm's and the packages' own may be sticky, but are never open to all. */
    return S_ISDIR(status.st_mode) && (status.st_mode & (S_ISVTX | S_IWOTH)) != (S_ISVTX | S_IWOTH);
}

static void set_shared_directory(Place *place, PlaceField field, const char *path)
{
    if (is_daemons_directory(path))
        place_set(place, field, path);
}

static void locate_directories(Sighting *sighting, const CephOptions *options, ProcessView *view)
{
    Place *place = &sighting->place;
    AUTO_FREE char *key = xasprintf("%s_data", kind_name(sighting->kind));
    AUTO_FREE char *inner_data = ceph_option(options, key), *data = host_path(view, inner_data);
    if (ceph_is_directory(data)) {
        place_set(place, PLACE_DATA_DIR, data);
        place_set(place, PLACE_INNER_DATA_DIR, inner_data);
        ceph_place_from_path(place, data);
    }

    AUTO_FREE char *inner_crash = ceph_option(options, "crash_dir"), *crash = host_path(view, inner_crash);
    set_shared_directory(place, PLACE_CRASH_DIR, crash);

    AUTO_FREE char *inner_log = ceph_option(options, "log_file"), *log = host_path(view, inner_log);
    AUTO_FREE char *log_copy = xstrdup(log);
    set_shared_directory(place, PLACE_LOG_DIR, log ? dirname(log_copy) : NULL);
    place_set(place, PLACE_LOG_FILE, place->at[PLACE_LOG_DIR] ? log : NULL);
}

/* The kubelet mounts these files in every container from the pod's own directory, ROOT/pods/UID. */
static void locate_pod(Place *place, ProcessView *view)
{
    static const char *const files[] = {"/etc/hosts", "/dev/termination-log"};
    for (size_t i = 0; i < COUNT_OF(files) && !place->at[PLACE_POD]; i++) {
        struct statx status;
        if (statx(view->root, files[i] + 1, AT_SYMLINK_NOFOLLOW, 0, &status) < 0 ||
            !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
            continue;
        AUTO_FREE char *path = host_path(view, files[i]);
        const char *pods = path ? strstr(path, "/pods/") : NULL, *end = pods ? strchr(pods + 6, '/') : NULL;
        if (end) {
            place->at[PLACE_POD] = xstrndup(path, (size_t)(end - path));
            place_set(place, PLACE_LAYOUT, "rook");
        }
    }
}

/* Only a socket that the process was seen to hold gets its inode, which thus marks a place as complete. */
static void locate_socket(Survey *survey, Sighting *sighting, const CephOptions *options, ProcessView *view)
{
    struct stat status = {0};
    AUTO_FREE char *expected = ceph_option(options, "admin_socket");
    AUTO_FREE char *path = ceph_held_socket(survey, view, expected, &status);
    if (!path)
        path = host_path(view, expected);
    if (!path)
        return;
    sighting->socket.device = status.st_dev;
    sighting->socket.inode = status.st_ino;
    place_set(&sighting->place, PLACE_SOCKET, path);
    ceph_place_from_path(&sighting->place, path);
    set_shared_directory(&sighting->place, PLACE_RUN_DIR, dirname(path));
}

/* For a process that we may not look into. Where its socket is out of sight too, the path leads through the process's
 * root, so that the probe is denied and says so instead of taking the daemon for one that does not listen yet. */
static void guess_socket(const Settings *settings, Sighting *sighting, const CephOptions *options, pid_t pid)
{
    AUTO_FREE char *expected = ceph_option(options, "admin_socket");
    if (!expected || *expected != '/')
        return;
    AUTO_FREE char *head = xstrdup(expected), *directory = realpath(dirname(head), NULL);
    AUTO_FREE char *path = directory ? xasprintf("%s%s", directory, strrchr(expected, '/')) : xstrdup(expected);
    if (access(path, F_OK) == 0 || errno == EACCES)
        sighting->place.at[PLACE_SOCKET] = TAKE(path);
    else if (!ceph_has_listed_socket(settings, sighting->name))
        sighting->place.at[PLACE_SOCKET] = xasprintf("%s%s", PROC_PATH(pid, "root"), expected);
}

void ceph_locate(Survey *survey, Sighting *sighting, CephOptions *options, pid_t pid)
{
    AUTO_VIEW ProcessView view = process_view(pid, &survey->host_mounts);
    read_conf(options, &view);
    if (view.root < 0) {
        guess_socket(survey->settings, sighting, options, pid);
        return;
    }
    locate_pod(&sighting->place, &view);
    locate_directories(sighting, options, &view);
    locate_socket(survey, sighting, options, &view);
    AUTO_FREE char *fsid = ceph_option(options, "fsid");
    if (ceph_is_fsid(fsid))
        place_set(&sighting->place, PLACE_FSID, fsid);
}
