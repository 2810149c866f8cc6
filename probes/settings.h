/* The part of the configuration that probes see. It never changes once loaded, so any thread may read it;
 * only the loop takes and drops references. */
#pragma once

#include <sys/types.h>

#include "common/clock.h"
#include "common/text.h"
#include "probes/place.h"

/* One entry of `etcd:` or `directories:`. */
typedef struct Entry {
    Kind kind;
    char *name; /* the target's: "etcd.main", "dir.backups" */
    Place place;
    bool repair;
    unsigned desired_members; /* 0: not set */
    char *desired_version;
    unsigned retries;
} Entry;

#define DEFAULT_RETRIES 5

typedef struct Settings {
    unsigned references;
    Usec interval, timeout, hung_after, busy_limit, host_interval, walk_interval, retire_after;
    bool discover;
    bool repair;
    char *state_dir;
    struct {
        Strings socket_dirs;
        Strings data_roots;
        bool allow_loop_devices;
        bool counters;
        Strings command;
        char *owner; /* "UID:GID" in numbers, or NULL */
    } ceph;
    LIST(Entry) entries;
} Settings;

Settings *settings_new(void); /* all zeroes, with one reference */
Settings *settings_ref(Settings *settings);
void settings_unref(Settings *settings);

/* The entry that configures this target, or NULL. */
const Entry *settings_entry(const Settings *settings, const char *target);

typedef struct Owner {
    uid_t uid;
    gid_t gid;
} Owner;

/* "USER:GROUP" in names or numbers; "USER" alone means that user's own group. Names can block. */
int owner_parse(const char *text, Owner *ret, Error *error);
/* "UID:GID". The macro's result lives to the end of the enclosing block. */
const char *format_owner(char *text, Owner owner);
#define OWNER_TEXT(owner) format_owner((char[FIGURE_SIZE]){0}, owner)

/* The account `ceph` in Ceph's container images, whatever the host calls it. */
#define CEPH_CONTAINER_UID 167

/* `etcd`, `ceph`, 167 or a configured owner; never root. It can block. */
bool settings_is_daemon_account(const Settings *settings, uid_t uid);
