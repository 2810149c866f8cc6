/* The set of targets, and each one's place. */
#include <string.h>

#include "agent/collect/affinity.h"
#include "agent/collect/collector.h"

/* Where `name` is or would be among the snapshot's targets, which are kept sorted. */
static size_t position_of(const Collector *collector, const char *name)
{
    size_t low = 0, high = collector->snapshot.targets.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(collector->snapshot.targets.items[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Watch *roster_find(const Collector *collector, const char *name)
{
    const Targets *all = &collector->snapshot.targets;
    size_t at = position_of(collector, name);
    return at < all->count && text_equal(all->items[at]->name, name) ? watch_of(all->items[at]) : NULL;
}

Targets roster_kin(const Collector *collector, Kind kind, const char *name)
{
    const Targets *all = &collector->snapshot.targets;
    const char *prefix = kind == KIND_ETCD ? kind_name(kind) : name;
    size_t first = position_of(collector, prefix), end = first;
    while (end < all->count && text_after(all->items[end]->name, prefix))
        end++;
    return end > first ? (Targets){all->items + first, end - first} : (Targets){0};
}

static void enlist(Watch *watch, const char *name)
{
    Collector *collector = watch->collector;
    Targets *all = &collector->snapshot.targets;
    TEXT_COPY(watch->target.name, name);
    size_t at = position_of(collector, watch->target.name);
    *LIST_ADD(all) = NULL;
    memmove(all->items + at + 1, all->items + at, (all->count - 1 - at) * sizeof(Target *));
    all->items[at] = &watch->target;
    strings_remove(&collector->gone, name);
    collector->counters_changed = true;
    collector_changed(collector);
    watch_touch(watch);
}

static void delist(Watch *watch)
{
    Collector *collector = watch->collector;
    Targets *all = &collector->snapshot.targets;
    size_t at = position_of(collector, watch->target.name);
    memmove(all->items + at, all->items + at + 1, (--all->count - at) * sizeof(Target *));
    collector->counters_changed = true;
    collector_changed(collector);
}

Watch *roster_add(Collector *collector, Kind kind, const char *name)
{
    if (collector->snapshot.targets.count >= TARGET_LIMIT) {
        collector->discovery.crowded = true;
        return NULL;
    }
    Watch *watch = NEW(Watch);
    watch->collector = collector;
    watch->target.kind = kind;
    *LIST_ADD(&collector->watches) = watch;
    enlist(watch, name);
    daemon_init(watch);
    checks_request(watch);
    return watch;
}

void roster_rename(Watch *watch, const char *name)
{
    AUTO_FREE char *former = xstrdup(watch->target.name);
    delist(watch);
    enlist(watch, name);
    lifecycle_inherit(watch, former);
}

void roster_drop(Watch *watch, const char *reason, const char *message)
{
    if (watch->dropped)
        return;
    if (reason)
        announce(watch->collector,
                 (Event){.type = "target", .target = watch->target.name, .reason = reason, .message = message});
    watch->dropped = true;
    delist(watch);
}

static void watch_free(Watch *watch)
{
    daemon_clear(watch);
    checks_clear(watch);
    place_clear(&watch->learned);
    target_clear(&watch->target);
    free(watch->announced.members);
    free(watch->announced.facts);
    free(watch->former_name);
    free(watch->announced.conditions.items);
    strings_clear(&watch->announced.endpoints);
    free(watch);
}

static void remove_dropped(Watches *watches, bool owned)
{
    size_t kept = 0;
    EACH (watch, watches)
        if (!(*watch)->dropped)
            watches->items[kept++] = *watch;
        else if (owned)
            watch_free(*watch);
    watches->count = kept;
}

void roster_sweep(Collector *collector)
{
    remove_dropped(&collector->touched, false);
    remove_dropped(&collector->watches, true);
}

void watch_touch(Watch *watch)
{
    if (!watch->touched && !watch->dropped)
        *LIST_ADD(&watch->collector->touched) = watch;
    watch->touched = true;
    collector_touch(watch->collector);
}

bool watch_is_running(const Watch *watch)
{
    const Contacts *contacts = &watch->contacts;
    return watch->target.process.pid != 0 || (contacts->heard && contacts->outcome.contact == CONTACT_ANSWERED);
}

void watch_saw_running(Watch *watch)
{
    if (!watch->seen_running || (watch->contacts.answered && !watch->remembered))
        state_touch(watch->collector);
    watch->seen_running = true;
    watch->remembered |= watch->contacts.answered;
    binding_note_account(watch);
}

void watch_start_afresh(Watch *watch)
{
    place_clear(&watch->learned);
    report_clear(&watch->target.report);
    watch->probe_outdated = true;
    collector_changed(watch->collector);
}

void watch_locate(Watch *watch)
{
    const Settings *settings = watch->collector->config->settings;
    const Entry *entry = settings_entry(settings, watch->target.name);
    Place place = {0}, *old = &watch->target.place;
    if (entry)
        place_fill(&place, &entry->place);
    if (kind_is_ceph(watch->target.kind))
        place_set(&place, PLACE_OWNER, settings->ceph.owner);
    place_fill(&place, &watch->learned);
    /* People write the port that clients use, which on k3s speaks no HTTP. */
    if (watch->learned.at[PLACE_URL] && etcd_asks_grpc_port(&place, &watch->learned))
        place_set(&place, PLACE_URL, watch->learned.at[PLACE_URL]);
    else if (entry && entry->place.at[PLACE_URL] && places_differ(&entry->place, &watch->learned, PLACE_URL))
        place_set(&place, PLACE_SOCKET, entry->place.at[PLACE_SOCKET]);

    if (!place_equal(&place, old)) {
        if (!text_equal(place.at[PLACE_SOCKET], old->at[PLACE_SOCKET]) ||
            !text_equal(place.at[PLACE_URL], old->at[PLACE_URL]))
            watch->probe_outdated = true;
        checks_request(watch);
        state_touch(watch->collector);
    }
    place_clear(old);
    *old = place;
}
