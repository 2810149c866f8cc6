#include "agent/cli/report.h"

#include <errno.h>
#include <stdio.h>

#include "agent/cli/command.h"
#include "agent/cli/table.h"

bool report_counts(const Target *target, CheckId check, const Target *only)
{
    if (only && target != only)
        return false;
    return result_counts(&target->results[check]) || (only && check == CHECK_DAEMON);
}

static bool is_worse(Level level, Level than)
{
    return level_severity(level) > level_severity(than);
}

static void assess_target(const Target *target, const Target *only, Assessment *assessment)
{
    if (report_counts(target, CHECK_DAEMON, only)) {
        assessment->targets++;
        assessment->not_ready += only ? !target_is_ready(target) : target_blocks_readiness(target);
    }
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        const Verdict *found = &target->results[check].verdict;
        if (!report_counts(target, check, only) || !is_worse(found->level, assessment->level))
            continue;
        assessment->level = found->level;
        snprintf(assessment->cause, sizeof(assessment->cause), "%s%s%s %s: %s", target->name,
                 check == CHECK_DAEMON ? "" : " ", check == CHECK_DAEMON ? "" : check_name(check),
                 reason_name(found->reason), found->message);
    }
}

Assessment report_assess(const Snapshot *snapshot, const Target *only)
{
    Assessment assessment = {.level = LEVEL_OK};
    AUTO_FREE Target **targets = snapshot_worst_first(snapshot);
    for (size_t i = 0; i < snapshot->targets.count; i++)
        assess_target(targets[i], only, &assessment);

    bool may_miss_targets = !only && (snapshot->discovery_problem[0] || !snapshot->first_pass_over);
    if (may_miss_targets && is_worse(LEVEL_UNKNOWN, assessment.level)) {
        assessment.level = LEVEL_UNKNOWN;
        TEXT_COPY(assessment.cause,
                  snapshot->discovery_problem[0] ? snapshot->discovery_problem : "the first pass is not over");
    }
    assessment.good = assessment.not_ready == 0 && !is_worse(assessment.level, LEVEL_WARNING);
    if (only)
        snprintf(assessment.summary, sizeof(assessment.summary), "%s is %s", only->name,
                 target_is_ready(only)  ? "ready"
                 : target_is_live(only) ? "live but not ready"
                                        : "not live");
    else
        snapshot_summary(snapshot, assessment.summary, sizeof(assessment.summary));
    return assessment;
}

void report_maintenance(const Maintenance *maintenance, Buffer *output)
{
    buffer_printf(output, "in maintenance since %s", TIMESTAMP(maintenance->since));
    if (maintenance->until > 0)
        buffer_printf(output, " until %s", TIMESTAMP(maintenance->until));
    if (maintenance->reason[0])
        buffer_printf(output, " (%s)", maintenance->reason);
}

static void write_maintenance(const char *subject, const Maintenance *maintenance, Buffer *output)
{
    if (!maintenance->on)
        return;
    buffer_printf(output, "%s is ", subject);
    report_maintenance(maintenance, output);
    buffer_puts(output, "\n");
}

static void write_heading(const Snapshot *snapshot, const Target *only, Buffer *output)
{
    const Maintenance *nodes = &snapshot->maintenance;
    buffer_printf(output, "%s: %s\n", snapshot->node, report_assess(snapshot, only).summary);
    if (snapshot->discovery_problem[0])
        buffer_printf(output, "targets may be missing: %s\n", snapshot->discovery_problem);
    if (snapshot->state_problem[0])
        buffer_printf(output, "state: %s\n", snapshot->state_problem);
    if (snapshot->reload.error[0])
        buffer_printf(output, "the last reload was refused: %s\n", snapshot->reload.error);
    write_maintenance("the node", nodes, output);
    EACH (item, &snapshot->targets) {
        const Maintenance *own = &(*item)->maintenance;
        bool inherited = own->since == nodes->since && text_equal(own->reason, nodes->reason);
        if ((!only || only == *item) && !inherited)
            write_maintenance((*item)->name, own, output);
    }
}

static bool is_noteworthy(const Target *target, CheckId check)
{
    const Result *result = &target->results[check];
    return result->present &&
           (result->verdict.level != LEVEL_OK || (check == CHECK_DAEMON && !target_is_ready(target)));
}

static bool is_healthy(const Target *target)
{
    for (CheckId check = 0; check < CHECK_COUNT; check++)
        if (is_noteworthy(target, check))
            return false;
    return true;
}

static void add_row(Table *table, ReportStyle style, Level level, const char *const cells[5])
{
    if (style.times)
        table_add(table, level, cells);
    else
        TABLE_ADD(table, level, cells[0], cells[1], cells[2], cells[4]);
}

