#include "agent/serve/site.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/serve/encoding.h"
#include "agent/serve/routes.h"

/* Paths alone are as many as the targets, but clients can make up any number of queries. */
#define CACHED_QUERIES 32

struct Site {
    Message messages[MESSAGE_KINDS];
    Snapshot *snapshot;
    View view;
    Usec view_ends; /* 0 until the status has been parsed */
    uint64_t version;
    char tag[2 * FIGURE_SIZE];
    Shelf *shelf;
    size_t cached_queries;
};

static void forget_pages(Site *site)
{
    shelf_forget(site->shelf);
    site->cached_queries = 0;
}

Site *site_new(void)
{
    Site *site = NEW(Site);
    site->shelf = shelf_new();
    return site;
}

void site_free(Site *site)
{
    if (!site)
        return;
    shelf_free(site->shelf);
    snapshot_free(site->snapshot);
    for (MessageKind kind = 0; kind < MESSAGE_KINDS; kind++)
        free(site->messages[kind].body);
    free(site);
}

void site_take(Site *site, Message *message)
{
    MessageKind kind = message->header.kind;
    forget_pages(site);
    free(site->messages[kind].body);
    site->messages[kind] = (Message){message->header, TAKE(message->body)};
    site->view.status = site->messages[MESSAGE_STATUS].body;
    site->view.events = site->messages[MESSAGE_EVENTS].body;
    site->view.counters = site->messages[MESSAGE_COUNTERS].body;
    if (kind == MESSAGE_STATUS) {
        snapshot_free(TAKE(site->snapshot));
        site->view_ends = 0;
    }
}

Usec site_stale_at(const Site *site)
{
    const Message *status = &site->messages[MESSAGE_STATUS];
    return status->body ? status->header.posted_at + SNAPSHOT_LIFE : 0;
}

static void refresh(Site *site, Usec now)
{
    if (now < site->view_ends)
        return;
    const Message *status = &site->messages[MESSAGE_STATUS];
    AUTO_JSON cJSON *document = NULL;
    if (!site->snapshot && json_parse(status->body, status->header.length, &document) == 0)
        snapshot_from_json(document, &site->snapshot);

    View *view = &site->view;
    view->snapshot = site->snapshot;
    view->age = elapsed(now, status->header.posted_at);
    view->stale = view->age >= SNAPSHOT_LIFE;
    /* Stale replies give the age, so they do not keep. */
    site->view_ends = view->stale ? now + SECOND : site_stale_at(site);
    forget_pages(site);
    if (site->snapshot && view->stale)
        snapshot_make_stale(site->snapshot, view->age);

    uint64_t generation = site->snapshot ? site->snapshot->generation : 0;
    site->version = 2 * generation + view->stale;
    snprintf(site->tag, sizeof(site->tag), "W/\"%" PRIu64 "%s\"", generation, view->stale ? "-stale" : "");
}

uint64_t site_version(Site *site, Usec now)
{
    refresh(site, now);
    return site->version;
}

static int refuse(Site *site, Call *call, Reply *refusal)
{
    return page_send(shelf_add(site->shelf, NULL, refusal), false, call->connection, &call->reader);
}

static const char *header(const Call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result on_parameter(void *request, UNUSED enum MHD_ValueKind kind, const char *name, const char *value)
{
    request_add_parameter(request, name, value);
    return MHD_YES;
}

/* Tells apart all requests whose replies differ. It stays empty where the path alone does that. */
static void write_key(const Request *request, bool gzip, Buffer *key)
{
    if (!gzip && request->parameters.count == 0)
        return;
    buffer_printf(key, "%d %zu:%s", gzip, strlen(request->path), request->path);
    EACH (parameter, &request->parameters)
        buffer_printf(key, " %s=%zu:%s", parameter->name, strlen(parameter->value), parameter->value);
}

static void render(const Site *site, const Request *request, bool gzip, Reply *reply)
{
    route_render(&site->view, request, reply);
    if (request->route->flags & ROUTE_TAGGED && reply->status == MHD_HTTP_OK)
        reply_add_header(reply, MHD_HTTP_HEADER_ETAG, site->tag);
    if (request->route->flags & ROUTE_COMPRESSED)
        reply_add_header(reply, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ACCEPT_ENCODING);
    if (gzip && reply->status == MHD_HTTP_OK) {
        gzip_compress(&reply->body);
        reply_add_header(reply, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    }
}

static int send_page(Site *site, Call *call, const Request *request, bool unchanged)
{
    bool gzip = request->route->flags & ROUTE_COMPRESSED && accepts_gzip(header(call, MHD_HTTP_HEADER_ACCEPT_ENCODING));
    AUTO_BUFFER Buffer query = {0};
    write_key(request, gzip, &query);
    const char *key = query.data ? query.data : request->path;
    Page *page = shelf_find(site->shelf, key);
    if (!page) {
        Reply reply = {0};
        render(site, request, gzip, &reply);
        bool has_query = request->parameters.count > 0;
        bool kept = reply.status / 100 != 4 && !(has_query && site->cached_queries == CACHED_QUERIES);
        site->cached_queries += kept && has_query;
        page = shelf_add(site->shelf, kept ? key : NULL, &reply);
    }
    return page_send(page, unchanged, call->connection, &call->reader);
}

static int answer_tagged(Site *site, Call *call, const Request *request, Usec now)
{
    Reply refusal = {0};
    Usec wait = 0;
    const char *wait_text = MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, "wait");
    if (wait_text && duration_parse(wait_text, &wait) < 0) {
        reply_text(&refusal, MHD_HTTP_BAD_REQUEST, "wait must be a duration with a unit, such as 30s");
        return refuse(site, call, &refusal);
    }
    bool starting = call->until == 0;
    if (starting)
        call->until = now + (wait < WAIT_LIMIT ? wait : WAIT_LIMIT);
    call->version = site->version;

    bool unchanged = site->snapshot && tag_matches(header(call, MHD_HTTP_HEADER_IF_NONE_MATCH), site->tag);
    if (!unchanged || now >= call->until)
        return send_page(site, call, request, unchanged);
    if (!starting || !call->crowded)
        return -EAGAIN;
    reply_text(&refusal, MHD_HTTP_TOO_MANY_REQUESTS, "this client has too many requests waiting: try again later");
    reply_add_header(&refusal, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    return refuse(site, call, &refusal);
}

int site_answer(Site *site, Call *call, const char *method, const char *path, Usec now)
{
    CLEANUP(request_clear) Request request = {0};
    Reply refusal = {0};
    if (!request_route(&request, method, path, &refusal))
        return refuse(site, call, &refusal);
    MHD_get_connection_values(call->connection, MHD_GET_ARGUMENT_KIND, on_parameter, &request);
    refresh(site, now);
    if (request.route->flags & ROUTE_TAGGED)
        return answer_tagged(site, call, &request, now);
    return send_page(site, call, &request, false);
}

Call *site_laggard(const Site *site)
{
    return (Call *)shelf_laggard(site->shelf);
}
