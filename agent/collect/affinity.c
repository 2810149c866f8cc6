#include "agent/collect/affinity.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

#define SUFFIX_DIGITS 8
#define HEX "0123456789abcdef"

static bool places_agree(const Place *a, const Place *b, PlaceField field)
{
    return a->at[field] && text_equal(a->at[field], b->at[field]);
}

bool places_differ(const Place *a, const Place *b, PlaceField field)
{
    return a->at[field] && b->at[field] && !text_equal(a->at[field], b->at[field]);
}

bool places_are_strangers(Kind kind, const Place *a, const Place *b)
{
    return places_differ(a, b, kind == KIND_ETCD ? PLACE_DATA_DIR : PLACE_FSID);
}

static bool is_suffix(const char *text)
{
    return *text == '@' && strspn(text + 1, HEX) == SUFFIX_DIGITS && !text[1 + SUFFIX_DIGITS];
}

bool name_has_base(const char *name, const char *base)
{
    const char *rest = text_after(name, base);
    return rest && (!*rest || is_suffix(rest));
}

void name_without_suffix(char base[NAME_SIZE], const char *name)
{
    text_copy(base, NAME_SIZE, name);
    char *at = strrchr(base, '@');
    if (at && is_suffix(at))
        *at = '\0';
}

void name_with_suffix(char name[NAME_SIZE], const Sighting *newcomer, const Place *holder)
{
    const char *fsid = newcomer->place.at[PLACE_FSID], *other = holder->at[PLACE_FSID];
    unsigned long digits = 0;
    if (fsid && strspn(fsid, HEX) == SUFFIX_DIGITS && (!other || strncmp(fsid, other, SUFFIX_DIGITS) != 0)) {
        digits = strtoul(fsid, NULL, 16);
    } else {
        static const PlaceField telling[] = {PLACE_DATA_DIR, PLACE_SOCKET, PLACE_URL};
        for (size_t i = 0; i < COUNT_OF(telling); i++) {
            const char *text = newcomer->place.at[telling[i]];
            if (text)
                digits = crc32_z(digits, (const Bytef *)text, strlen(text));
        }
    }
    snprintf(name, NAME_SIZE, "%.*s@%08x", NAME_SIZE - NAME_SUFFIX_SIZE, newcomer->name, (unsigned)digits);
}

/* Any two hosts may be this one, but for two addresses of the loopback range. */
static bool urls_share_port(const char *a, const char *b)
{
    const char *host_a = a ? strstr(a, "://") : NULL, *host_b = b ? strstr(b, "://") : NULL;
    if (!host_a || !host_b)
        return false;
    const char *port_a = strrchr(a, ':'), *port_b = strrchr(b, ':');
    unsigned long port = strtoul(port_a + 1, NULL, 10);
    if (port == 0 || port != strtoul(port_b + 1, NULL, 10))
        return false;
    bool both_loopback = text_after(host_a, "://127.") && text_after(host_b, "://127.");
    return !both_loopback || strncmp(host_a, host_b, (size_t)(port_a - host_a) + 1) == 0;
}

bool etcd_asks_grpc_port(const Place *asking, const Place *daemon)
{
    return urls_share_port(asking->at[PLACE_URL], daemon->at[PLACE_GRPC_URL]);
}

bool etcd_shares_port(const Place *a, const Place *b)
{
    return urls_share_port(a->at[PLACE_URL], b->at[PLACE_URL]) || etcd_asks_grpc_port(a, b) ||
           etcd_asks_grpc_port(b, a);
}

Affinity etcd_affinity(const Place *a, const Place *b)
{
    if (places_agree(a, b, PLACE_DATA_DIR))
        return AFFINITY_DATA;
    if (places_agree(a, b, PLACE_URL) || places_agree(a, b, PLACE_SOCKET))
        return AFFINITY_ADDRESS;
    if (etcd_shares_port(a, b))
        return AFFINITY_PORT;
    return places_differ(a, b, PLACE_DATA_DIR) || places_differ(a, b, PLACE_URL) ? AFFINITY_NONE : AFFINITY_NAME;
}

static Affinity ceph_affinity(const Place *a, const Place *b)
{
    /* Ahead of the fsid: a cluster that is installed again in the same place has a new one. */
    if (places_agree(a, b, PLACE_DATA_DIR))
        return AFFINITY_DATA;
    if (places_agree(a, b, PLACE_SOCKET))
        return AFFINITY_ADDRESS;
    if (a->at[PLACE_FSID] && b->at[PLACE_FSID])
        return places_agree(a, b, PLACE_FSID) ? AFFINITY_FSID : AFFINITY_NONE;
    return places_differ(a, b, PLACE_CLUSTER) || places_differ(a, b, PLACE_DATA_DIR) ? AFFINITY_NONE : AFFINITY_NAME;
}

Affinity affinity(const Target *target, const Sighting *sighting)
{
    if (target->kind != sighting->kind)
        return AFFINITY_NONE;
    bool same_name = name_has_base(target->name, sighting->name);
    if (kind_is_ceph(target->kind) && !same_name)
        return AFFINITY_NONE;
    if (sighting->process.pid != 0 && process_same(&target->process, &sighting->process))
        return AFFINITY_PROCESS;
    if (kind_is_ceph(target->kind))
        return ceph_affinity(&target->place, &sighting->place);

    /* Two installers' files name the same port as a matter of course. */
    if (sighting->origin != ORIGIN_PROCESS && places_differ(&target->place, &sighting->place, PLACE_DATA_DIR))
        return AFFINITY_NONE;
    Affinity found = etcd_affinity(&target->place, &sighting->place);
    return found == AFFINITY_NAME && !same_name ? AFFINITY_NONE : found;
}
