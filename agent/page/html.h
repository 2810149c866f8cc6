/* The parts that the page is written with. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

/* Appends markup in which each %s stands for a string, escaped for text and for quoted attributes alike; NULL is
 * empty. There is no other conversion, so nothing can reach the page unescaped. */
void html_add(Buffer *html, const char *markup, ...) PRINTF(2, 3);
/* A message, with what it has in backquotes as code. */
void html_message(Buffer *html, const char *message);
/* "4m", with the time itself as a tooltip. */
void html_age(Buffer *html, Usec then, Usec now);
void html_maintenance(Buffer *html, const Maintenance *maintenance);
void html_targets(Buffer *html, const Snapshot *snapshot);
