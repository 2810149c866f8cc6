/* Tells of each transition once: as an event, and as a journal entry. */
#include <inttypes.h>

#include "agent/collect/collector.h"
#include "agent/model/endpoints.h"
#include "common/log.h"

static void add_field(Strings *fields, const char *name, const char *value)
{
    if (value)
        *LIST_ADD(fields) = xasprintf("STORVIGIL_%s=%s", name, value);
}

static void log_event(const Event *event)
{
    static const int priorities[] = {[LEVEL_OK] = LOG_INFO,
                                     [LEVEL_WARNING] = LOG_WARNING,
                                     [LEVEL_CRITICAL] = LOG_ERR,
                                     [LEVEL_UNKNOWN] = LOG_WARNING};
    AUTO_STRINGS Strings fields = {0};
    add_field(&fields, "EVENT", event->type);
    add_field(&fields, "TARGET", event->target);
    add_field(&fields, "CHECK", event->check);
    add_field(&fields, "LEVEL", level_name(event->level));
    add_field(&fields, "REASON", event->reason);
    add_field(&fields, "PREVIOUS_REASON", event->previous);
    log_entry(priorities[event->level], &fields, "%s %s: %s (%s): %s", event->target ? event->target : "node",
              event->check ? event->check : event->type, event->reason, level_name(event->level), event->message);
}

void announce(Collector *collector, Event event)
{
    if (collector->once)
        return;
    event.sequence = collector->next_sequence++;
    event.time = clock_wall();
    if (cJSON_GetArraySize(collector->events) == EVENTS_KEPT)
        cJSON_DeleteItemFromArray(collector->events, 0);
    cJSON_AddItemToArray(collector->events, event_to_json(&event));
    collector->events_changed = true;
    /* A condition only sums up verdicts, each of which has its entry. */
    if (!text_equal(event.type, "condition"))
        log_event(&event);
    collector_changed(collector);
}

void announce_conditions(Collector *collector, const char *target, const Conditions *now, Conditions *before)
{
    bool changed = now->count != before->count;
    EACH (condition, now) {
        const Condition *old = condition_find(before, condition->type);
        if (old && old->status == condition->status && text_equal(old->reason, condition->reason))
            continue;
        changed = true;
        Level level = condition_level(condition);
        bool first = !old || text_equal(old->reason, reason_name(REASON_PENDING));
        if (first && level != LEVEL_WARNING)
            continue;
        AUTO_FREE char *message = xasprintf("%s: %s", truth_name(condition->status), condition->message);
        announce(collector, (Event){.type = "condition",
                                    .target = target,
                                    .check = condition->type,
                                    .level = level,
                                    .reason = condition->reason,
                                    .previous = old ? old->reason : NULL,
                                    .message = message});
    }
    if (!changed)
        return;
    before->count = 0;
    EACH (condition, now)
        *LIST_ADD(before) = *condition;
    collector_changed(collector);
}

static void announce_endpoints(Watch *watch)
{
    AUTO_STRINGS Strings endpoints = endpoints_of(&watch->target);
    if (endpoints.count == 0 || strings_equal(&endpoints, &watch->announced.endpoints))
        return;
    AUTO_BUFFER Buffer list = {0};
    EACH (url, &endpoints)
        buffer_join(&list, ",", *url);
    announce(watch->collector, (Event){.type = "endpoints",
                                       .target = watch->target.name,
                                       .reason = "EndpointsChanged",
                                       .message = buffer_text(&list)});
    strings_clear(&watch->announced.endpoints);
    watch->announced.endpoints = strings_copy(&endpoints);
}

/* Keeps the text, and says whether it is new. */
static bool differs(char **last, const Buffer *now)
{
    if (text_equal(*last, buffer_text(now)))
        return false;
    text_replace(last, buffer_text(now));
    return true;
}

void announce_report(Watch *watch)
{
    const Report *report = &watch->target.report;
    announce_conditions(watch->collector, watch->target.name, &report->conditions, &watch->announced.conditions);

    AUTO_BUFFER Buffer facts = {0}, members = {0};
    buffer_printf(&facts, "%s %s %" PRIu64 " %" PRIu64, report->version, report->cluster_id, report->memory_target,
                  report->db_quota);
    if (differs(&watch->announced.facts, &facts)) {
        checks_request(watch);
        collector_changed(watch->collector);
    }

    EACH (member, &report->membership) {
        buffer_printf(&members, "\n%d %s %d %d %s", report->membership.stale, member->name, member->voter,
                      member->healthy, member->version);
        EACH (url, &member->urls)
            buffer_join(&members, " ", *url);
    }
    if (differs(&watch->announced.members, &members)) {
        announce_endpoints(watch);
        collector_changed(watch->collector);
    }
}
