/* The one-way stream from the collector to the server. Only the latest message of each kind is kept and sent. */
#pragma once

#include "agent/config/config.h"
#include "common/clock.h"

/* Where the server finds its end. */
#define CHANNEL_FD 3

/* In the order of sending. */
typedef enum MessageKind {
    MESSAGE_SETUP, /* the TLS credentials or nothing, with the listeners' descriptors */
    MESSAGE_EVENTS,
    MESSAGE_COUNTERS,
    MESSAGE_STATUS,
    MESSAGE_KINDS
} MessageKind;

#define LISTENER_LIMIT (CONFIG_LISTEN_LIMIT + 1) /* with the unix socket */

typedef struct Descriptors {
    int items[LISTENER_LIMIT];
    size_t count;
} Descriptors;

typedef struct MessageHeader {
    uint64_t kind;
    uint64_t length; /* MESSAGE_ABSENT if there is no body, not even an empty one */
    Usec posted_at;  /* monotonic */
} MessageHeader;
#define MESSAGE_ABSENT UINT64_MAX

typedef struct Message {
    MessageHeader header;
    char *body; /* NULL if absent; as received, it is followed by a NUL */
} Message;

/* All zeroes is empty. */
typedef struct Outbox {
    Message latest[MESSAGE_KINDS];
    bool unsent[MESSAGE_KINDS];
    Descriptors descriptors; /* borrowed; they go with MESSAGE_SETUP */
    Message current;         /* partly sent, while `offset` is not 0 */
    size_t offset;
    char *replaced; /* the current body, once a later one has taken its place */
} Outbox;

/* Takes over `body`, which may be NULL. */
void outbox_post(Outbox *outbox, MessageKind kind, char *body, size_t length);
/* Sends what the socket takes. -EAGAIN if some is left. */
int outbox_flush(Outbox *outbox, int fd);
/* For a new stream: all that was ever posted is to be sent again. */
void outbox_rewind(Outbox *outbox);
void outbox_clear(Outbox *outbox);

/* All zeroes is empty. */
typedef struct Inbox {
    Message message;
    Descriptors descriptors;
    size_t offset;
} Inbox;

/* 0 once a message is whole: the caller takes what it wants of it, and clears the inbox.
 * -EAGAIN until then, and -EPIPE at the end of the stream. */
int inbox_receive(Inbox *inbox, int fd);
void inbox_clear(Inbox *inbox);
