/* One round of taking in the sources' findings: reconcile.c gives each sighting a target, and learn.c has each
 * target learn from its own. */
#pragma once

#include "agent/collect/affinity.h"
#include "agent/collect/collector.h"

typedef LIST(const Sighting *) Pile;

typedef struct Round {
    Collector *collector;
    const Settings *settings;
    bool whole;               /* every source has reported; otherwise a missing sighting means nothing */
    Pile piles[ORIGIN_COUNT]; /* an item becomes NULL once it has a target */
    Pile untrusted, unread, passing;
} Round;

static inline bool runs_now(const Watch *watch)
{
    return watch_is_running(watch) || watch->sightings[ORIGIN_PROCESS] || watch->sightings[ORIGIN_SOCKET];
}

static inline bool same_socket(const Sighting *a, const Sighting *b)
{
    return a && a->socket.inode != 0 && a->socket.inode == b->socket.inode && a->socket.device == b->socket.device;
}

/* A process that ran for the whole life of the last daemon here is some other one, unless more than a name says so. */
static inline Affinity watch_affinity(const Watch *watch, const Sighting *sighting)
{
    Affinity found = affinity(&watch->target, sighting);
    bool elder = sighting->process.pid != 0 && sighting->process.start_ticks < watch->proven_start_ticks;
    return elder && found <= AFFINITY_PORT ? AFFINITY_NONE : found;
}

void learn_from_sightings(Round *round);
