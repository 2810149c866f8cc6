#include "probes/settings.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#define ACCOUNT_SPACE (64 * KIB)

Settings *settings_new(void)
{
    return settings_ref(NEW(Settings));
}

Settings *settings_ref(Settings *settings)
{
    settings->references++;
    return settings;
}

void settings_unref(Settings *settings)
{
    if (!settings || --settings->references > 0)
        return;
    EACH (entry, &settings->entries) {
        free(entry->name);
        free(entry->desired_version);
        place_clear(&entry->place);
    }
    free(settings->entries.items);
    strings_clear(&settings->ceph.socket_dirs);
    strings_clear(&settings->ceph.data_roots);
    strings_clear(&settings->ceph.command);
    free(settings->ceph.owner);
    free(settings->state_dir);
    free(settings);
}

const Entry *settings_entry(const Settings *settings, const char *target)
{
    EACH (entry, &settings->entries)
        if (text_equal(entry->name, target))
            return entry;
    return NULL;
}

/* The highest value is chown's "leave it as it is". */
static bool parse_id(const char *text, uint32_t *ret)
{
    uint64_t id = 0;
    if (text_to_u64(text, &id) < 0 || id >= UINT32_MAX)
        return false;
    *ret = (uint32_t)id;
    return true;
}

static int lookup_failed(int code, const char *what, const char *name, Error *error)
{
    if (code == ERANGE)
        return error_set(error, -ERANGE, "the entry of %s \"%s\" is larger than %s: write the owner as UID:GID", what,
                         name, BYTES(ACCOUNT_SPACE));
    return error_set(error, -ENOENT, "there is no %s \"%s\"", what, name);
}

int owner_parse(const char *text, Owner *ret, Error *error)
{
    AUTO_FREE char *user = xstrdup(text), *space = xreallocarray(NULL, ACCOUNT_SPACE, 1);
    char *group = user;
    strsep(&group, ":");
    bool has_group = group && *group;

    struct passwd account, *found = NULL;
    if (!parse_id(user, &ret->uid)) {
        int r = getpwnam_r(user, &account, space, ACCOUNT_SPACE, &found);
        if (!found)
            return lookup_failed(r, "user", user, error);
        *ret = (Owner){found->pw_uid, found->pw_gid};
    } else if (!has_group) {
        if (getpwuid_r(ret->uid, &account, space, ACCOUNT_SPACE, &found) == ERANGE)
            return lookup_failed(ERANGE, "user", user, error);
        if (!found)
            return error_set(error, -ENOENT, "user %s has no account to take a group from: write %s:GROUP", user, user);
        ret->gid = found->pw_gid;
    }

    if (has_group && !parse_id(group, &ret->gid)) {
        struct group entry, *found_group = NULL;
        int r = getgrnam_r(group, &entry, space, ACCOUNT_SPACE, &found_group);
        if (!found_group)
            return lookup_failed(r, "group", group, error);
        ret->gid = found_group->gr_gid;
    }
    return 0;
}

const char *format_owner(char *text, Owner owner)
{
    snprintf(text, FIGURE_SIZE, "%u:%u", owner.uid, owner.gid);
    return text;
}

static bool names_uid(const char *owner, uid_t uid)
{
    return owner && strtoul(owner, NULL, 10) == uid;
}

bool settings_is_daemon_account(const Settings *settings, uid_t uid)
{
    if (uid == 0)
        return false;
    if (uid == CEPH_CONTAINER_UID || names_uid(settings->ceph.owner, uid))
        return true;
    EACH (entry, &settings->entries)
        if (names_uid(entry->place.at[PLACE_OWNER], uid))
            return true;

    /* Asked each time: the packages that make these accounts may be installed after the agent starts. */
    char space[4 * KIB];
    struct passwd account, *found = NULL;
    return getpwuid_r(uid, &account, space, sizeof(space), &found) == 0 && found &&
           (text_equal(found->pw_name, "ceph") || text_equal(found->pw_name, "etcd"));
}
