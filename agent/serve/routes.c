#include "agent/serve/routes.h"

#include <errno.h>
#include <string.h>

#include "agent/model/endpoints.h"
#include "agent/page/page.h"
#include "agent/serve/health.h"
#include "agent/serve/metrics.h"

#define TYPE_METRICS "text/plain; version=0.0.4; charset=utf-8"

static void render_metrics(const View *view, UNUSED const Request *request, Reply *reply)
{
    metrics_write(view->snapshot, view->stale, reply_start(reply, 200, TYPE_METRICS));
}

static void render_counters(const View *view, UNUSED const Request *request, Reply *reply)
{
    if (!view->counters)
        reply_text(reply, 404, "Ceph's counters are off: set `ceph.counters: true`");
    else if (view->stale) /* counters that stand still would read as an idle cluster */
        reply_text(reply, 503, "the counters are %s old: see `journalctl -u storvigil`", DURATION(view->age));
    else
        buffer_puts(reply_start(reply, 200, TYPE_METRICS), view->counters);
}

static void render_status(const View *view, UNUSED const Request *request, Reply *reply)
{
    if (view->stale) {
        AUTO_JSON cJSON *document = snapshot_to_json(view->snapshot);
        reply_json(reply, document);
    } else {
        buffer_puts(reply_start(reply, 200, "application/json"), view->status);
        buffer_puts(&reply->body, "\n");
    }
}

static cJSON *parse_events(const View *view)
{
    cJSON *events = NULL;
    return view->events && json_parse(view->events, strlen(view->events), &events) == 0 ? events : cJSON_CreateArray();
}

static void render_events(const View *view, const Request *request, Reply *reply)
{
    const char *since_text = request_parameter(request, "since");
    uint64_t since = 0;
    if (since_text && text_to_u64(since_text, &since) < 0) {
        reply_text(reply, 400, "since must be a sequence number, such as `latest` of an earlier reply");
        return;
    }
    cJSON *events = parse_events(view);
    uint64_t oldest = json_get_u64(events->child, "sequence");
    uint64_t latest = json_get_u64(cJSON_GetArrayItem(events, cJSON_GetArraySize(events) - 1), "sequence");
    /* A number from the future is another run's, so all of this run's events are news. */
    bool foreign = since > latest;
    while (!foreign && events->child && json_get_u64(events->child, "sequence") <= since)
        cJSON_DeleteItemFromArray(events, 0);

    AUTO_JSON cJSON *document = cJSON_CreateObject();
    json_add_text(document, "apiVersion", API_VERSION);
    json_add_text(document, "node", view->snapshot->node);
    json_add_u64(document, "latest", latest);
    json_add_bool(document, "missed", foreign || (since != 0 && since + 1 < oldest));
    json_add(document, "events", events);
    reply_json(reply, document);
}

static void render_endpoints(const View *view, const Request *request, Reply *reply)
{
    EndpointsQuery query = {.family = request->name,
                            .format = request_parameter(request, "format"),
                            .local = request_flag(request, "local"),
                            .target = request_parameter(request, "target")};
    EndpointsReply list = {0};
    Error error;
    int r = endpoints_render(view->snapshot, &query, &list, &error);
    if (r < 0) {
        buffer_clear(&list.body);
        reply_text(reply, r == -ENOENT ? 404 : 400, "%s", error.text);
    } else {
        *reply_start(reply, 200, list.content_type) = list.body;
    }
}

static void render_page(const View *view, UNUSED const Request *request, Reply *reply)
{
    AUTO_JSON cJSON *events = parse_events(view);
    page_write(view->snapshot, events, reply_start(reply, 200, "text/html; charset=utf-8"));
    reply_add_header(reply, "Content-Security-Policy", page_security_policy());
}

static const Route routes[] = {
    {"/readyz/*", render_target_ready, ROUTE_HEALTH, {0}},
    {"/livez/*", render_target_live, ROUTE_HEALTH, {0}},
    {"/healthz/*", render_target_healthy, ROUTE_HEALTH, {0}},
    {"/livez", render_agent_live, ROUTE_HEALTH, {"verbose"}},
    {"/readyz", render_node_ready, ROUTE_HEALTH, {"verbose", "exclude"}},
    {"/healthz", render_node_healthy, ROUTE_HEALTH, {"verbose", "exclude"}},
    {"/metrics", render_metrics, ROUTE_COMPRESSED, {0}},
    {"/metrics/ceph", render_counters, ROUTE_COMPRESSED, {0}},
    {"/v1/status", render_status, ROUTE_TAGGED, {0}},
    {"/v1/events", render_events, 0, {"since"}},
    {"/v1/endpoints/*", render_endpoints, 0, {"format", "local", "target"}},
    {"/", render_page, 0, {0}},
};

static bool match(const Route *route, const char *path, Request *request)
{
    size_t fixed = strcspn(route->path, "*");
    bool named = route->path[fixed] == '*';
    if (strncmp(path, route->path, fixed) != 0 || named != (path[fixed] != '\0'))
        return false;
    *request = (Request){.route = route, .path = path, .name = named ? path + fixed : NULL};
    return true;
}

bool request_route(Request *request, const char *method, const char *path, Reply *refusal)
{
    const Route *route = routes;
    while (route < routes + COUNT_OF(routes) && !match(route, path, request))
        route++;
    if (!request->route) {
        reply_text(refusal, 404, "no such path: try /, /livez, /readyz, /healthz, /metrics or /v1/status");
        return false;
    }
    bool health = request->route->flags & ROUTE_HEALTH;
    if (text_equal(method, "GET") || text_equal(method, "HEAD") || (health && text_equal(method, "OPTIONS")))
        return true;
    const char *allowed = health ? "GET, HEAD, OPTIONS" : "GET, HEAD";
    reply_text(refusal, 405, "this path is read-only: it takes %s", allowed);
    reply_add_header(refusal, "Allow", allowed);
    return false;
}

void request_add_parameter(Request *request, const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(request->route->parameters); i++)
        if (text_equal(name, request->route->parameters[i]))
            *LIST_ADD(&request->parameters) = (Pair){name, value ? value : ""};
}

void route_render(const View *view, const Request *request, Reply *reply)
{
    if (view->snapshot)
        request->route->render(view, request, reply);
    else /* not 503, which the hook would take for a verdict */
        reply_text(reply, 500, "the status is past the limit of %d targets or %d values", TARGET_LIMIT,
                   JSON_VALUE_LIMIT);
}
