/* The status page for people. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

/* `events` is an array of event_to_json(), oldest first; it may be NULL. */
void page_write(const Snapshot *snapshot, const cJSON *events, Buffer *html);
/* The value of the Content-Security-Policy header that the page works under. */
const char *page_security_policy(void);
