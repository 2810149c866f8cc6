#include "agent/page/page.h"

#include "agent/page/assets.h"
#include "agent/page/html.h"

#define EVENTS_SHOWN 20

const char *page_security_policy(void)
{
    return "default-src 'none'; style-src " STYLE_HASH "; script-src " SCRIPT_HASH
           "; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
}

static Level node_level(const Snapshot *snapshot)
{
    Level worst = snapshot->first_pass_over && !*snapshot->discovery_problem ? LEVEL_OK : LEVEL_UNKNOWN;
    EACH (target, &snapshot->targets)
        if (level_severity(target_level(*target)) > level_severity(worst))
            worst = target_level(*target);
    return worst;
}

static void add_head(Buffer *html, const char *node, const char *summary)
{
    html_add(html,
             "<!doctype html>\n<html lang='en'><head><meta charset='utf-8'>"
             "<meta name='viewport' content='width=device-width,initial-scale=1'>"
             "<title>%s: %s · storvigil</title><link rel='icon' href='data:,'>"
             "<noscript><meta http-equiv='refresh' content='10'></noscript>\n",
             node, summary);
    buffer_printf(html, "<style>%s</style></head>\n", (const char *)STYLE_TEXT);
}

static Level shown_level(const Condition *condition)
{
    Level level = condition_level(condition);
    bool serious = text_equal(condition->type, "Available") || text_equal(condition->type, "Degraded");
    return level == LEVEL_WARNING && serious ? LEVEL_CRITICAL : level;
}

static void add_notice(Buffer *html, const char *title, const char *text)
{
    if (!*text)
        return;
    html_add(html, "<p class='notice warning'><b>%s</b>: ", title);
    html_message(html, text);
    html_add(html, "</p>");
}

static void add_header(Buffer *html, const Snapshot *snapshot, const char *summary)
{
    html_add(html, "<header id='node' class='%s'><p class='brand'>storvigil on <b>%s</b></p><h1>%s</h1>",
             level_name(node_level(snapshot)), snapshot->node, summary);
    html_add(html, "<ul class='conditions'>");
    EACH (condition, &snapshot->conditions)
        html_add(html, "<li class='%s' title='%s'>%s <b>%s</b></li>", level_name(shown_level(condition)),
                 condition->message, condition->type, truth_name(condition->status));
    html_add(html, "</ul>");
    if (snapshot->maintenance.on)
        html_maintenance(html, &snapshot->maintenance);
    add_notice(html, "Targets may be missing", snapshot->discovery_problem);
    add_notice(html, "The state is not being saved", snapshot->state_problem);
    add_notice(html, "The last reload was refused", snapshot->reload.error);
    html_add(html, "</header>\n");
}

static void add_event(Buffer *html, const cJSON *event, Usec now)
{
    const char *target = json_get_text(event, "target"), *previous = json_get_text(event, "previousReason");
    Level level = LEVEL_UNKNOWN;
    level_parse(json_get_text(event, "level"), &level);
    const char *check = json_get_text(event, "check");
    html_add(html, "<li class='%s'><p class='head'><b>%s</b> <span>%s</span> ", level_name(level),
             target ? target : "node", check ? check : json_get_text(event, "type"));
    html_age(html, json_get_time(event, "time"), now);
    html_add(html, "</p><p title='%s'>%s%s<em>%s</em></p></li>\n", json_get_text(event, "message"), previous,
             previous ? " → " : "", json_get_text(event, "reason"));
}

/* An etcd has seven conditions, which mostly repeat its checks and would crowd out the rest. */
static bool is_shown(const cJSON *event)
{
    return !json_get(event, "target") || !text_equal(json_get_text(event, "type"), "condition");
}

static void add_timeline(Buffer *html, const cJSON *events, Usec now)
{
    int shown = 0;
    html_add(html, "<section id='timeline'><h2>Recent transitions</h2><ol>\n");
    for (int i = cJSON_GetArraySize(events) - 1; i >= 0 && shown < EVENTS_SHOWN; i--) {
        const cJSON *event = cJSON_GetArrayItem(events, i);
        if (is_shown(event)) {
            add_event(html, event, now);
            shown++;
        }
    }
    html_add(html, "</ol>");
    if (shown == 0)
        html_add(html, "<p class='empty'>None since the agent started.</p>");
    html_add(html, "</section>\n");
}

void page_write(const Snapshot *snapshot, const cJSON *events, Buffer *html)
{
    char summary[128];
    snapshot_summary(snapshot, summary, sizeof(summary));
    add_head(html, snapshot->node, summary);
    html_add(html, "<body><p id='lost' role='alert' hidden></p>\n");
    add_header(html, snapshot, summary);
    html_add(html, "<main>\n");
    html_targets(html, snapshot);
    add_timeline(html, events, snapshot->observed_at);
    html_add(
        html,
        "</main><footer id='observed'>Observed at <time>%s</time> by storvigil %s · "
        "<a href='v1/status'>status</a> · <a href='v1/events'>events</a> · <a href='metrics'>metrics</a></footer>\n",
        TIMESTAMP(snapshot->observed_at), snapshot->agent_version);
    buffer_printf(html, "<script>%s</script></body></html>\n", (const char *)SCRIPT_TEXT);
}
