/* Whether a sighting and a target are one daemon. */
#pragma once

#include "probes/probe.h"

/* Weakest first. */
typedef enum Affinity {
    AFFINITY_NONE,
    AFFINITY_NAME, /* the same name, and nothing against it */
    AFFINITY_PORT,
    AFFINITY_FSID,
    AFFINITY_ADDRESS, /* the same socket or URL */
    AFFINITY_DATA,
    AFFINITY_PROCESS,
} Affinity;

Affinity affinity(const Target *target, const Sighting *sighting);
/* For two etcds, by their places alone. */
Affinity etcd_affinity(const Place *a, const Place *b);
bool etcd_shares_port(const Place *a, const Place *b);
bool etcd_asks_grpc_port(const Place *asking, const Place *daemon);
/* Whether both know this field, and disagree. */
bool places_differ(const Place *a, const Place *b, PlaceField field);
/* Whether two daemons of one name are of different installations, so that nothing known of one holds for the other. */
bool places_are_strangers(Kind kind, const Place *a, const Place *b);

/* Whether `name` is `base`, with or without a suffix. */
bool name_has_base(const char *name, const char *base);
void name_without_suffix(char base[NAME_SIZE], const char *name);
/* "NAME@" and 8 hex digits: of the newcomer's fsid, where that tells it from `holder`. */
void name_with_suffix(char name[NAME_SIZE], const Sighting *newcomer, const Place *holder);
