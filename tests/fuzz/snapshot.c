/* A status document, which may be another node's, through to all that is made of it; and what a request holds. */
#include <string.h>

#include "agent/cli/fleet.h"
#include "agent/cli/nagios.h"
#include "agent/cli/report.h"
#include "agent/cli/stop.h"
#include "agent/model/events.h"
#include "agent/serve/encoding.h"
#include "agent/serve/routes.h"
#include "tests/fuzz/fuzz.h"

static Snapshot *read_snapshot(const char *text, size_t length)
{
    AUTO_JSON cJSON *document = NULL;
    Snapshot *snapshot = NULL;
    return json_parse(text, length, &document) == 0 && snapshot_from_json(document, &snapshot) == 0 ? snapshot : NULL;
}

static void require_reply(const Reply *reply)
{
    const char *body = buffer_text(&reply->body);
    REQUIRE(reply->status >= 200 && reply->content_type && strlen(body) == reply->body.length, body);
    if (text_after(reply->content_type, "application/json"))
        cJSON_Delete(require_json(body));
    else if (text_after(reply->content_type, "text/html"))
        require_html(body);
    else if (strstr(reply->content_type, "version=0.0.4"))
        require_metrics(body);
    else
        require_clean_lines(body);
}

/* `query` has a parameter on each line. */
static unsigned ask(const View *view, const char *method, const char *path, char *query)
{
    CLEANUP(request_clear) Request request = {0};
    Reply reply = {0};
    if (request_route(&request, method, path, &reply)) {
        while (query) {
            char *value = strsep(&query, "\n");
            const char *name = strsep(&value, "=");
            request_add_parameter(&request, name, value);
        }
        route_render(view, &request, &reply);
    }
    require_reply(&reply);
    buffer_clear(&reply.body);
    return reply.status;
}

static void require_served(const View *view)
{
    static const char *const paths[] = {"/", "/metrics", "/v1/status", "/v1/events"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        REQUIRE(ask(view, "GET", paths[i], NULL) == 200, paths[i]);
    EACH (item, &view->snapshot->targets) {
        const Target *target = *item;
        AUTO_FREE char *path = xasprintf("/livez/%s", target->name);
        bool restart = !view->stale && !target_is_live(target) && !target->maintenance.on;
        REQUIRE(ask(view, "GET", path, NULL) != 503 || restart, path);
    }
}

static void require_printed(const Snapshot *snapshot, Target *only)
{
    AUTO_BUFFER Buffer table = {0}, nagios = {0};
    report_write(snapshot, only, (ReportStyle){.all = only, .times = true}, &table);
    require_clean_lines(buffer_text(&table));
    nagios_report(snapshot, only, &nagios);
    require_clean_lines(nagios.data);
    REQUIRE(strchr(nagios.data, '|') == strrchr(nagios.data, '|'), nagios.data);
}

static void require_fleet(const Snapshot *snapshot)
{
    CLEANUP(fleet_clear) Fleet fleet = {0};
    AUTO_BUFFER Buffer table = {0};
    fleet_add(&fleet, "http://127.0.0.1", snapshot);
    fleet_conclude(&fleet);
    fleet_write(&fleet, false, &table);
    require_clean_lines(table.data);
    free(require_printable(fleet_to_json(&fleet)));
}

static void require_stop_judged(const Snapshot *snapshot)
{
    CLEANUP(answers_clear) Answers answers = {0};
    stop_judge_quorum(snapshot, KIND_ETCD, &answers);
    stop_judge_quorum(snapshot, KIND_MON, &answers);
    stop_judge_node(snapshot, &answers);
    EACH (item, &answers)
        require_clean(item->message);
}

static bool fuzz_commands(Part *parts)
{
    CLEANUP(snapshot_freep) Snapshot *snapshot = read_snapshot(parts[0].text, parts[0].length);
    if (!snapshot)
        return false;
    AUTO_FREE char *first = require_printable(snapshot_to_json(snapshot));
    CLEANUP(snapshot_freep) Snapshot *again = read_snapshot(first, strlen(first));
    REQUIRE(again, first);
    AUTO_FREE char *second = require_printable(snapshot_to_json(again));
    require_stable(first, second);

    require_printed(snapshot, NULL);
    if (snapshot->targets.count > 0)
        require_printed(snapshot, snapshot->targets.items[0]);
    require_fleet(snapshot);
    require_stop_judged(snapshot);
    return true;
}

/* The status, the events, then a method, a path and a query; with no method, every page. One more part makes the
 * status stale. */
static bool fuzz_routes(Part *parts)
{
    CLEANUP(snapshot_freep) Snapshot *snapshot = read_snapshot(parts[0].text, parts[0].length);
    AUTO_JSON cJSON *given = NULL;
    if (!snapshot || json_parse(parts[1].text, parts[1].length, &given) < 0)
        return false;
    /* The collector makes these two texts, and the server passes them on as they are. */
    cJSON *made = cJSON_CreateArray();
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, given) {
        Event event = {.sequence = json_get_u64(item, "sequence"),
                       .time = SOME_TIME,
                       .type = json_get_text(item, "type"),
                       .target = json_get_text(item, "target"),
                       .reason = json_get_text(item, "reason"),
                       .previous = json_get_text(item, "previousReason"),
                       .message = json_get_text(item, "message")};
        cJSON_AddItemToArray(made, event_to_json(&event));
    }
    AUTO_FREE char *status = require_printable(snapshot_to_json(snapshot)), *events = require_printable(made);

    View view = {.snapshot = snapshot, .status = status, .events = events, .stale = parts[5].length > 0, .age = MINUTE};
    if (view.stale)
        snapshot_make_stale(snapshot, view.age);
    if (parts[2].length > 0)
        return ask(&view, parts[2].text, parts[3].text, parts[4].text) == 200;
    require_served(&view);
    return true;
}

