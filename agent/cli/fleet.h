/* Many agents: their URLs, and their answers, each cut down to one row as it arrives. */
#pragma once

#include "agent/model/snapshot.h"
#include "common/buffer.h"

/* Adds the agent's URL with no final slash. A bare host gets our port, and https if `tls` is set. */
int fleet_parse_url(const char *text, bool tls, Strings *urls, Error *error);
/* The same for each line of `content`, which it cuts up. `path` is what errors call it. */
int fleet_parse_list(const char *path, Buffer *content, bool tls, Strings *urls, Error *error);

typedef struct FleetNode {
    char *url;  /* with no user or password */
    char *name; /* NULL if it gave no status */
    Level level;
    bool good, in_maintenance;
    size_t targets, not_ready;
    char *summary, *cause;
    cJSON *conditions; /* an object with that one key */
} FleetNode;

/* That some daemon of a cluster runs in this version on a node. The agents are a cluster too. */
typedef struct FleetVersion {
    char *cluster; /* "ceph FSID", "etcd ID" or "storvigil" */
    char *version;
    const char *node;
} FleetVersion;

typedef struct Fleet {
    LIST(FleetNode) nodes;
    LIST(FleetVersion) versions;
} Fleet;

void fleet_add(Fleet *fleet, const char *url, const Snapshot *snapshot);
void fleet_add_unreachable(Fleet *fleet, const char *url, const char *why);
/* Sorts it, worst first, as the two writers need. Returns whether every node is good. */
bool fleet_conclude(Fleet *fleet);
void fleet_write(const Fleet *fleet, bool colour, Buffer *output);
cJSON *fleet_to_json(const Fleet *fleet);
void fleet_clear(Fleet *fleet);
