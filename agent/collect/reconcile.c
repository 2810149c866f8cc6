/* Decides which sightings belong to which target, and so which targets there are. */
#include <string.h>

#include "agent/collect/affinity.h"
#include "agent/collect/collector.h"

typedef LIST(const Sighting *) Pile;

typedef struct Round {
    Collector *collector;
    const Settings *settings;
    Pile piles[ORIGIN_COUNT]; /* an item becomes NULL once it has a target */
    Pile untrusted, passing;
} Round;

static bool shows_life(const Sighting *sighting)
{
    return sighting->origin == ORIGIN_PROCESS || sighting->origin == ORIGIN_SOCKET;
}

static bool runs_now(const Watch *watch)
{
    return watch_is_running(watch) || watch->sightings[ORIGIN_PROCESS] || watch->sightings[ORIGIN_SOCKET];
}

static bool same_socket(const Sighting *a, const Sighting *b)
{
    return a && a->socket.inode != 0 && a->socket.inode == b->socket.inode && a->socket.device == b->socket.device;
}

static bool pile_names(const Pile *pile, const char *name)
{
    EACH (item, pile)
        if (text_equal((*item)->name, name))
            return true;
    return false;
}

static void sort_into_piles(Round *round)
{
    for (SourceId id = 0; id < SOURCE_COUNT; id++) {
        const Findings *findings = &round->collector->discovery.sources[id].findings;
        if (!findings->known)
            continue;
        EACH (sighting, &findings->sightings) {
            Pile *pile = sighting->untrusted ? &round->untrusted : &round->piles[sighting->origin];
            if (sighting->passing)
                pile = &round->passing;
            /* `ceph-osd --mkfs` holds the daemon's socket for a moment. Processes come first in this loop. */
            bool borrowed = sighting->origin == ORIGIN_SOCKET && pile_names(&round->passing, sighting->name) &&
                            !pile_names(&round->piles[ORIGIN_PROCESS], sighting->name);
            if (!borrowed)
                *LIST_ADD(pile) = sighting;
        }
    }
}

/* The same name now means another daemon: nothing that the old one said still holds. */
static void start_afresh(Watch *watch)
{
    place_clear(&watch->learned);
    report_clear(&watch->target.report);
    watch->probe_outdated = true;
    collector_changed(watch->collector);
}

static void take_entry(Round *round, const Entry *entry)
{
    Watch *watch = roster_find(round->collector, entry->name);
    if (watch && entry->kind == KIND_ETCD && etcd_affinity(&entry->place, &watch->learned) == AFFINITY_NONE) {
        binding_release(watch);
        start_afresh(watch);
        watch->seen_running = false;
    }

    Watch *twin = NULL;
    Affinity best = AFFINITY_NAME;
    EACH (item, &round->collector->watches) {
        const Target *other = &(*item)->target;
        if ((*item)->dropped || other->kind != KIND_ETCD || entry->kind != KIND_ETCD ||
            settings_entry(round->settings, other->name))
            continue;
        Affinity found = etcd_affinity(&entry->place, &(*item)->learned);
        if (found > best && (found == AFFINITY_DATA || runs_now(*item))) {
            best = found;
            twin = *item;
        }
    }
    if (twin && !watch)
        roster_rename(watch = twin, entry->name);
    else if (twin && watch->target.process.pid == 0)
        roster_drop(twin, NULL, NULL);

    if (!watch)
        watch = roster_add(round->collector, entry->kind, entry->name);
    if (watch) {
        watch->configured = true;
        watch_locate(watch);
    }
}

static void take_entries(Round *round)
{
    EACH (item, &round->collector->watches)
        if ((*item)->configured && !settings_entry(round->settings, (*item)->target.name))
            roster_drop(*item, "Removed", "it has left the configuration");
    EACH (entry, &round->settings->entries)
        take_entry(round, entry);
}

