/* Answers requests from the latest documents. A document is parsed when a request first needs it, and a reply is
 * kept until the next document comes. */
#pragma once

#include "agent/serve/channel.h"
#include "agent/serve/shelf.h"

#define WAIT_LIMIT (5 * MINUTE)

typedef struct Site Site;

/* One request, while it waits for a change and while its reply is sent. */
typedef struct Call {
    Reader reader; /* first, for site_laggard(); the caller releases it */
    struct MHD_Connection *connection;
    Usec until;
    uint64_t version; /* the one that the client has */
    bool crowded;     /* set by the caller: this client may start no more waits */
} Call;

Site *site_new(void);
void site_free(Site *site);
/* Takes over the body of a status, events or counters message. */
void site_take(Site *site, Message *message);
/* When the status will be too old to believe; 0 before the first. */
Usec site_stale_at(const Site *site);

/* These two need a status. The version is another whenever the ETag is. */
uint64_t site_version(Site *site, Usec now);
/* Queues the reply. Or -EAGAIN: call again once `call->until` has come or the version is no longer `call->version`. */
int site_answer(Site *site, Call *call, const char *method, const char *path, Usec now);
/* A call that must end because slow readers hold too much memory, or NULL. */
Call *site_laggard(const Site *site);
