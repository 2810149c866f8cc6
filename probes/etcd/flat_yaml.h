/* A YAML document as a flat list, for looking up a few values in files that others define. */
#pragma once

#include "common/text.h"

#define YAML_DEPTH_LIMIT 32
#define YAML_VALUE_LIMIT 10000

/* Adds "a.b.0.c=value" for each scalar of the first document but nulls. -EBADMSG if it is malformed, and -EFBIG
 * past a limit. */
int yaml_flatten(const char *text, size_t length, Strings *ret);