/* A process that ran for the whole life of the last daemon here is some other one, unless more than a name says so. */
static Affinity watch_affinity(const Watch *watch, const Sighting *sighting)
{
    Affinity found = affinity(&watch->target, sighting);
    bool elder = sighting->process.pid != 0 && sighting->process.start_ticks < watch->proven_start_ticks;
    return elder && found <= AFFINITY_PORT ? AFFINITY_NONE : found;
}

static Affinity fit(const Watch *watch, const Sighting *sighting)
{
    if (watch->dropped || watch->sightings[sighting->origin])
        return AFFINITY_NONE;
    Affinity found = watch_affinity(watch, sighting);
    if (sighting->origin == ORIGIN_PROCESS && found != AFFINITY_PROCESS && watch->target.process.pid != 0 &&
        watch->contacts.answered)
        return AFFINITY_NONE;
    if (found != AFFINITY_NONE && same_socket(watch->sightings[ORIGIN_PROCESS], sighting))
        return AFFINITY_PROCESS;
    /* An entry that says nothing of where its etcd is means the one that is here. */
    const Place *place = &watch->target.place;
    if (found == AFFINITY_NONE && watch->configured && watch->target.kind == sighting->kind && !place->at[PLACE_URL] &&
        !place->at[PLACE_DATA_DIR])
        return AFFINITY_NAME;
    return found;
}

static void attach(Watch *watch, const Sighting **item)
{
    watch->sightings[(*item)->origin] = *item;
    *item = NULL;
}

/* The surest matches first, so that a weak one cannot take another sighting's target. */
static void match(Round *round, Origin origin)
{
    for (Affinity least = AFFINITY_PROCESS; least > AFFINITY_NONE; least--)
        EACH (item, &round->piles[origin])
            for (size_t i = 0; *item && i < round->collector->watches.count; i++) {
                Watch *watch = round->collector->watches.items[i];
                if (fit(watch, *item) >= least)
                    attach(watch, item);
            }
}

/* As against a second try at starting the same daemon, or its socket under another path. */
static bool is_another_daemon(const Round *round, const Sighting *newcomer)
{
    EACH (item, &round->collector->watches) {
        const Watch *watch = *item;
        if (watch->dropped || watch_affinity(watch, newcomer) == AFFINITY_NONE)
            continue;
        if (same_socket(watch->sightings[ORIGIN_SOCKET], newcomer) ||
            same_socket(watch->sightings[ORIGIN_PROCESS], newcomer))
            return false;
        if (newcomer->origin == ORIGIN_PROCESS && newcomer->socket.inode == 0 &&
            affinity(&watch->target, newcomer) != AFFINITY_PORT)
            return false;
    }
    return true;
}

static Watch *make_target(Round *round, const Sighting *sighting)
{
    Collector *collector = round->collector;
    Watch *holder = roster_find(collector, sighting->name);
    if (!shows_life(sighting)) {
        if (holder || strings_contain(&collector->gone, sighting->name))
            return NULL;
        return roster_add(collector, sighting->kind, sighting->name);
    }
    if (!is_another_daemon(round, sighting) ||
        (sighting->origin == ORIGIN_PROCESS && !process_is_running(&sighting->process)))
        return NULL;

    char name[NAME_SIZE];
    TEXT_COPY(name, sighting->name);
    if (holder && (runs_now(holder) || holder->configured)) {
        name_with_suffix(name, sighting, &holder->target.place);
        holder = roster_find(collector, name);
        if (holder && runs_now(holder))
            return NULL;
    }
    if (holder)
        roster_drop(holder, holder->seen_running ? "Replaced" : NULL, "another daemon now runs under this name");
    return roster_add(collector, sighting->kind, name);
}

static void place_pile(Round *round, Origin origin, bool may_make)
{
    match(round, origin);
    EACH (item, &round->piles[origin]) {
        Watch *watch = *item && may_make ? make_target(round, *item) : NULL;
        if (watch) {
            place_fill(&watch->target.place, &(*item)->place);
            attach(watch, item);
        }
    }
}

