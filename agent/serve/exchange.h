/* A request, what it is answered from, and a reply. A route is a pure function of the first two. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

typedef struct View {
    const Snapshot *snapshot; /* already made stale, if it is; NULL if the status could not be parsed */
    bool stale;
    Usec age;
    const char *status, *events, *counters; /* as published; the last two may be NULL */
} View;

typedef struct Pair {
    const char *name, *value;
} Pair;

typedef struct Route Route;

/* It borrows its text. */
typedef struct Request {
    const Route *route;
    const char *path;
    const char *name;      /* the rest of the path, for a route that ends in a name; else NULL */
    LIST(Pair) parameters; /* only those that the route knows */
} Request;

void request_clear(Request *request);
/* The first value of that parameter, or NULL. */
const char *request_parameter(const Request *request, const char *name);
/* Whether it is given, and as anything but "false" or "0". */
bool request_flag(const Request *request, const char *name);

typedef struct Reply {
    unsigned status;
    const char *content_type;
    Buffer body;
    Pair headers[4];
    size_t header_count;
} Reply;

#define TYPE_TEXT "text/plain; charset=utf-8"

/* Sets the status and the type, and gives the body to append to. */
Buffer *reply_start(Reply *reply, unsigned status, const char *content_type);
/* Appends one line of text, cleaned. */
void reply_line(Reply *reply, const char *format, ...) PRINTF(2, 3);
#define reply_text(reply, status, ...) (reply_start(reply, status, TYPE_TEXT), reply_line(reply, __VA_ARGS__))
void reply_json(Reply *reply, const cJSON *document);
void reply_add_header(Reply *reply, const char *name, const char *value);
