#include "agent/serve/site.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "agent/serve/encoding.h"
#include "agent/serve/routes.h"

/* Paths alone are as many as the targets, but clients can make up any number of queries. */
#define CACHED_QUERIES 32

typedef struct Page {
    char *key;
    unsigned status;
    struct MHD_Response *response;
} Page;

struct Site {
    Message messages[MESSAGE_KINDS];
    Snapshot *snapshot;
    View view;
    Usec view_ends; /* 0 until the status has been parsed */
    uint64_t version;
    char tag[2 * FIGURE_SIZE];
    void *pages; /* a tsearch() tree */
    size_t cached_queries;
};

static int compare_pages(const void *a, const void *b)
{
    return strcmp(((const Page *)a)->key, ((const Page *)b)->key);
}

static void page_free(void *pointer)
{
    Page *page = pointer;
    MHD_destroy_response(page->response);
    free(page->key);
    free(page);
}

static void forget_pages(Site *site)
{
    tdestroy(TAKE(site->pages), page_free);
    site->cached_queries = 0;
}

Site *site_new(void)
{
    return NEW(Site);
}

void site_free(Site *site)
{
    if (!site)
        return;
    forget_pages(site);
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

static void add_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (value && MHD_add_response_header(response, name, value) != MHD_YES)
        abort();
}

/* Takes over the reply's body. */
static Page *page_new(const char *key, Reply *reply)
{
    size_t length = reply->body.length;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(length, buffer_take(&reply->body), MHD_RESPMEM_MUST_FREE);
    if (!response)
        abort();
    add_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->content_type);
    add_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
    add_header(response, "X-Content-Type-Options", "nosniff");
    for (size_t i = 0; i < reply->header_count; i++)
        add_header(response, reply->headers[i].name, reply->headers[i].value);
    Page *page = NEW(Page);
    *page = (Page){xstrdup(key), reply->status, response};
    return page;
}

static int queue(struct MHD_Connection *connection, unsigned status, const Page *page)
{
    return MHD_queue_response(connection, status, page->response) == MHD_YES ? 0 : -EIO;
}

static int queue_once(struct MHD_Connection *connection, Reply *reply)
{
    Page *page = page_new(NULL, reply);
    int r = queue(connection, page->status, page);
    page_free(page);
    return r;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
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

/* A 304 is the page too: libmicrohttpd then sends its headers, with the right length, and no body. */
static int queue_page(Site *site, struct MHD_Connection *connection, const Request *request, bool unchanged)
{
    bool gzip =
        request->route->flags & ROUTE_COMPRESSED && accepts_gzip(header(connection, MHD_HTTP_HEADER_ACCEPT_ENCODING));
    AUTO_BUFFER Buffer query = {0};
    write_key(request, gzip, &query);
    Page wanted = {.key = query.data ? query.data : (char *)request->path};
    Page **found = tfind(&wanted, &site->pages, compare_pages);
    if (!found) {
        Reply reply = {0};
        render(site, request, gzip, &reply);
        bool has_query = request->parameters.count > 0;
        if (reply.status / 100 == 4 || (has_query && site->cached_queries == CACHED_QUERIES))
            return queue_once(connection, &reply);
        site->cached_queries += has_query;
        found = tsearch(page_new(wanted.key, &reply), &site->pages, compare_pages);
        if (!found)
            abort();
    }
    return queue(connection, unchanged ? MHD_HTTP_NOT_MODIFIED : (*found)->status, *found);
}

static int answer_tagged(Site *site, struct MHD_Connection *connection, const Request *request, Usec now, Poll *poll)
{
    Reply refusal = {0};
    Usec wait = 0;
    const char *wait_text = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "wait");
    if (wait_text && duration_parse(wait_text, &wait) < 0) {
        reply_text(&refusal, MHD_HTTP_BAD_REQUEST, "wait must be a duration with a unit, such as 30s");
        return queue_once(connection, &refusal);
    }
    bool starting = poll->until == 0;
    if (starting)
        poll->until = now + (wait < WAIT_LIMIT ? wait : WAIT_LIMIT);
    poll->version = site->version;

    bool unchanged = site->snapshot && tag_matches(header(connection, MHD_HTTP_HEADER_IF_NONE_MATCH), site->tag);
    if (!unchanged || now >= poll->until)
        return queue_page(site, connection, request, unchanged);
    if (!starting || !poll->crowded)
        return -EAGAIN;
    reply_text(&refusal, MHD_HTTP_TOO_MANY_REQUESTS, "this client has too many requests waiting: try again later");
    reply_add_header(&refusal, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    return queue_once(connection, &refusal);
}

int site_answer(Site *site, struct MHD_Connection *connection, const char *method, const char *path, Usec now,
                Poll *poll)
{
    CLEANUP(request_clear) Request request = {0};
    Reply refusal = {0};
    if (!request_route(&request, method, path, &refusal))
        return queue_once(connection, &refusal);
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, on_parameter, &request);
    refresh(site, now);
    if (request.route->flags & ROUTE_TAGGED)
        return answer_tagged(site, connection, &request, now, poll);
    return queue_page(site, connection, &request, false);
}
