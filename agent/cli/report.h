/* A snapshot for people and for exit statuses. Wherever `only` is not NULL, the rest of the node is left out. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

typedef struct Assessment {
    Level level;
    bool good;                 /* nothing is critical, unknown or not ready */
    size_t targets, not_ready; /* of those that count */
    char summary[MESSAGE_SIZE];
    char cause[2 * MESSAGE_SIZE]; /* the worst finding; empty if there is none */
} Assessment;

Assessment report_assess(const Snapshot *snapshot, const Target *only);
/* Whether a result is part of that. A target that is asked about by name has its `daemon` check counted, even if
 * the node's verdicts ignore it. */
bool report_counts(const Target *target, CheckId check, const Target *only);

#define REPORT_ALL_HELP "also show the checks that are ok, and the conditions"

typedef struct ReportStyle {
    bool json; /* the status document instead of tables */
    bool all;  /* also the checks that are ok */
    bool colour;
    bool times; /* a single pass cannot know since when */
} ReportStyle;

void report_write(const Snapshot *snapshot, const Target *only, ReportStyle style, Buffer *output);
/* On standard output, in colour if that is wanted there. */
void report_print(const Snapshot *snapshot, Target *only, ReportStyle style);
/* "in maintenance since … until … (disk swap)" */
void report_maintenance(const Maintenance *maintenance, Buffer *output);
/* Says that there is no such target and which there are. Returns -ENOENT. */
int report_no_target(const Snapshot *snapshot, const char *name, Error *error);
