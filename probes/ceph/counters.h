/* A daemon's performance counters, under the names that ceph-exporter gives them. No I/O. */
#pragma once

#include "common/buffer.h"
#include "common/json.h"

/* One metric, which an average has two of. */
typedef struct CounterFamily {
    char *name;
    char *heading;    /* its HELP and TYPE lines */
    char *key;        /* group and counter, as the daemon names them */
    const char *part; /* of an average: "avgcount" or "sum" */
} CounterFamily;

typedef struct CounterSample {
    const CounterFamily *family;
    uint32_t start, labels_length, length; /* in `text`: its own labels, each after a comma, then "} VALUE\n" */
} CounterSample;

typedef struct Counters {
    LIST(CounterFamily) families; /* by key */
    uint64_t shape;               /* of the dump for which the schema was fetched; 0 before there is a schema */
    LIST(CounterSample) samples;  /* by name */
    Buffer text;
    size_t page_size; /* of the samples with their names */
    bool schema_cut;
    bool incomplete; /* counters or labels were left out for a limit, or for want of a reply that could be read */
} Counters;

/* A dump or a schema is the reply to either the `perf` or the `counter` command, parsed with exact numbers. */

/* Whether the dump has other groups than the schema was fetched for: daemons add them as they take up work. */
bool counters_need_schema(const Counters *counters, const cJSON *dump);
void counters_set_schema(Counters *counters, const cJSON *schema, const cJSON *dump);
void counters_set_values(Counters *counters, const cJSON *dump);
void counters_clear(Counters *counters);

typedef struct CounterSource {
    const char *target;
    bool up;
    const Counters *counters;
} CounterSource;

/* Prometheus's text format. A daemon that is not up has only ceph_daemon_socket_up. */
void counters_write(const CounterSource *sources, size_t count, const char *hostname, Buffer *page);
