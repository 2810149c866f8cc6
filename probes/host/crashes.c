#include "probes/host/crashes.h"

#include <ctype.h>
#include <string.h>

#include "common/file.h"
#include "probes/host/notes.h"

#define CRASH_IS_RECENT (14 * DAY) /* as for Ceph's RECENT_CRASH */
#define CRASH_LIMIT 100000

/* A report is a directory named like 2027-01-02T03:04:05.678901Z_UUID, so the date compares as text. */
int crashes_count(int directory, Usec since, uint64_t *ret)
{
    AUTO_STRINGS Strings names = {0};
    int r = directory_list(directory, ".", CRASH_LIMIT, &names);
    if (r == 0)
        r = directory_list(directory, "posted", CRASH_LIMIT, &names);
    if (r < 0 && r != -ENOENT)
        return r;
    char first[FIGURE_SIZE];
    format_timestamp(first, since);
    *ret = 0;
    EACH (name, &names)
        *ret += isdigit((unsigned char)**name) && strstr(*name, "Z_") && strcmp(*name, first) >= 0;
    return 0;
}

/* Counted again when either directory changes, and hourly as reports grow old. */
int crashes_recent(const Site *site, cJSON *notes, uint64_t *ret)
{
    Usec wall = clock_wall();
    struct stat posted = {0};
    fstatat(site->fd, "posted", &posted, 0);
    AUTO_FREE char *stamp =
        xasprintf("%ju %jd.%ld %ju %jd.%ld %ju", (uintmax_t)site->status.st_nlink,
                  (intmax_t)site->status.st_mtim.tv_sec, site->status.st_mtim.tv_nsec, (uintmax_t)posted.st_nlink,
                  (intmax_t)posted.st_mtim.tv_sec, posted.st_mtim.tv_nsec, (uintmax_t)(wall / HOUR));
    if (text_equal(stamp, json_get_text(notes, "crashStamp"))) {
        *ret = json_get_u64(notes, "crashes");
        return 0;
    }
    int r = crashes_count(site->fd, elapsed(wall, CRASH_IS_RECENT), ret);
    if (r == 0) {
        note_text(notes, "crashStamp", stamp);
        note_number(notes, "crashes", *ret);
    }
    return r;
}
