/* The connections of one listener. It always accepts: when it is full, the client that holds the most loses its
 * quietest connection. A client is a user on the unix socket, and an address on TCP. */
#pragma once

#include "agent/serve/credentials.h"
#include "agent/serve/site.h"

#define POOL_CONNECTIONS 1024
/* To connect and send a first request; and, once its headers are in, to finish any request and take the reply. */
#define REQUEST_TIME (10 * SECOND)
#define REPLY_TIME (30 * SECOND)
/* From a reply to the headers of the next request. */
#define IDLE_TIME (2 * MINUTE)
/* No route reads a body. One up to this size is passed over; a longer one ends the connection. */
#define BODY_LIMIT (64 * KIB)

typedef struct Pool Pool;

/* Takes over `*listener`. With credentials, a TCP listener speaks TLS. Configure the pool next. */
int pool_new(sd_event *loop, Site *site, int *listener, const Credentials *credentials, Pool **ret);
void pool_free(Pool *pool);
/* Whether pool_new() would make a pool like this one. */
bool pool_suits(const Pool *pool, int listener, const Credentials *credentials);
/* Connections made with other credentials end after their current request. */
void pool_configure(Pool *pool, Credentials *credentials, size_t descriptors);
/* Answers the long polls for which the status has changed. */
void pool_review_polls(Pool *pool);
