/* What each target learns from its sightings: its process, its place, and whether it still has grounds to exist. */
#include "agent/collect/round.h"

static pid_t find_unread(const Round *round, const Target *target)
{
    EACH (item, &round->unread)
        if ((*item)->kind == target->kind && (target->kind == KIND_ETCD || name_has_base(target->name, (*item)->name)))
            return (*item)->process.pid;
    return 0;
}

static void learn_process(Round *round, Watch *watch)
{
    const Collector *collector = round->collector;
    if (collector->discovery.sources[SOURCE_PROCESSES].findings.known)
        watch->unread_pid = find_unread(round, &watch->target);
    const Sighting *sighting = watch->sightings[ORIGIN_PROCESS];
    if (sighting && !binding_set(watch, &sighting->process))
        sighting = watch->sightings[ORIGIN_PROCESS] = NULL;
    if (sighting)
        watch->vetted = sighting->process;
    /* Only the scan vouches for a process that has never answered and holds no socket. */
    else if (round->whole && !collector->discovery.scan_problem.text[0] && !watch->contacts.answered &&
             !watch->contacts.waiting && !watch->sightings[ORIGIN_SOCKET] && watch->unread_pid == 0)
        binding_release(watch);

    if (sighting && watch->target.kind == KIND_ETCD && !watch->configured &&
        !name_has_base(watch->target.name, sighting->name) && !roster_find(collector, sighting->name))
        roster_rename(watch, sighting->name);
}

/* With discovery off, a process that matches by name alone may be another cluster's, which is not for us to follow. */
static const Sighting *process_to_follow(const Round *round, const Watch *watch)
{
    const Sighting *process = watch->sightings[ORIGIN_PROCESS];
    if (!process || round->settings->discover || watch->target.kind == KIND_ETCD || watch->contacts.answered ||
        same_socket(watch->sightings[ORIGIN_SOCKET], process))
        return process;
    return text_equal(process->place.at[PLACE_SOCKET], watch->target.place.at[PLACE_SOCKET]) ? process : NULL;
}

/* etcd reads its configuration once, so an edit says nothing about where the running process listens. */
static void keep_addresses(const Watch *watch, Place *place)
{
    static const PlaceField addresses[] = {PLACE_URL, PLACE_GRPC_URL, PLACE_METRICS_URL, PLACE_SOCKET};
    if (watch->contacts.answered && watch->learned.at[PLACE_URL] &&
        process_same(&watch->located, &watch->target.process))
        for (size_t i = 0; i < COUNT_OF(addresses); i++)
            place_set(place, addresses[i], watch->learned.at[addresses[i]]);
}

static void learn_place(Round *round, Watch *watch)
{
    const Sighting *process = process_to_follow(round, watch), *socket = watch->sightings[ORIGIN_SOCKET];
    const Sighting *alive = process ? process : socket;
    bool etcd = watch->target.kind == KIND_ETCD;
    if (alive && !process_same(&watch->located, &watch->target.process) &&
        places_are_strangers(watch->target.kind, &alive->place, &watch->learned))
        watch_start_afresh(watch);

    Place place = {0};
    if (!etcd && watch->contacts.answered && watch->target.report.cluster_id[0])
        place_set(&place, PLACE_FSID, watch->target.report.cluster_id);
    if (socket)
        place_set(&place, PLACE_SOCKET, socket->place.at[PLACE_SOCKET]);
    if (process)
        place_fill(&place, &process->place);
    if (socket)
        place_fill(&place, &socket->place);
    /* What a daemon showed while it ran outranks what files suggest. An etcd's process shows all that there is. */
    if (process && etcd)
        keep_addresses(watch, &place);
    else if (watch->seen_running || !round->whole)
        place_fill(&place, &watch->learned);
    for (Origin origin = ORIGIN_DIRECTORY; origin <= ORIGIN_DEAD_SOCKET; origin++)
        if (watch->sightings[origin])
            place_fill(&place, &watch->sightings[origin]->place);
    place_set(&place, PLACE_RAN_AS, watch->learned.at[PLACE_RAN_AS]);

    if (process)
        watch->located = process->process;
    place_clear(&watch->learned);
    watch->learned = place;
    watch_locate(watch);
}

static const Sighting *first_match(const Pile *pile, const Watch *watch)
{
    EACH (item, pile)
        if (watch_affinity(watch, *item) != AFFINITY_NONE)
            return *item;
    return NULL;
}

