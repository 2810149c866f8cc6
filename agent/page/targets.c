/* One card for each target: what is wrong in the open, and the rest folded away. */
#include <stdio.h>
#include <sys/param.h>

#include "agent/page/html.h"

static uint64_t measured(const Result *result, const char *name)
{
    EACH (measurement, &result->measurements)
        if (text_equal(measurement->metric->name, name) && measurement->value > 0 && measurement->value < 0x1p62)
            return (uint64_t)measurement->value;
    return 0;
}

static const char *format_share(char *text, uint64_t part, uint64_t whole)
{
    snprintf(text, FIGURE_SIZE, "%.1f%%", 100 * (double)part / (double)whole);
    return text;
}
#define SHARE(part, whole) format_share((char[FIGURE_SIZE]){0}, part, whole)

static const char *result_class(const Result *result)
{
    return result->ignored ? "ignored" : level_name(result->verdict.level);
}

/* The widths are SVG attributes because the security policy allows no style attribute. */
static void add_memory(Buffer *html, const Result *result)
{
    uint64_t used = measured(result, "memory_working_set_bytes"), limit = measured(result, "memory_limit_bytes"),
             target = measured(result, "memory_target_bytes"), scale = MAX(used, MAX(limit, target));
    if (limit == 0 && target == 0)
        return;
    html_add(html, "<div class='memory %s'><svg aria-hidden='true'>", result_class(result));
    html_add(html, "<rect class='room' y='4' height='8' rx='2' width='%s'/>", SHARE(limit ? limit : scale, scale));
    if (limit && limit < scale)
        html_add(html, "<rect class='short' y='4' height='8' x='%s' width='%s'/>", SHARE(limit, scale),
                 SHARE(scale - limit, scale));
    html_add(html, "<rect class='used' y='4' height='8' rx='2' width='%s'/>", SHARE(used, scale));
    if (target)
        html_add(html, "<rect class='goal' height='16' width='2' x='%s'/>", SHARE(target, scale));
    if (limit)
        html_add(html, "<rect class='limit' height='16' width='2' x='%s'/>", SHARE(limit, scale));
    html_add(html, "</svg><p>");
    if (used)
        html_add(html, "<span class='used'>%s in use</span> ", BYTES(used));
    if (target)
        html_add(html, "<span class='goal'>target %s</span> ", BYTES(target));
    if (limit)
        html_add(html, "<span class='limit'>limit %s</span>", BYTES(limit));
    html_add(html, "</p></div>");
}

static void add_check(Buffer *html, const Target *target, CheckId check, Usec now)
{
    const Result *result = &target->results[check];
    html_add(html, "<li class='check %s'><p class='head'><b>%s</b> <span>%s · %s%s</span> ", result_class(result),
             reason_name(result->verdict.reason), check_name(check), level_name(result->verdict.level),
             result->ignored ? ", ignored" : "");
    html_age(html, result->since, now);
    html_add(html, "</p><p>");
    html_message(html, result->verdict.message);
    html_add(html, "</p></li>");
}

/* The checks that pass, or the others with the worst first. */
static void add_checks(Buffer *html, const Target *target, bool passing, Usec now)
{
    html_add(html, "<ul class='checks'>");
    for (int severity = level_severity(LEVEL_CRITICAL); severity >= 0; severity--)
        for (CheckId check = 0; check < CHECK_COUNT && passing == (severity == 0); check++)
            if (target->results[check].present && level_severity(target->results[check].verdict.level) == severity)
                add_check(html, target, check, now);
    html_add(html, "</ul>");
}

static void add_facts(Buffer *html, const Target *target)
{
    html_add(html, "<dl>");
    if (target->process.pid != 0) {
        AUTO_FREE char *pid = xasprintf("%d", target->process.pid);
        html_add(html, "<dt>pid</dt><dd>%s</dd>", pid);
    }
    for (PlaceField field = 0; field < PLACE_COUNT; field++)
        if (place_is_shown(field) && target->place.at[field])
            html_add(html, "<dt>%s</dt><dd>%s</dd>", place_key(field), target->place.at[field]);
    EACH (member, &target->report.membership)
        html_add(html, "<dt>member</dt><dd>%s%s%s%s%s</dd>", *member->name ? member->name : member->id,
                 member->leader ? ", leader" : "", member->voter ? "" : ", learner",
                 member->healthy == TRUTH_FALSE ? ", unhealthy" : "",
                 target->report.membership.stale ? " (last known)" : "");
    EACH (condition, &target->report.conditions)
        html_add(html, "<dt>condition</dt><dd>%s: %s (%s)</dd>", condition->type, truth_name(condition->status),
                 condition->reason);
    html_add(html, "</dl>");
}

static const char *state_of(const Target *target)
{
    if (!target_is_live(target))
        return "not live";
    if (target->kind == KIND_DIR)
        return "directory";
    return target_is_ready(target) ? "ready" : "not ready";
}

static void add_target(Buffer *html, const Target *target, const Snapshot *snapshot)
{
    Level level = target_level(target);
    const Result *daemon = &target->results[CHECK_DAEMON];
    html_add(html, "<article class='target %s' id='target-%s'><details><summary><h3>%s</h3> ",
             level == LEVEL_OK && daemon->ignored ? "ignored" : level_name(level), target->name, target->name);
    html_add(html, "<span class='state %s'>%s</span> ", target_is_ready(target) ? "ok" : result_class(daemon),
             state_of(target));
    if (daemon->verdict.level == LEVEL_OK && daemon->verdict.reason != REASON_HEALTHY)
        html_add(html, "<span>%s</span> ", reason_name(daemon->verdict.reason));
    html_add(html, "<span class='version'>%s</span></summary>", target->report.version);
    add_checks(html, target, true, snapshot->observed_at);
    add_facts(html, target);
    html_add(html, "</details>");
    if (target->maintenance.on && !snapshot->maintenance.on)
        html_maintenance(html, &target->maintenance);
    add_checks(html, target, false, snapshot->observed_at);
    add_memory(html, &target->results[CHECK_MEMORY]);
    html_add(html, "</article>\n");
}

void html_targets(Buffer *html, const Snapshot *snapshot)
{
    AUTO_FREE Target **sorted = snapshot_worst_first(snapshot);
    html_add(html, "<section id='targets'><h2>Targets</h2>\n");
    for (size_t i = 0; i < snapshot->targets.count; i++)
        add_target(html, sorted[i], snapshot);
    if (snapshot->targets.count == 0)
        html_add(html, "<p class='empty'>None. If etcd or Ceph runs on this node, <code>storvigil config</code> shows "
                       "where the agent looks.</p>");
    html_add(html, "</section>\n");
}