/* A healthy target has just the row of its `daemon` check, unless all are wanted. */
static void add_target(Table *table, const Target *target, ReportStyle style, Usec now)
{
    const char *name = target->name;
    for (int severity = level_severity(LEVEL_CRITICAL); severity >= level_severity(LEVEL_OK); severity--)
        for (CheckId check = 0; check < CHECK_COUNT; check++) {
            const Result *result = &target->results[check];
            const Verdict *found = &result->verdict;
            bool shown = style.all || is_noteworthy(target, check) || (check == CHECK_DAEMON && is_healthy(target));
            if (!result->present || level_severity(found->level) != severity || !shown)
                continue;
            AUTO_FREE char *why = xasprintf("%s%s%s%s", reason_name(found->reason), found->message[0] ? ": " : "",
                                            found->message, result->ignored ? " (ignored)" : "");
            Usec age = elapsed(now, result->since) / SECOND * SECOND;
            add_row(table, style, found->level,
                    (const char *const[]){name, check_name(check), level_name(found->level), DURATION(age), why});
            name = "";
        }
}

static void write_details(const Target *target, Buffer *output)
{
    AUTO_BUFFER Buffer lines = {0};
    if (target->report.version[0])
        buffer_printf(&lines, "%-11s %s\n", "version", target->report.version);
    if (target->process.pid != 0)
        buffer_printf(&lines, "%-11s %d\n", "pid", (int)target->process.pid);
    for (PlaceField field = 0; field < PLACE_COUNT; field++)
        if (place_is_shown(field) && target->place.at[field]) {
            AUTO_FREE char *value = text_clean(xstrdup(target->place.at[field]));
            buffer_printf(&lines, "%-11s %s\n", place_key(field), value);
        }
    buffer_printf(output, "%s%s", lines.length > 0 ? "\n" : "", buffer_text(&lines));
}

static void write_table(const Table *table, bool colour, Buffer *output)
{
    buffer_puts(output, table->rows.count > 1 ? "\n" : "");
    table_write(table, colour, output);
}

static void write_conditions(const Conditions *conditions, bool colour, Buffer *output)
{
    AUTO_TABLE Table table = {.columns = 3, .level_column = TABLE_NO_COLUMN};
    TABLE_ADD(&table, LEVEL_OK, "CONDITION", "STATUS", "WHY");
    EACH (condition, conditions) {
        AUTO_FREE char *why =
            xasprintf("%s%s%s", condition->reason, condition->message[0] ? ": " : "", condition->message);
        TABLE_ADD(&table, LEVEL_OK, condition->type, truth_name(condition->status), why);
    }
    write_table(&table, colour, output);
}

void report_write(const Snapshot *snapshot, const Target *only, ReportStyle style, Buffer *output)
{
    style.all |= only != NULL;
    write_heading(snapshot, only, output);

    size_t healthy = 0;
    EACH (target, &snapshot->targets)
        healthy += is_healthy(*target);
    bool folded = !style.all && healthy > 0 && healthy < snapshot->targets.count;

    AUTO_TABLE Table table = {.columns = style.times ? 5 : 4, .level_column = 2};
    add_row(&table, style, LEVEL_OK, (const char *const[]){"TARGET", "CHECK", "LEVEL", "SINCE", "WHY"});
    AUTO_FREE Target **targets = snapshot_worst_first(snapshot);
    for (size_t i = 0; i < snapshot->targets.count; i++)
        if (only ? targets[i] == only : !(folded && is_healthy(targets[i])))
            add_target(&table, targets[i], style, clock_wall());
    write_table(&table, style.colour, output);
    if (folded)
        buffer_printf(output, "%zu more %s healthy\n", healthy, healthy == 1 ? "target is" : "targets are");

    if (style.all)
        write_conditions(only ? &only->report.conditions : &snapshot->conditions, style.colour, output);
    if (only)
        write_details(only, output);
}

static cJSON *report_to_json(const Snapshot *snapshot, Target *only)
{
    Snapshot part = *snapshot;
    if (only) {
        part.targets.items = &only;
        part.targets.count = 1;
    }
    return snapshot_to_json(&part);
}

void report_print(const Snapshot *snapshot, Target *only, ReportStyle style)
{
    if (style.json) {
        command_print_json(report_to_json(snapshot, only));
        return;
    }
    AUTO_BUFFER Buffer output = {0};
    style.colour = colour_is_wanted();
    report_write(snapshot, only, style, &output);
    fputs(buffer_text(&output), stdout);
}

int report_no_target(const Snapshot *snapshot, const char *name, Error *error)
{
    AUTO_BUFFER Buffer names = {0};
    bool etcd = text_equal(name, kind_name(KIND_ETCD));
    size_t count = 0;
    EACH (target, &snapshot->targets)
        if ((!etcd || (*target)->kind == KIND_ETCD) && count++ < 12)
            buffer_join(&names, ", ", (*target)->name);
    if (etcd && count > 1)
        return error_set(error, -ENOENT, "there are several etcd targets: name one of %s", names.data);
    if (snapshot->discovery_problem[0])
        return error_set(error, -ENOENT, "no target \"%.200s\" was found: %s", name, snapshot->discovery_problem);
    return error_set(error, -ENOENT, "no target \"%.200s\" on this node%s%s%s", name, count > 0 ? ", which has " : "",
                     buffer_text(&names), count > 12 ? " and more" : "");
}
