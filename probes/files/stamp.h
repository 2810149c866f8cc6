/* Tells that a file is unchanged without reading it. */
#pragma once

#include <sys/stat.h>

#include "common/buffer.h"
#include "common/clock.h"

/* Wall clock. Unlike the modification time, nobody can set it back. */
Usec file_changed_at(const struct stat *status);
/* Appends text that differs whenever the file's content may. */
void stamp_add(Buffer *stamp, const struct stat *status);
