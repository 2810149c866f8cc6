#include "agent/serve/metrics.h"

#include <string.h>

/* A family's HELP and TYPE wait for its first sample, so that a node shows only what applies to it. */
typedef struct Writer {
    Buffer *page;
    const char *name, *help;
    bool introduced;
} Writer;

/* Names and values in turn. A label whose value is NULL or empty is left out, as Prometheus would leave it out. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void write_escaped(Buffer *page, const char *text, const char *special)
{
    while (*text) {
        size_t plain = strcspn(text, special);
        buffer_append(page, text, plain);
        text += plain;
        if (*text) {
            buffer_append(page, (char[]){'\\', *text == '\n' ? 'n' : *text}, 2);
            text++;
        }
    }
}

static void family(Writer *writer, const char *name, const char *help)
{
    *writer = (Writer){.page = writer->page, .name = name, .help = help};
}

static void sample(Writer *writer, const char *const *labels, double value)
{
    Buffer *page = writer->page;
    if (!writer->introduced) {
        writer->introduced = true;
        buffer_printf(page, "# HELP " PACKAGE_NAME "_%s ", writer->name);
        write_escaped(page, writer->help, "\\\n");
        buffer_printf(page, "\n# TYPE " PACKAGE_NAME "_%s %s\n", writer->name,
                      text_ends_with(writer->name, "_total") ? "counter" : "gauge");
    }
    buffer_puts(page, PACKAGE_NAME "_");
    buffer_puts(page, writer->name);
    bool labelled = false;
    for (; labels && labels[0]; labels += 2) {
        if (!labels[1] || !*labels[1])
            continue;
        buffer_puts(page, labelled ? "," : "{");
        buffer_puts(page, labels[0]);
        buffer_puts(page, "=\"");
        write_escaped(page, labels[1], "\\\n\"");
        buffer_puts(page, "\"");
        labelled = true;
    }
    buffer_printf(page, "%s %.16g\n", labelled ? "}" : "", value);
}

static void single(Writer *writer, const char *name, const char *help, double value)
{
    family(writer, name, help);
    sample(writer, NULL, value);
}

static double seconds(Usec wall)
{
    return (double)wall / (double)SECOND;
}

static void write_conditions(Writer *writer, const char *target, const Conditions *conditions)
{
    static const char *const statuses[] = {[TRUTH_UNKNOWN] = "unknown", [TRUTH_FALSE] = "false", [TRUTH_TRUE] = "true"};
    EACH (condition, conditions)
        for (Truth truth = 0; truth < COUNT_OF(statuses); truth++)
            sample(writer, LABELS("target", target, "condition", condition->type, "status", statuses[truth]),
                   condition->status == truth);
}

static void write_node(Writer *writer, const Snapshot *snapshot, bool stale)
{
    family(writer, "build_info", "The agent's version.");
    sample(writer, LABELS("version", snapshot->agent_version), 1);
    single(writer, "snapshot_timestamp_seconds", "When the collector last reported.", seconds(snapshot->observed_at));
    single(writer, "snapshot_stale", "1 if the collector has stopped reporting.", stale);
    single(writer, "first_pass_over", "1 once the first look at every target has ended.", snapshot->first_pass_over);
    single(writer, "discovery_successful", "0 if targets may have been missed.", !snapshot->discovery_problem[0]);
    single(writer, "state_save_successful", "0 if the state cannot be saved.", !snapshot->state_problem[0]);
    single(writer, "config_reloads_total", "Reloads, taken or refused.", (double)snapshot->reload.attempts);
    single(writer, "config_last_reload_successful", "0 if the last reload was refused.", !snapshot->reload.error[0]);
    single(writer, "node_maintenance", "1 if the whole node is in maintenance.", snapshot->maintenance.on);
    family(writer, "node_condition", "1 for the status that a node condition has.");
    write_conditions(writer, NULL, &snapshot->conditions);
}

static void write_live(Writer *writer, const Target *target)
{
    sample(writer, LABELS("target", target->name, "kind", kind_name(target->kind)), target_is_live(target));
}

static void write_ready(Writer *writer, const Target *target)
{
    sample(writer, LABELS("target", target->name, "kind", kind_name(target->kind)), target_is_ready(target));
}

static void write_info(Writer *writer, const Target *target)
{
    sample(writer,
           LABELS("target", target->name, "kind", kind_name(target->kind), "version", target->report.version,
                  "version_label", target->report.version_label, "cluster_id", target->report.cluster_id, "layout",
                  target->place.at[PLACE_LAYOUT]),
           1);
}

static void write_maintenance(Writer *writer, const Target *target)
{
    sample(writer, LABELS("target", target->name), target->maintenance.on);
}

static void write_target_conditions(Writer *writer, const Target *target)
{
    write_conditions(writer, target->name, &target->report.conditions);
}

static void write_level(Writer *writer, const char *target, const char *check, const Result *result)
{
    sample(writer, LABELS("target", target, "check", check), result->verdict.level);
}

static void write_reason(Writer *writer, const char *target, const char *check, const Result *result)
{
    sample(writer, LABELS("target", target, "check", check, "reason", reason_name(result->verdict.reason)), 1);
}

static void write_ignored(Writer *writer, const char *target, const char *check, const Result *result)
{
    sample(writer, LABELS("target", target, "check", check), result->ignored);
}

static const struct {
    const char *name, *help;
    /* One of these. */
    void (*of_target)(Writer *writer, const Target *target);
    void (*of_result)(Writer *writer, const char *target, const char *check, const Result *result);
} verdict_families[] = {
    {"target_live", "0 if a restart would help.", write_live, NULL},
    {"target_ready", "1 if the target does its job.", write_ready, NULL},
    {"target_info", "The target's version, cluster and layout.", write_info, NULL},
    {"target_maintenance", "1 if the target, or the whole node, is in maintenance.", write_maintenance, NULL},
    {"target_condition", "1 for the status that a target's condition has.", write_target_conditions, NULL},
    {"check_level", "0 ok, 1 warning, 2 critical, 3 unknown.", NULL, write_level},
    {"check_info", "The reason for the check's level.", NULL, write_reason},
    {"check_ignored", "1 if node verdicts leave the check out, as alerts should.", NULL, write_ignored},
};

