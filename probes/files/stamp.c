#include "probes/files/stamp.h"

#include <inttypes.h>

/* File times are coarse: a second write this soon after the first may leave them as they are. */
#define TIME_GRAIN SECOND

Usec file_changed_at(const struct stat *status)
{
    return usec_of(status->st_ctim);
}

void stamp_add(Buffer *stamp, const struct stat *status)
{
    Usec changed = file_changed_at(status), now = clock_wall();
    bool unsettled = changed <= now && now - changed < TIME_GRAIN;
    buffer_printf(stamp, "%ju %ju %jd %" PRIu64 " %" PRIu64 ";", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino,
                  (intmax_t)status->st_size, changed, unsettled ? now : 0);
}
