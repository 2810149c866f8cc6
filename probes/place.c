#include "probes/place.h"

#include <errno.h>

#include "common/text.h"

static const char *const kinds[] = {"mon", "mgr", "osd", "mds", "rgw", "rbd-mirror", "cephfs-mirror", "etcd", "dir"};

static const struct {
    const char *key;
    bool shown;
} fields[] = {
#define X(id, key, shown) {key, shown},
    PLACE_FIELDS(X)
#undef X
};

const char *kind_name(Kind kind)
{
    return kinds[kind];
}

int kind_of_name(const char *target, Kind *ret)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const char *rest = text_after(target, kinds[i]);
        if (rest && (*rest == '.' || *rest == '\0')) {
            *ret = (Kind)i;
            return 0;
        }
    }
    return -EINVAL;
}

const char *place_key(PlaceField field)
{
    return fields[field].key;
}

bool place_is_shown(PlaceField field)
{
    return fields[field].shown;
}

void place_set(Place *place, PlaceField field, const char *value)
{
    text_replace(&place->at[field], value);
}

void place_fill(Place *place, const Place *from)
{
    for (size_t i = 0; i < PLACE_COUNT; i++)
        if (!place->at[i])
            place->at[i] = xstrdup(from->at[i]);
}

bool place_equal(const Place *a, const Place *b)
{
    for (size_t i = 0; i < PLACE_COUNT; i++)
        if (!text_equal(a->at[i], b->at[i]))
            return false;
    return true;
}

void place_clear(Place *place)
{
    for (size_t i = 0; i < PLACE_COUNT; i++)
        free(place->at[i]);
    *place = (Place){0};
}
