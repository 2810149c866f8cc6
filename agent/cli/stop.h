/* Whether this node may go down now: the parts of `safe-to-stop`. Each adds answers, and the worst one decides. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

/* From best to worst. */
typedef enum Safety {
    SAFETY_YES,
    SAFETY_UNKNOWN,
    SAFETY_NO,
} Safety;
const char *safety_name(Safety safety);

typedef struct Answer {
    const char *subject; /* a literal: "etcd", "mons", "osds" or "node" */
    Safety safety;
    char message[2 * MESSAGE_SIZE];
} Answer;

typedef LIST(Answer) Answers;
void answer(Answers *answers, const char *subject, Safety safety, const char *format, ...) PRINTF(4, 5);
Safety answers_worst(const Answers *answers);
void answers_clear(Answers *answers);

/* Pure: would each etcd cluster (KIND_ETCD) or each cluster's mons (KIND_MON) keep a majority? */
void stop_judge_quorum(const Snapshot *snapshot, Kind kind, Answers *answers);
/* Pure: has everything been found, and would it come back? */
void stop_judge_node(const Snapshot *snapshot, Answers *answers);

/* A mon stays in the others' quorum for many seconds after it dies. This dials the mons that are said to be in it,
 * and marks as unhealthy those that do not greet us. */
void stop_dial_mons(Snapshot *snapshot, Usec timeout);

/* Asks each cluster about its local OSDs, through `command`. Returns whether there was any to ask about. */
bool stop_ask_osds(const Snapshot *snapshot, const Strings *command, Usec timeout, Answers *answers);

typedef struct Numbered {
    uint64_t number, value;
} Numbered;
typedef LIST(Numbered) Index; /* sorted by number */

/* Pure: what stopping some OSDs would do to placement groups, from the JSON of `osd dump` and `pg ls-by-osd`. */
typedef struct PgCensus {
    const Strings *stopping;     /* OSD numbers */
    const cJSON *osd_map;        /* until the first listing, when it becomes the next two */
    Index min_sizes, staying_up; /* by pool, and by OSD */
    Strings seen, endangered;    /* PG IDs, with repeats */
    char example[MESSAGE_SIZE];
} PgCensus;
/* -EBADMSG if a PG cannot be judged. */
int pg_census_add(PgCensus *census, const cJSON *listing);
void pg_census_clear(PgCensus *census);