static void take_expected(Round *round, const char *name)
{
    Collector *collector = round->collector;
    Watch *watch = roster_find(collector, name);
    /* A bare "etcd" is a target of its own only for as long as there is no other. */
    if (text_equal(name, kind_name(KIND_ETCD)))
        EACH (item, &collector->watches)
            if ((*item)->target.kind == KIND_ETCD && !(*item)->dropped && !text_equal((*item)->target.name, name) &&
                (!watch || !runs_now(watch)))
                watch = *item;
    Kind kind = KIND_DIR;
    if (!watch && collector->discovery.complete && kind_of_name(name, &kind) == 0)
        watch = roster_add(collector, kind, name);
    if (watch)
        watch->expected = true;
}

static void learn_place(Round *round, Watch *watch)
{
    const Sighting *process = watch->sightings[ORIGIN_PROCESS], *socket = watch->sightings[ORIGIN_SOCKET];
    /* A process that matches by name alone may be another cluster's, and where it looks is not for us to follow. */
    if (process && !round->settings->discover && kind_is_ceph(watch->target.kind) && !watch->contacts.answered &&
        !same_socket(socket, process) &&
        !text_equal(process->place.at[PLACE_SOCKET], watch->target.place.at[PLACE_SOCKET]))
        process = NULL;
    const Sighting *alive = process ? process : socket;
    if (alive &&
        places_differ(&alive->place, &watch->learned, watch->target.kind == KIND_ETCD ? PLACE_DATA_DIR : PLACE_FSID))
        start_afresh(watch);

    Place place = {0};
    if (socket)
        place_set(&place, PLACE_SOCKET, socket->place.at[PLACE_SOCKET]);
    if (process)
        place_fill(&place, &process->place);
    if (socket)
        place_fill(&place, &socket->place);
    /* What a daemon showed while it ran outranks what files suggest. An etcd's process shows all that there is. */
    if (watch->seen_running && !(process && watch->target.kind == KIND_ETCD))
        place_fill(&place, &watch->learned);
    for (Origin origin = ORIGIN_DIRECTORY; origin <= ORIGIN_DEAD_SOCKET; origin++)
        if (watch->sightings[origin])
            place_fill(&place, &watch->sightings[origin]->place);
    if (!place.at[PLACE_FSID] && kind_is_ceph(watch->target.kind) && watch->contacts.answered &&
        watch->target.report.cluster_id[0])
        place_set(&place, PLACE_FSID, watch->target.report.cluster_id);
    place_set(&place, PLACE_RAN_AS, watch->learned.at[PLACE_RAN_AS]);
    place_clear(&watch->learned);
    watch->learned = place;
}

static void learn_process(Round *round, Watch *watch)
{
    const Collector *collector = round->collector;
    const Sighting *sighting = watch->sightings[ORIGIN_PROCESS];
    bool scan_is_whole = collector->discovery.scanned_at != 0 &&
                         !collector->discovery.sources[SOURCE_PROCESSES].findings.problem.text[0];
    if (sighting && !binding_set(watch, &sighting->process))
        sighting = watch->sightings[ORIGIN_PROCESS] = NULL;
    /* Only the scan vouches for a process that has never answered and holds no socket. */
    if (!sighting && scan_is_whole && !watch->contacts.answered && !watch->contacts.waiting &&
        !watch->sightings[ORIGIN_SOCKET] && watch->target.process.pid != 0)
        binding_release(watch);

    if (sighting && watch->target.kind == KIND_ETCD && !watch->configured &&
        !name_has_base(watch->target.name, sighting->name) && !roster_find(collector, sighting->name))
        roster_rename(watch, sighting->name);
}

static const Sighting *first_match(const Pile *pile, const Watch *watch)
{
    EACH (item, pile)
        if (watch_affinity(watch, *item) != AFFINITY_NONE)
            return *item;
    return NULL;
}

