/* Rendered replies: those that are kept for the next request, and those that only a slow reader still holds. */
#pragma once

#include <microhttpd.h>
#include <sys/queue.h>

#include "agent/serve/exchange.h"

/* Each new document makes new pages, so readers that stall could otherwise hold any amount. */
#define OUTDATED_LIMIT (64 * MIB)

typedef struct Page Page;

/* A connection's hold on the page that it is being sent. All zeroes is none. */
typedef struct Reader {
    Page *page;
    TAILQ_ENTRY(Reader) link;
} Reader;

typedef struct Shelf Shelf;

Shelf *shelf_new(void);
void shelf_free(Shelf *shelf); /* once no reader is left */

Page *shelf_find(const Shelf *shelf, const char *key);
/* Takes over the reply's body. With no key the page is not kept, and must be sent. */
Page *shelf_add(Shelf *shelf, const char *key, Reply *reply);
void shelf_forget(Shelf *shelf);

/* Queues the page, as a 304 if it is `unchanged`. The reader holds it until reader_release(), even on an error. */
int page_send(Page *page, bool unchanged, struct MHD_Connection *connection, Reader *reader);
void reader_release(Reader *reader);
/* The oldest reader of a page that is not kept, while such pages are past OUTDATED_LIMIT; else NULL. */
Reader *shelf_laggard(const Shelf *shelf);
