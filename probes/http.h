/* An HTTP client on the event loop: one request at a time over a kept connection. It opens no file, uses no proxy
 * and follows no redirect. */
#pragma once

#include "common/buffer.h"
#include "common/clock.h"
#include "common/jobs.h"

typedef struct HttpIdentity {
    Buffer ca, cert, key; /* PEM; each may be empty */
} HttpIdentity;

typedef enum HttpTrust {
    TRUST_VERIFIED,
    TRUST_ANY_NAME, /* the CA must have signed the server's certificate, for whatever host */
    TRUST_ANYONE,
} HttpTrust;

typedef struct HttpRequest {
    const char *url;
    const char *socket; /* a unix socket to dial instead of the URL's host, or NULL */
    Jobs *jobs;         /* with a socket: to look its path up, which a dead mount never answers */
    Usec patience;      /* with that */
    const void *body;   /* to POST; it must outlast the request. NULL to GET */
    size_t body_length;
    const Strings *headers; /* whole lines, or NULL */
    HttpTrust trust;
    bool http2;
    bool close;   /* the connection is not kept */
    size_t limit; /* of the reply's body */
    Usec timeout;
} HttpRequest;

typedef enum Transfer {
    TRANSFER_DONE,    /* with any status */
    TRANSFER_REFUSED, /* or unreachable */
    TRANSFER_TIMED_OUT,
    TRANSFER_FORBIDDEN,  /* by this host's kernel */
    TRANSFER_NOT_SENT,   /* for another cause on our side, such as a name that does not resolve */
    TRANSFER_PATH_STUCK, /* the client then holds a thread, which its next request uses again */
    TRANSFER_SERVER_UNTRUSTED,
    TRANSFER_CLIENT_UNTRUSTED,
    TRANSFER_NOT_TLS,
    TRANSFER_NOT_HTTP,
    TRANSFER_TOO_LARGE, /* `status` is set */
    TRANSFER_CLOSED,    /* by a dying process, or by a listener of another protocol */
    TRANSFER_BROKEN,    /* part-way through a reply */
} Transfer;

typedef struct HttpReply {
    Transfer transfer;
    const char *error; /* libcurl's words, unless it is done */
    bool connected;    /* a new connection was made for it */
    int status;
    const char *body; /* ends in a NUL that `length` leaves out */
    size_t length;
} HttpReply;

typedef struct HttpClient HttpClient;
/* Never called inside http_send(). It may send again or free the client; the reply lasts until it returns. */
typedef void HttpDone(void *owner, const HttpReply *reply);

/* It borrows the identity, which may be NULL: free the client before that changes. */
HttpClient *http_new(sd_event *loop, const HttpIdentity *identity, HttpDone *done, void *owner);
/* Only when no request is in flight. */
void http_send(HttpClient *client, const HttpRequest *request);
bool http_busy(const HttpClient *client); /* takes NULL */
void http_free(HttpClient *client);