/* Installers' files all name port 2379, so a leftover must not take another etcd's answers for its own. */
static bool is_shadowed(const Collector *collector, const Watch *watch)
{
    if (watch->target.kind != KIND_ETCD || watch->target.process.pid != 0 || watch->configured)
        return false;
    Targets others = roster_kin(collector, KIND_ETCD, watch->target.name);
    EACH (item, &others) {
        const Watch *other = watch_of(*item);
        bool outranks = other->target.process.pid != 0 || (other->seen_running && !watch->seen_running);
        if (outranks && etcd_shares_port(&other->target.place, &watch->target.place))
            return true;
    }
    return false;
}

static void learn_standing(Round *round, Watch *watch)
{
    const Sighting *stranger = first_match(&round->untrusted, watch);
    if (stranger || round->whole)
        watch->target.disputed_by = stranger ? stranger->process.pid : 0;
    /* A unit that could not be looked for may still be enabled. */
    bool claimed = first_match(&round->piles[ORIGIN_CLAIM], watch) ||
                   (watch->claimed && (!round->whole || round->collector->discovery.failing));
    if (claimed != watch->claimed)
        state_touch(round->collector);
    watch->claimed = claimed;

    watch->shadowed = is_shadowed(round->collector, watch);
    if (watch->shadowed && watch->contacts.answered) {
        watch->contacts = (Contacts){0};
        watch->probe_outdated = true;
        report_clear(&watch->target.report);
    }

    /* An answer alone may have come from a tool. A later scan that finds none settles it. */
    bool vouched = watch->contacts.answered && round->collector->discovery.scanned_at > watch->contacts.answered_at &&
                   watch_is_running(watch) && !first_match(&round->passing, watch);
    if (watch->sightings[ORIGIN_PROCESS] || vouched)
        watch_saw_running(watch);
}

/* Whether `spare` is a second target for the daemon of `watch`: for the same process, or for one that has made way,
 * as in a rolling update. */
static bool is_spare(const Watch *spare, const Watch *watch)
{
    if (spare == watch || spare->configured || !runs_now(watch))
        return false;
    Sighting daemon = {ORIGIN_PROCESS, watch->target.kind, .place = watch->target.place,
                       .process = watch->target.process};
    name_without_suffix(daemon.name, watch->target.name);
    if (spare->expected && !text_equal(spare->target.name, daemon.name))
        return false;
    Affinity found = affinity(&spare->target, &daemon);
    if (found == AFFINITY_PROCESS)
        return !spare->sightings[ORIGIN_PROCESS];
    return found != AFFINITY_NONE && name_has_base(spare->target.name, daemon.name) && !runs_now(spare);
}

static void absorb_spare(Collector *collector, Watch *watch)
{
    char base[NAME_SIZE];
    name_without_suffix(base, watch->target.name);
    Targets kin = roster_kin(collector, watch->target.kind, base);
    EACH (item, &kin) {
        Watch *spare = watch_of(*item);
        if (!is_spare(spare, watch))
            continue;
        bool held_the_name = text_equal(spare->target.name, base);
        roster_drop(spare, "Replaced", "another target stands for its daemon now");
        if (held_the_name)
            roster_rename(watch, base);
        else
            lifecycle_inherit(watch, spare->target.name);
        return;
    }
}

static void drop_if_unfounded(Round *round, Watch *watch)
{
    if (watch->configured || watch->expected || !round->whole || round->collector->discovery.failing)
        return;
    for (Origin origin = round->settings->discover ? ORIGIN_PROCESS : ORIGIN_SOCKET; origin < ORIGIN_CLAIM; origin++)
        if (watch->sightings[origin])
            return;

    const char *found_in = watch->learned.at[PLACE_FOUND_IN];
    if (!round->settings->discover && !strings_contain(&round->settings->ceph.socket_dirs, found_in) &&
        !strings_contain(&round->settings->ceph.data_roots, found_in))
        roster_drop(watch, "Removed", "it has left the configuration");
    else if (!watch->remembered && !watch_is_running(watch))
        roster_drop(watch, "Removed", "it never answered, and no sign of it is left");
}

void learn_from_sightings(Round *round)
{
    Collector *collector = round->collector;
    EACH (watch, &collector->watches) {
        learn_process(round, *watch);
        learn_place(round, *watch);
    }
    EACH (watch, &collector->watches)
        if (!(*watch)->dropped && round->whole)
            absorb_spare(collector, *watch);
    roster_sweep(collector);
    EACH (watch, &collector->watches) {
        learn_standing(round, *watch);
        drop_if_unfounded(round, *watch);
    }
}
