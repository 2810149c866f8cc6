/* Knows Ceph's daemons in the process list. */
#include <fcntl.h>
#include <string.h>

#include "common/file.h"
#include "probes/ceph/dial.h"
#include "probes/ceph/locate.h"
#include "probes/ceph/sight.h"

static const struct Program {
    const char *comm, *type;
    Kind kind;
} programs[] = {
    {"ceph-mon", "mon", KIND_MON},
    {"ceph-mgr", "mgr", KIND_MGR},
    {"ceph-osd", "osd", KIND_OSD},
    {"ceph-mds", "mds", KIND_MDS},
    {"radosgw", "client", KIND_RGW},
    {"rbd-mirror", "client", KIND_RBD_MIRROR},
    {"cephfs-mirror", "client", KIND_CEPHFS_MIRROR},
};

static const struct Program *find_program(const char *comm)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (text_equal(comm, programs[i].comm))
            return &programs[i];
    return NULL;
}

/* Some releases give the main thread a name that was meant for another: 18.2.7's gateway is "notif-worker0".
 * A daemon that executes itself anew through /proc/self/exe is "exe" until it has been loaded. */
static bool wants(const char *comm)
{
    return find_program(comm) || text_after(comm, "notif-worker") || text_equal(comm, "ms_dispatch") ||
           text_equal(comm, "exe");
}

static void read_options(CephOptions *options, const struct Program *program, const Strings *arguments, pid_t pid)
{
    AUTO_STRINGS Strings environment = {0};
    process_environment(pid, &environment);
    const char *conf = environment_get(&environment, "CEPH_CONF");
    ceph_options_set_default(options, "conf", conf ? conf : "/etc/ceph/$cluster.conf,$cluster.conf");
    ceph_options_read_arguments(options, program->type, arguments, environment_get(&environment, "CEPH_ARGS"));
    if (kind_is_ceph_client(program->kind))
        ceph_options_set_default(options, "admin_socket", "$run_dir/$cluster-$name.$pid.$cctid.asok");
}

static Sighting *examine(Survey *survey, const char *comm, pid_t pid, bool trusted)
{
    AUTO_STRINGS Strings arguments = {0};
    survey_failed(survey, process_arguments(pid, &arguments), PROC_PATH(pid, "cmdline"));
    if (arguments.count == 0)
        return NULL;
    const char *slash = strrchr(arguments.items[0], '/');
    const struct Program *program = find_program(find_program(comm) ? comm : slash ? slash + 1 : arguments.items[0]);
    if (!program)
        return NULL;

    CLEANUP(ceph_options_clear) CephOptions options = {0};
    read_options(&options, program, &arguments, pid);
    AUTO_FREE char *entity = ceph_option(&options, "name"), *cluster = ceph_option(&options, "cluster");
    if (!entity || !options.id || !*options.id)
        return NULL;

    /* A gateway or mirror daemon can run under any client's name. */
    CephName name;
    if (!ceph_parse_entity(entity, &name) || name.kind != program->kind) {
        name = (CephName){.kind = program->kind};
        TEXT_COPY(name.id, options.id);
    }
    TEXT_COPY(name.cluster, cluster);
    Sighting *sighting = ceph_sight(survey, ORIGIN_PROCESS, &name);
    sighting->passing = options.passing;
    if (trusted)
        ceph_locate(survey, sighting, &options, pid);
    return sighting;
}

/* A dead mount under one daemon's socket must not hold up the scan for all, so this asks no filesystem. */
static bool keeps_socket(const Sighting *known)
{
    const char *path = known->place.at[PLACE_SOCKET];
    struct statx status;
    return known->socket.inode != 0 &&
           (path_try_cached(path) == -EAGAIN ||
            (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 &&
             status.stx_ino == known->socket.inode));
}

static Sighting *recall(Survey *survey, const Process *process)
{
    if (!survey->previous)
        return NULL;
    EACH (known, survey->previous)
        if (process_same(&known->process, process) && kind_is_ceph(known->kind) && keeps_socket(known))
            return sightings_add_copy(&survey->found, known);
    return NULL;
}

/* The path is canonical. Most entries are too, and then none of the others is touched. */
static const char *entry_holding(const Strings *entries, const char *path)
{
    if (!path)
        return NULL;
    EACH (entry, entries)
        if (path_within(path, *entry))
            return *entry;
    EACH (entry, entries) {
        AUTO_FREE char *canonical = realpath(*entry, NULL);
        if (canonical && path_within(path, canonical))
            return *entry;
    }
    return NULL;
}

/* With `discover` off, a daemon that lives elsewhere is none of our business, even if one of ours has its name.
 * One that shows no place yet may be ours, but the paths that we expect of it are not to be tried. */
static bool admit(const Settings *settings, Sighting *sighting)
{
    Place *place = &sighting->place;
    const char *entry = entry_holding(&settings->ceph.socket_dirs, place->at[PLACE_SOCKET]);
    if (!entry)
        entry = entry_holding(&settings->ceph.data_roots, place->at[PLACE_DATA_DIR]);
    place_set(place, PLACE_FOUND_IN, entry);
    if (entry || settings->discover)
        return true;
    bool elsewhere = sighting->socket.inode != 0 || place->at[PLACE_DATA_DIR];
    place_clear(place);
    return !elsewhere;
}

static void drop(Sightings *sightings, Sighting *sighting)
{
    place_clear(&sighting->place);
    *sighting = sightings->items[--sightings->count];
}

/* A daemon's helper bears its name between fork and exec, and then the parent has the socket. Otherwise the parent
 * is only waiting for its child to become the daemon. */
static void drop_relative(Sightings *sightings, Sighting *sighting)
{
    EACH (other, sightings) {
        bool is_child = sighting->process.parent == other->process.pid;
        if ((is_child || other->process.parent == sighting->process.pid) && other->untrusted == sighting->untrusted &&
            text_equal(other->name, sighting->name)) {
            Sighting *parent = is_child ? other : sighting, *child = is_child ? sighting : other;
            drop(sightings, parent->socket.inode != 0 ? child : parent);
            return;
        }
    }
}

static void recognize(Survey *survey, const Process *process, const char *comm, bool trusted)
{
    Sighting *sighting = trusted ? recall(survey, process) : NULL;
    bool recalled = sighting;
    if (!recalled)
        sighting = examine(survey, comm, process->pid, trusted);
    if (!sighting)
        return;
    sighting->process = *process;
    sighting->untrusted = !trusted;
    if (recalled || admit(survey->settings, sighting))
        drop_relative(&survey->found, sighting);
    else
        drop(&survey->found, sighting);
}

const Recognizer ceph_recognizer = {.wants = wants, .recognize = recognize};
