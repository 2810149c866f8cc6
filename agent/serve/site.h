/* Answers requests from the latest documents. A document is parsed when a request first needs it, and a reply is
 * kept until the next document comes. */
#pragma once

#include <microhttpd.h>

#include "agent/serve/channel.h"

#define WAIT_LIMIT (5 * MINUTE)

typedef struct Site Site;

/* What a request keeps while it waits for a change. It starts as all zeroes. */
typedef struct Poll {
    Usec until;
    uint64_t version; /* the one that the client has */
    bool crowded;     /* set by the caller: this client may start no more waits */
} Poll;

Site *site_new(void);
void site_free(Site *site);
/* Takes over the body of a status, events or counters message. */
void site_take(Site *site, Message *message);
/* When the status will be too old to believe; 0 before the first. */
Usec site_stale_at(const Site *site);

/* These two need a status. The version is another whenever the ETag is. */
uint64_t site_version(Site *site, Usec now);
/* Queues the reply. Or -EAGAIN: call again once `poll->until` has come or the version is no longer `poll->version`. */
int site_answer(Site *site, struct MHD_Connection *connection, const char *method, const char *path, Usec now,
                Poll *poll);
