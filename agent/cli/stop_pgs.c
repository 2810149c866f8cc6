/* Our own count of what `osd ok-to-stop` counts: Ceph 20.2.4 says yes to two of a PG's three OSDs. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/cli/stop.h"

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = ((const Numbered *)a)->number, second = ((const Numbered *)b)->number;
    return (first > second) - (first < second);
}

static Index index_of(const cJSON *array, const char *number_key, const char *value_key)
{
    Index index = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, array)
        if (json_get(item, number_key))
            *LIST_ADD(&index) = (Numbered){json_get_u64(item, number_key), json_get_u64(item, value_key)};
    if (index.count > 0)
        qsort(index.items, index.count, sizeof(Numbered), compare_numbers);
    return index;
}

/* `text` starts with the number. */
static Numbered *index_find(const Index *index, const char *text)
{
    if (index->count == 0 || !isdigit((unsigned char)*text))
        return NULL;
    Numbered wanted = {.number = strtoull(text, NULL, 10)};
    return bsearch(&wanted, index->items, index->count, sizeof(Numbered), compare_numbers);
}

static void read_map(PgCensus *census)
{
    census->min_sizes = index_of(json_get(census->osd_map, "pools"), "pool", "min_size");
    census->staying_up = index_of(json_get(census->osd_map, "osds"), "osd", "up");
    EACH (number, census->stopping) {
        Numbered *osd = index_find(&census->staying_up, *number);
        if (osd)
            osd->value = 0;
    }
    census->osd_map = NULL;
}

/* A holder is 3 or "3", or "3(0)" in an erasure-coded pool, where a gap is a number that no OSD has. The map knows
 * of a death some seconds before the PG's statistics do. */
static bool would_serve(const PgCensus *census, const cJSON *holder)
{
    char number[FIGURE_SIZE];
    snprintf(number, sizeof(number), "%d", cJSON_IsNumber(holder) ? holder->valueint : -1);
    const Numbered *osd = index_find(&census->staying_up, cJSON_IsString(holder) ? holder->valuestring : number);
    return osd && osd->value == 1;
}

static int add_pg(PgCensus *census, const cJSON *pg)
{
    const char *id = json_get_text(pg, "pgid"), *state = json_get_text(pg, "state");
    const cJSON *holders = json_get(pg, "acting"), *complete = json_get(pg, "avail_no_missing"), *holder = NULL;
    if (!id || !state || !cJSON_IsArray(holders))
        return -EBADMSG;
    const Numbered *pool = index_find(&census->min_sizes, id);
    uint64_t needed = pool ? pool->value : 0, left = 0;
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
    if (census->osd_map)
        read_map(census);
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
    free(census->min_sizes.items);
    free(census->staying_up.items);
    strings_clear(&census->seen);
    strings_clear(&census->endangered);
}