static void learn_standing(Round *round, Watch *watch)
{
    const Sighting *stranger = first_match(&round->untrusted, watch);
    watch->disputed_by = stranger ? stranger->process.pid : 0;
    watch->claimed = first_match(&round->piles[ORIGIN_CLAIM], watch) != NULL;

    /* An answer alone may have come from a tool. A later scan that finds none settles it. */
    bool vouched = watch->contacts.answered && round->collector->discovery.scanned_at > watch->contacts.answered_at &&
                   watch_is_running(watch) && !first_match(&round->passing, watch);
    if (watch->sightings[ORIGIN_PROCESS] || vouched)
        watch_saw_running(watch);

    watch->shadowed = false;
    if (watch->target.kind == KIND_ETCD && watch->target.process.pid == 0 && !watch->configured)
        EACH (other, &round->collector->watches)
            watch->shadowed |=
                (*other)->sightings[ORIGIN_PROCESS] && etcd_shares_port(&(*other)->target.place, &watch->target.place);
}

static void drop_if_unfounded(Round *round, Watch *watch)
{
    const Collector *collector = round->collector;
    if (watch->configured || watch->expected)
        return;
    for (Origin origin = round->settings->discover ? ORIGIN_PROCESS : ORIGIN_SOCKET; origin < ORIGIN_CLAIM; origin++)
        if (watch->sightings[origin])
            return;
    for (SourceId id = 0; id < SOURCE_COUNT; id++)
        if (!collector->discovery.sources[id].findings.known || collector->discovery.failing)
            return;

    const char *found_in = watch->learned.at[PLACE_FOUND_IN];
    if (!round->settings->discover && !strings_contain(&round->settings->ceph.socket_dirs, found_in) &&
        !strings_contain(&round->settings->ceph.data_roots, found_in))
        roster_drop(watch, "Removed", "it has left the configuration");
    else if (!watch->remembered && !watch_is_running(watch))
        roster_drop(watch, "Removed", "it never answered, and no sign of it is left");
}

static void place_sightings(Round *round)
{
    bool discover = round->settings->discover;
    take_entries(round);
    place_pile(round, ORIGIN_PROCESS, discover);
    place_pile(round, ORIGIN_SOCKET, true);
    place_pile(round, ORIGIN_DIRECTORY, true);
    place_pile(round, ORIGIN_DEAD_SOCKET, true);
    EACH (name, &round->collector->config->expect)
        take_expected(round, *name);
    if (!discover)
        match(round, ORIGIN_PROCESS);
}

void reconcile(Collector *collector)
{
    Round round = {.collector = collector, .settings = collector->config->settings};
    const Findings *scan = &collector->discovery.sources[SOURCE_PROCESSES].findings;
    collector->discovery.scanned_at = scan->known ? scan->begun_at : 0;
    collector->discovery.crowded = false;
    sort_into_piles(&round);
    EACH (watch, &collector->watches)
        (*watch)->expected = false;
    place_sightings(&round);
    roster_sweep(collector);

    EACH (watch, &collector->watches) {
        learn_process(&round, *watch);
        learn_place(&round, *watch);
        watch_locate(*watch);
    }
    EACH (watch, &collector->watches) {
        learn_standing(&round, *watch);
        drop_if_unfounded(&round, *watch);
    }
    EACH (watch, &collector->watches) {
        memset((*watch)->sightings, 0, sizeof((*watch)->sightings));
        watch_touch(*watch);
    }
    roster_sweep(collector);
    lifecycle_apply(collector);
    if (collector->driver->reconciled)
        collector->driver->reconciled(collector);
    collector_touch(collector);

    for (Origin origin = 0; origin < ORIGIN_COUNT; origin++)
        free(round.piles[origin].items);
    free(round.untrusted.items);
    free(round.passing.items);
}
