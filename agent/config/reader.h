/* Reads one file's YAML into the values that earlier files left. */
#pragma once

#include "agent/config/keys.h"
#include "common/buffer.h"

/* `file` is what errors and spots call the text; it must outlive `blocks`, which already holds the top.
 * Looking up an owner can block. */
int config_read_text(const char *file, const Buffer *text, Blocks *blocks, Error *error);
