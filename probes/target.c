#include "probes/target.h"

#include <string.h>

void measure(Measurements *measurements, const Metric *metric, const char *label, double value)
{
    AUTO_FREE char *clean = label ? text_clean(xstrdup(label)) : NULL;
    EACH (measurement, measurements)
        if (measurement->metric == metric && text_equal(measurement->label, clean)) {
            measurement->value = value;
            return;
        }
    *LIST_ADD(measurements) = (Measurement){metric, TAKE(clean), value};
}

void measurements_clear(Measurements *measurements)
{
    EACH (measurement, measurements)
        free(measurement->label);
    free(measurements->items);
    *measurements = (Measurements){0};
}

const char *truth_name(Truth truth)
{
    static const char *const names[] = {"Unknown", "False", "True"};
    return names[truth];
}

static Condition *find(const Conditions *conditions, const char *type)
{
    EACH (condition, conditions)
        if (text_equal(condition->type, type))
            return condition;
    return NULL;
}

const Condition *condition_find(const Conditions *conditions, const char *type)
{
    return find(conditions, type);
}

void condition_set(Conditions *conditions, const char *type, Truth status, const char *reason, const char *message,
                   Usec wall)
{
    char kept[sizeof(conditions->items->type)];
    TEXT_COPY(kept, type);
    Condition *condition = find(conditions, kept);
    if (!condition) {
        condition = LIST_ADD(conditions);
        TEXT_COPY(condition->type, kept);
        condition->since = wall;
    }
    if (condition->status != status)
        condition->since = wall;
    condition->status = status;
    TEXT_COPY(condition->reason, reason);
    TEXT_COPY(condition->message, message);
}

void membership_clear(Membership *membership)
{
    EACH (member, membership)
        strings_clear(&member->urls);
    free(membership->items);
    strings_clear(&membership->problems);
    *membership = (Membership){0};
}

void report_clear(Report *report)
{
    membership_clear(&report->membership);
    free(report->conditions.items);
    measurements_clear(&report->measurements);
    *report = (Report){0};
}

const char *check_name(CheckId check)
{
    static const char *const names[] = {"daemon",
#define X(id, name) #name,
                                        HOST_CHECKS(X)
#undef X
    };
    return names[check];
}

static Report report_copy(const Report *from)
{
    Report to = *from;
    to.measurements = (Measurements){0};
    to.conditions = (Conditions){0};
    EACH (condition, &from->conditions)
        *LIST_ADD(&to.conditions) = *condition;

    to.membership.items = NULL;
    to.membership.count = 0;
    to.membership.problems = strings_copy(&from->membership.problems);
    EACH (member, &from->membership) {
        Member *copy = LIST_ADD(&to.membership);
        *copy = *member;
        copy->urls = strings_copy(&member->urls);
    }
    return to;
}

void target_copy(Target *to, const Target *from)
{
    *to = *from;
    to->place = (Place){0};
    place_fill(&to->place, &from->place);
    to->report = report_copy(&from->report);
    for (size_t i = 0; i < CHECK_COUNT; i++)
        to->results[i].measurements = (Measurements){0};
}

void target_clear(Target *target)
{
    place_clear(&target->place);
    report_clear(&target->report);
    for (size_t i = 0; i < CHECK_COUNT; i++)
        measurements_clear(&target->results[i].measurements);
    *target = (Target){0};
}
