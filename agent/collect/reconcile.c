/* Decides which sightings belong to which target, and so which targets there are. */
#include <string.h>

#include "agent/collect/round.h"

static bool shows_life(const Sighting *sighting)
{
    return sighting->origin == ORIGIN_PROCESS || sighting->origin == ORIGIN_SOCKET;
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
        round->whole = round->whole && findings->known;
        if (!findings->known)
            continue;
        EACH (sighting, &findings->sightings) {
            Pile *pile = sighting->untrusted ? &round->untrusted : &round->piles[sighting->origin];
            if (sighting->passing)
                pile = &round->passing;
            else if (sighting->unread)
                pile = &round->unread;
            /* `ceph-osd --mkfs` holds the daemon's socket for a moment. Processes come first in this loop. */
            bool borrowed = sighting->origin == ORIGIN_SOCKET && pile_names(&round->passing, sighting->name) &&
                            !pile_names(&round->piles[ORIGIN_PROCESS], sighting->name);
            if (!borrowed)
                *LIST_ADD(pile) = sighting;
        }
    }
}

static void take_entry(Round *round, const Entry *entry)
{
    Watch *watch = roster_find(round->collector, entry->name);
    if (watch && entry->kind == KIND_ETCD && etcd_affinity(&entry->place, &watch->learned) == AFFINITY_NONE) {
        binding_release(watch);
        watch_start_afresh(watch);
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
    if (twin && !watch) {
        roster_rename(watch = twin, entry->name);
    } else if (twin && watch->target.process.pid == 0) {
        lifecycle_inherit(watch, twin->target.name);
        roster_drop(twin, NULL, NULL);
    }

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

static Affinity fit(const Watch *watch, const Sighting *sighting)
{
    if (watch->sightings[sighting->origin])
        return AFFINITY_NONE;
    Affinity found = watch_affinity(watch, sighting);
    if (sighting->origin == ORIGIN_PROCESS && found != AFFINITY_PROCESS && watch->target.process.pid != 0 &&
        watch->contacts.answered)
        return AFFINITY_NONE;
    if (found != AFFINITY_NONE && same_socket(watch->sightings[ORIGIN_PROCESS], sighting))
        return AFFINITY_PROCESS;
    /* A new entry takes its process from the target that was discovered for it. */
    if (found == AFFINITY_DATA && watch->configured && watch->target.process.pid == 0)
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
        EACH (item, &round->piles[origin]) {
            Targets kin = *item ? roster_kin(round->collector, (*item)->kind, (*item)->name) : (Targets){0};
            Watch *best = NULL;
            EACH (target, &kin)
                if (fit(watch_of(*target), *item) >= least &&
                    (!best || (watch_of(*target)->configured && !best->configured)))
                    best = watch_of(*target);
            if (best)
                attach(best, item);
        }
}

/* As against a second try at starting the same daemon, its successor, or its socket under another path. */
static bool is_another_daemon(const Round *round, const Sighting *newcomer)
{
    Targets kin = roster_kin(round->collector, newcomer->kind, newcomer->name);
    EACH (target, &kin) {
        const Watch *watch = watch_of(*target);
        Affinity found = watch_affinity(watch, newcomer);
        const char *socket = newcomer->place.at[PLACE_SOCKET];
        if (found == AFFINITY_NONE)
            continue;
        if (same_socket(watch->sightings[ORIGIN_SOCKET], newcomer) ||
            same_socket(watch->sightings[ORIGIN_PROCESS], newcomer) ||
            (socket && text_equal(socket, (*target)->place.at[PLACE_SOCKET])))
            return false;
        if (newcomer->origin == ORIGIN_PROCESS && newcomer->socket.inode == 0 && found != AFFINITY_PORT)
            return false;
    }
    return true;
}

static Watch *make_target(Round *round, const Sighting *sighting)
{
    Collector *collector = round->collector;
    Watch *holder = roster_find(collector, sighting->name);
    if (!shows_life(sighting)) {
        if (holder || lifecycle_is_gone(collector, sighting))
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
    strings_remove(&collector->gone, sighting->place.at[PLACE_DATA_DIR]);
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

/* A bare "etcd" means the likeliest one, and is a target of its own only for as long as there is no other. */
static Watch *likeliest_etcd(const Collector *collector)
{
    Watch *best = NULL;
    int best_rank = -1;
    Targets all = roster_kin(collector, KIND_ETCD, "");
    EACH (item, &all) {
        Watch *watch = watch_of(*item);
        int rank = 8 * runs_now(watch) + 4 * (watch->seen_running || watch->configured) + 2 * watch->claimed +
                   !text_equal(watch->target.name, kind_name(KIND_ETCD));
        if (rank > best_rank) {
            best = watch;
            best_rank = rank;
        }
    }
    return best;
}

static void take_expected(Round *round, const char *name)
{
    Collector *collector = round->collector;
    Watch *watch = text_equal(name, kind_name(KIND_ETCD)) ? likeliest_etcd(collector) : roster_find(collector, name);
    Kind kind = KIND_DIR;
    if (!watch && collector->discovery.complete && kind_of_name(name, &kind) == 0)
        watch = roster_add(collector, kind, name);
    if (watch)
        watch->expected = true;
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
    Round round = {.collector = collector, .settings = collector->config->settings, .whole = true};
    const Findings *scan = &collector->discovery.sources[SOURCE_PROCESSES].findings;
    if (scan->known) {
        collector->discovery.scanned_at = scan->begun_at;
        collector->discovery.scan_problem = scan->problem;
    }
    collector->discovery.crowded = false;
    sort_into_piles(&round);
    EACH (watch, &collector->watches)
        (*watch)->expected = false;
    place_sightings(&round);
    roster_sweep(collector);

    learn_from_sightings(&round);
    EACH (watch, &collector->watches) {
        memset((*watch)->sightings, 0, sizeof((*watch)->sightings));
        (*watch)->surveyed |= collector->discovery.current;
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
    free(round.unread.items);
    free(round.passing.items);
}
