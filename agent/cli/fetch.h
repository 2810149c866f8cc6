/* One agent's status document, over HTTP. */
#pragma once

#include <curl/curl.h>

#include "agent/model/snapshot.h"
#include "common/buffer.h"

#define STATUS_PATH "/v1/status"
#define STATUS_SIZE_LIMIT (16 * MIB)

typedef struct Fetch {
    CURL *curl;
    Buffer body;
    char failure[CURL_ERROR_SIZE];
} Fetch;

/* Sets `curl` up for a request, making it if need be. The caller may set more options, and then performs it. */
void fetch_prepare(Fetch *fetch, const char *url, Usec timeout);
/* 0 with a snapshot, FETCH_UNCHANGED for a 304, else -ETIMEDOUT, the errno of connect() or -EBADMSG, with a reason. */
#define FETCH_UNCHANGED 1
int fetch_finish(Fetch *fetch, CURLcode result, Snapshot **ret, Error *error);
void fetch_clear(Fetch *fetch);
