/* A YAML document as a flat list, for looking up a few values in files that others define. */
#pragma once

#include "common/text.h"

/* Adds "a.b.0.c=value" for each scalar of the first document but nulls. -EBADMSG if it is malformed, or nested or
 * long past any real file. */
int yaml_flatten(const char *text, size_t length, Strings *ret);
