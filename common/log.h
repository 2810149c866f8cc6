/* Log lines: structured where standard error is the journal, plain otherwise. Text is cleaned on the way. */
#pragma once

#include <syslog.h>

#include "common/text.h"

/* `fields` are further journal fields, each "NAME=value"; it may be NULL. Safe in any thread. */
void log_entry(int priority, const Strings *fields, const char *format, ...) PRINTF(3, 4);
#define log_error(...) log_entry(LOG_ERR, NULL, __VA_ARGS__)
#define log_warning(...) log_entry(LOG_WARNING, NULL, __VA_ARGS__)
#define log_info(...) log_entry(LOG_INFO, NULL, __VA_ARGS__)

/* From here on a thread writes the lines, so a blocked journal blocks no caller; past LOG_BACKLOG they are dropped
 * and counted. */
#define LOG_BACKLOG 4096
void log_start_background(void);
/* Waits a moment for the backlog to drain. */
void log_flush(void);
