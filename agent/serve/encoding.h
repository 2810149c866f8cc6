/* The request headers that choose a reply, and gzip. A header that is missing is NULL. */
#pragma once

#include <stdbool.h>

#include "common/buffer.h"

bool accepts_gzip(const char *accept_encoding);
/* By weak comparison. */
bool tag_matches(const char *if_none_match, const char *tag);
void gzip_compress(Buffer *body);
