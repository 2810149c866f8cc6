/* Our own count of what `osd ok-to-stop` counts: Ceph 20.2.4 says yes to two of a PG's three OSDs. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/cli/stop.h"

static const cJSON *find_numbered(const cJSON *array, const char *key, uint64_t number)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, array)
        if (json_get(item, key) && json_get_u64(item, key) == number)
            return item;
    return NULL;
}

/* A holder is 3 or "3", or "3(0)" in an erasure-coded pool, where a gap is a number that no OSD has. The map knows
 * of a death some seconds before the PG's statistics do. */
static bool would_serve(const PgCensus *census, const cJSON *holder)
{
    char number[FIGURE_SIZE];
    if (cJSON_IsString(holder))
        snprintf(number, sizeof(number), "%.*s", (int)strcspn(holder->valuestring, "("), holder->valuestring);
    else
        snprintf(number, sizeof(number), "%d", cJSON_IsNumber(holder) ? holder->valueint : -1);
    uint64_t osd = 0;
    return text_to_u64(number, &osd) == 0 && !strings_contain(census->stopping, number) &&
           json_get_u64(find_numbered(json_get(census->osd_map, "osds"), "osd", osd), "up") == 1;
}

static int add_pg(PgCensus *census, const cJSON *pg)
{
    const char *id = json_get_text(pg, "pgid"), *state = json_get_text(pg, "state");
    const cJSON *holders = json_get(pg, "acting"), *complete = json_get(pg, "avail_no_missing"), *holder = NULL;
    if (!id || !state || !cJSON_IsArray(holders))
        return -EBADMSG;
    const cJSON *pool = find_numbered(json_get(census->osd_map, "pools"), "pool", strtoull(id, NULL, 10));
    uint64_t needed = json_get_u64(pool, "min_size"), left = 0;
    if (needed == 0)
        return -EBADMSG;
    /* An OSD that still lacks objects is no stand-in for one that has them. */
    if (strstr(state, "degraded") && cJSON_IsArray(complete))
        holders = complete;
    cJSON_ArrayForEach (holder, holders)
        left += would_serve(census, holder);

    strings_add(&census->seen, id);
    if (left >= needed)
        return 0;
    if (census->endangered.count == 0)
        snprintf(census->example, sizeof(census->example), "%s would have %" PRIu64 " left, and min_size is %" PRIu64,
                 id, left, needed);
    strings_add(&census->endangered, id);
    return 0;
}

int pg_census_add(PgCensus *census, const cJSON *listing)
{
    /* An OSD with no PGs has no list. */
    const cJSON *pgs = json_get(listing, "pg_stats"), *pg = NULL;
    if (!cJSON_IsArray(pgs))
        return !pgs && json_get_bool(listing, "pg_ready") ? 0 : -EBADMSG;
    if (cJSON_IsFalse(json_get(listing, "pg_ready")))
        return -EBADMSG;
    cJSON_ArrayForEach (pg, pgs)
        if (add_pg(census, pg) < 0)
            return -EBADMSG;
    return 0;
}

void pg_census_clear(PgCensus *census)
{
    strings_clear(&census->seen);
    strings_clear(&census->endangered);
}
