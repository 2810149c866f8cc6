/* The output and exit status of a Nagios plug-in. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

#define NAGIOS_OPTION "nagios"

/* Writes the report, and returns a command's status that stands for its level. `only` is as in report.h. */
int nagios_report(const Snapshot *snapshot, const Target *only, Buffer *output);
/* What the process exits with: that level's code, or "unknown" if the command ended in any other way. */
int nagios_exit_status(int command_status);
