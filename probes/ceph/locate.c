#include "probes/ceph/locate.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "probes/ceph/names.h"
#include "probes/ownership/guard.h"

#define CONF_LIMIT (4 * MIB)
#define SOCKET_TABLE_LIMIT (64 * MIB)
/* The admin socket is among the first things that a daemon opens. */
#define DESCRIPTOR_LIMIT 512
#define LISTENING 0x10000

/* `view` is the process in whose root the paths lie; 0 is the agent. */
static void read_conf(CephOptions *options, pid_t view)
{
    AUTO_FREE char *list = ceph_option(options, "conf");
    for (char *rest = list; rest;) {
        const char *path = strsep(&rest, ",;");
        AUTO_CLOSE int fd = process_open(view, path + strspn(path, " "), O_PATH);
        AUTO_BUFFER Buffer text = {0};
        if (fd >= 0 && file_read(AT_FDCWD, FD_PATH(fd), CONF_LIMIT, &text) == 0) {
            ceph_options_read_conf(options, text.data);
            return;
        }
    }
}

static char *host_path(pid_t view, const char *inner)
{
    AUTO_FREE char *path = NULL;
    return inner && !strchr(inner, '$') && process_host_path(view, inner, &path) == 0 ? xstrdup(path) : NULL;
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

static void locate_directories(Sighting *sighting, const CephOptions *options, pid_t view)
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

/* The kubelet gives every container these files from the pod's own directory, ROOT/pods/UID. */
static void locate_pod(Place *place, pid_t pid)
{
    static const char *const files[] = {"/etc/hosts", "/dev/termination-log"};
    for (size_t i = 0; i < COUNT_OF(files) && !place->at[PLACE_POD]; i++) {
        AUTO_FREE char *path = host_path(pid, files[i]);
        const char *pods = path ? strstr(path, "/pods/") : NULL, *end = pods ? strchr(pods + 6, '/') : NULL;
        if (end) {
            place->at[PLACE_POD] = xstrndup(path, (size_t)(end - path));
            place_set(place, PLACE_LAYOUT, "rook");
        }
    }
}

/* The table lists every socket of a network namespace, so it is read once for all the daemons in one. */
static const SocketTable *read_socket_table(Survey *survey, pid_t pid)
{
    SocketTable *listeners = &survey->listeners;
    struct stat table_status;
    AUTO_BUFFER Buffer table = {0};
    if (stat(PROC_PATH(pid, "net/unix"), &table_status) < 0)
        return NULL;
    if (listeners->file == table_status.st_ino)
        return listeners;
    if (file_read(AT_FDCWD, PROC_PATH(pid, "net/unix"), SOCKET_TABLE_LIMIT, &table) < 0)
        return NULL;
    socket_table_clear(listeners);
    listeners->file = table_status.st_ino;
    for (char *rest = table.data; rest;) {
        const char *line = strsep(&rest, "\n");
        char flags[16], inode[24];
        int path_at = 0;
        if (sscanf(line, "%*s %*s %*s %15s %*s %*s %23s %n", flags, inode, &path_at) != 2 ||
            !(strtoul(flags, NULL, 16) & LISTENING))
            continue;
        *LIST_ADD(&listeners->links) = xasprintf("socket:[%s]", inode);
        strings_add(&listeners->paths, line + path_at);
    }
    return listeners;
}

/* The path, as the process names it, of the first admin socket that it listens on. */
static char *find_held_socket(Survey *survey, pid_t pid, const char *expected)
{
    const SocketTable *listeners = read_socket_table(survey, pid);
    if (!listeners)
        return NULL;
    AUTO_CLOSE int descriptors = open(PROC_PATH(pid, "fd"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (int fd = 0; listeners->links.count > 0 && fd < DESCRIPTOR_LIMIT; fd++) {
        char name[16], link[40] = "";
        snprintf(name, sizeof(name), "%d", fd);
        if (readlinkat(descriptors, name, link, sizeof(link) - 1) < 0 || !text_after(link, "socket:"))
            continue;
        for (size_t i = 0; i < listeners->links.count; i++) {
            const char *path = listeners->paths.items[i];
            if (text_equal(link, listeners->links.items[i]) &&
                (text_ends_with(path, ".asok") || text_equal(path, expected)))
                return xstrdup(path);
        }
    }
    return NULL;
}

/* Only a socket that the process was seen to hold gets its inode, which thus marks a place as complete. */
static void locate_socket(Survey *survey, Sighting *sighting, const CephOptions *options, pid_t pid)
{
    AUTO_FREE char *expected = ceph_option(options, "admin_socket"), *held = find_held_socket(survey, pid, expected);
    AUTO_FREE char *path = held ? NULL : host_path(pid, expected);
    if (held)
        process_host_path(pid, held, &path);
    if (!path)
        return;
    struct stat status;
    if (held && lstat(path, &status) == 0) {
        sighting->socket.device = status.st_dev;
        sighting->socket.inode = status.st_ino;
    }
    place_set(&sighting->place, PLACE_SOCKET, path);
    ceph_place_from_path(&sighting->place, path);
    set_shared_directory(&sighting->place, PLACE_RUN_DIR, dirname(path));
}

static bool has_listed_socket(const Settings *settings, const char *name)
{
    Survey sockets = {.settings = settings, .inotify = -1};
    ceph_survey_sockets(&sockets);
    bool listed = false;
    EACH (socket, &sockets.found)
        listed = listed || (socket->origin == ORIGIN_SOCKET && text_equal(socket->name, name));
    sightings_clear(&sockets.found);
    return listed;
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
    else if (!has_listed_socket(settings, sighting->name))
        sighting->place.at[PLACE_SOCKET] = xasprintf("%s%s", PROC_PATH(pid, "root"), expected);
}

void ceph_locate(Survey *survey, Sighting *sighting, CephOptions *options, pid_t pid)
{
    AUTO_CLOSE int root = process_open(pid, "/", O_PATH);
    read_conf(options, root >= 0 ? pid : 0);
    if (root < 0) {
        guess_socket(survey->settings, sighting, options, pid);
        return;
    }
    locate_pod(&sighting->place, pid);
    locate_directories(sighting, options, pid);
    locate_socket(survey, sighting, options, pid);
    AUTO_FREE char *fsid = ceph_option(options, "fsid");
    if (ceph_is_fsid(fsid))
        place_set(&sighting->place, PLACE_FSID, fsid);
}
