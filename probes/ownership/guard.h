/* Trees that are never given away. */
#pragma once

#include <stdbool.h>

/* True for "/", the operating system's own trees, directories that many programs share, and a relative path.
 * Compares text only, after folding "//", "." and "..": ask again once links are resolved. */
bool path_is_system(const char *path);