static void write_verdicts(Writer *writer, const Snapshot *snapshot)
{
    for (size_t i = 0; i < COUNT_OF(verdict_families); i++) {
        family(writer, verdict_families[i].name, verdict_families[i].help);
        EACH (item, &snapshot->targets) {
            const Target *target = *item;
            if (verdict_families[i].of_target)
                verdict_families[i].of_target(writer, target);
            for (CheckId check = 0; verdict_families[i].of_result && check < CHECK_COUNT; check++)
                if (target->results[check].present)
                    verdict_families[i].of_result(writer, target->name, check_name(check), &target->results[check]);
        }
    }
}

typedef struct Series {
    const char *target;
    const Measurement *measurement;
} Series;

typedef LIST(Series) SeriesList;

static int compare_series(const void *first, const void *second)
{
    const Series *a = first, *b = second;
    int order = strcmp(a->measurement->metric->name, b->measurement->metric->name);
    if (order == 0)
        order = strcmp(a->target, b->target);
    if (order == 0 && a->measurement->label && b->measurement->label)
        order = strcmp(a->measurement->label, b->measurement->label);
    return order;
}

static void gather(SeriesList *all, const Target *target, const Measurements *measurements)
{
    EACH (measurement, measurements)
        *LIST_ADD(all) = (Series){target->name, measurement};
}

/* Sorted, because a family must be in one piece, and Prometheus refuses a series that comes twice. */
static void write_measurements(Writer *writer, const Snapshot *snapshot)
{
    SeriesList all = {0};
    EACH (target, &snapshot->targets) {
        gather(&all, *target, &(*target)->report.measurements);
        for (CheckId check = 0; check < CHECK_COUNT; check++)
            gather(&all, *target, &(*target)->results[check].measurements);
    }
    if (all.count > 0)
        qsort(all.items, all.count, sizeof(Series), compare_series);
    EACH (series, &all) {
        const Metric *metric = series->measurement->metric;
        if (!text_equal(metric->name, writer->name))
            family(writer, metric->name, metric->help);
        else if (compare_series(series - 1, series) == 0)
            continue;
        sample(writer, LABELS("target", series->target, metric->label, series->measurement->label),
               series->measurement->value);
    }
    free(all.items);
}

void metrics_write(const Snapshot *snapshot, bool stale, Buffer *page)
{
    Writer writer = {.page = page};
    write_node(&writer, snapshot, stale);
    write_verdicts(&writer, snapshot);
    if (!stale)
        write_measurements(&(Writer){.page = page}, snapshot);
}