/* Accept-Encoding, If-None-Match and ?wait=. */
static bool fuzz_headers(Part *parts)
{
    Usec wait = 0;
    bool gzip = accepts_gzip(parts[0].text), unchanged = tag_matches(parts[1].text, "W/\"7\"");
    REQUIRE(!gzip || strcasestr(parts[0].text, "gzip") || strchr(parts[0].text, '*'), parts[0].text);
    REQUIRE(!unchanged || strstr(parts[1].text, "\"7\"") || strchr(parts[1].text, '*'), parts[1].text);
    REQUIRE(duration_parse(parts[2].text, &wait) < 0 || wait <= 36500 * DAY, parts[2].text);
    return gzip && unchanged && wait > 0;
}

/* What `ceph osd dump` and `ceph pg ls-by-osd` print for safe-to-stop. */
static bool fuzz_placement(Part *parts)
{
    AUTO_JSON cJSON *map = NULL, *listing = NULL;
    if (json_parse(parts[0].text, parts[0].length, &map) < 0 ||
        json_parse(parts[1].text, parts[1].length, &listing) < 0)
        return false;
    CLEANUP(pg_census_clear) PgCensus one = {.stopping = &(Strings){(char *[]){"0"}, 1}, .osd_map = map};
    CLEANUP(pg_census_clear) PgCensus two = {.stopping = &(Strings){(char *[]){"0", "1"}, 2}, .osd_map = map};
    int r = pg_census_add(&one, listing);
    REQUIRE(pg_census_add(&two, listing) == r, parts[1].text);
    REQUIRE(two.endangered.count >= one.endangered.count, "stopping more is never safer");
    return r == 0;
}

const Parser snapshot_parsers[] = {
    {"snapshot", "commands", fuzz_commands},
    {"snapshot", "routes", fuzz_routes},
    {"snapshot", "headers", fuzz_headers},
    {"snapshot", "placement", fuzz_placement},
    {0},
};
