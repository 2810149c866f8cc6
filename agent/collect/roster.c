/* The set of targets, and each one's place. */
#include "agent/collect/affinity.h"
#include "agent/collect/collector.h"

Watch *roster_find(const Collector *collector, const char *name)
{
    EACH (watch, &collector->watches)
        if (!(*watch)->dropped && text_equal((*watch)->target.name, name))
            return *watch;
    return NULL;
}

static void roster_changed(Collector *collector)
{
    collector->snapshot.targets.count = 0;
    EACH (watch, &collector->watches)
        if (!(*watch)->dropped)
            *LIST_ADD(&collector->snapshot.targets) = &(*watch)->target;
    snapshot_sort(&collector->snapshot);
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
    roster_rename(watch, name);
    daemon_init(watch);
    checks_request(watch);
    return watch;
}

void roster_rename(Watch *watch, const char *name)
{
    TEXT_COPY(watch->target.name, name);
    strings_remove(&watch->collector->gone, name);
    roster_changed(watch->collector);
    watch_touch(watch);
}

void roster_drop(Watch *watch, const char *reason, const char *message)
{
    if (reason)
        announce(watch->collector,
                 (Event){.type = "target", .target = watch->target.name, .reason = reason, .message = message});
    watch->dropped = true;
    roster_changed(watch->collector);
}

static void watch_free(Watch *watch)
{
    daemon_clear(watch);
    checks_clear(watch);
    place_clear(&watch->learned);
    target_clear(&watch->target);
    free(watch->announced.members);
    free(watch->announced.facts);
    free(watch->announced.conditions.items);
    strings_clear(&watch->announced.endpoints);
    free(watch);
}

void roster_sweep(Collector *collector)
{
    size_t kept = 0;
    EACH (watch, &collector->watches)
        if ((*watch)->dropped)
            watch_free(*watch);
        else
            collector->watches.items[kept++] = *watch;
    collector->watches.count = kept;
}

void watch_touch(Watch *watch)
{
    watch->touched = true;
    collector_touch(watch->collector);
}

bool watch_is_running(const Watch *watch)
{
    const Contacts *contacts = &watch->contacts;
    return watch->target.process.pid != 0 || (contacts->heard && contacts->outcome.contact == CONTACT_ANSWERED);
}

bool watch_is_pending(const Watch *watch)
{
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        const Result *result = &watch->target.results[check];
        if (result->present && result->verdict.reason == REASON_PENDING)
            return true;
    }
    return false;
}

void watch_saw_running(Watch *watch)
{
    if (!watch->seen_running || (watch->contacts.answered && !watch->remembered))
        state_touch(watch->collector);
    watch->seen_running = true;
    watch->remembered |= watch->contacts.answered;
    binding_note_account(watch);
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
