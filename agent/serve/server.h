/* The collector's handle on the server child. Nothing that the child sends is read. */
#pragma once

#include "agent/config/config.h"
#include "common/buffer.h"
#include "common/jobs.h"

typedef struct Server Server;

typedef enum Document {
    DOCUMENT_STATUS,   /* snapshot_to_json(); the server times its age from when it was published */
    DOCUMENT_EVENTS,   /* a JSON array of event_to_json(), oldest first; sent ahead of the status that it explains */
    DOCUMENT_COUNTERS, /* the body of /metrics/ceph; NULL while `counters` is off */
    DOCUMENT_COUNT
} Document;

/* Forks the first child, which thus shares the libraries' relocated pages, over 1 MiB, with the caller.
 * Call it before there is any thread, and before reading anything that the child must not hold. */
Server *server_new(void);
/* Binds the listeners and sets the child to work. It is replaced whenever it dies, and dies with the caller.
 * Called once at start, so this one may read files. Connections queue until the first status is published. */
int server_start(Server *server, sd_event *loop, Jobs *jobs, const Config *config, Error *error);
/* The first half of a reload: reads and checks the TLS files. It blocks, so it belongs on the worker thread that
 * loaded `config`. `credentials` starts empty, and the caller clears it. */
int server_prepare(const Config *config, Buffer *credentials, Error *error);
/* The second half, on the loop. On an error the old listeners go on serving. */
int server_reconfigure(Server *server, const Config *config, const Buffer *credentials, Error *error);
/* Takes over `text`, which came from malloc(). Only the latest of each document matters. It never blocks. */
void server_publish(Server *server, Document document, char *text);
void server_stop(Server *server);

/* The child's main(). A replacement is the same binary, run anew with this as its first argument. */
#define SERVER_ARGUMENT "--internal-server"
int server_main(void);
