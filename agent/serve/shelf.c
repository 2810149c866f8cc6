#include "agent/serve/shelf.h"

#include <errno.h>
#include <search.h>
#include <string.h>

struct Page {
    Shelf *shelf;
    char *key; /* NULL unless it is kept */
    unsigned status;
    struct MHD_Response *response;
    size_t length, readers;
};

struct Shelf {
    void *kept; /* a tsearch() tree */
    size_t outdated_length;
    TAILQ_HEAD(, Reader) readers; /* the oldest first */
};

static int compare_pages(const void *a, const void *b)
{
    return strcmp(((const Page *)a)->key, ((const Page *)b)->key);
}

static void free_if_unused(Page *page)
{
    if (page->key || page->readers > 0)
        return;
    page->shelf->outdated_length -= page->length;
    MHD_destroy_response(page->response);
    free(page);
}

static void outdate(void *pointer)
{
    Page *page = pointer;
    free(TAKE(page->key));
    page->shelf->outdated_length += page->length;
    free_if_unused(page);
}

Shelf *shelf_new(void)
{
    Shelf *shelf = NEW(Shelf);
    TAILQ_INIT(&shelf->readers);
    return shelf;
}

void shelf_forget(Shelf *shelf)
{
    tdestroy(TAKE(shelf->kept), outdate);
}

void shelf_free(Shelf *shelf)
{
    if (shelf)
        shelf_forget(shelf);
    free(shelf);
}

Page *shelf_find(const Shelf *shelf, const char *key)
{
    Page **found = tfind(&(Page){.key = (char *)key}, &shelf->kept, compare_pages);
    return found ? *found : NULL;
}

static void add_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (value && MHD_add_response_header(response, name, value) != MHD_YES)
        abort();
}

Page *shelf_add(Shelf *shelf, const char *key, Reply *reply)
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
    *page = (Page){shelf, xstrdup(key), reply->status, response, length, 0};
    if (!key)
        shelf->outdated_length += length;
    else if (!tsearch(page, &shelf->kept, compare_pages))
        abort();
    return page;
}

/* A 304 is the page too: libmicrohttpd then sends its headers, with the right length, and no body. */
int page_send(Page *page, bool unchanged, struct MHD_Connection *connection, Reader *reader)
{
    reader->page = page;
    page->readers++;
    TAILQ_INSERT_TAIL(&page->shelf->readers, reader, link);
    unsigned status = unchanged ? MHD_HTTP_NOT_MODIFIED : page->status;
    return MHD_queue_response(connection, status, page->response) == MHD_YES ? 0 : -EIO;
}

void reader_release(Reader *reader)
{
    Page *page = TAKE(reader->page);
    if (!page)
        return;
    TAILQ_REMOVE(&page->shelf->readers, reader, link);
    page->readers--;
    free_if_unused(page);
}

Reader *shelf_laggard(const Shelf *shelf)
{
    Reader *reader = shelf->outdated_length > OUTDATED_LIMIT ? TAILQ_FIRST(&shelf->readers) : NULL;
    while (reader && reader->page->key)
        reader = TAILQ_NEXT(reader, link);
    return reader;
}
