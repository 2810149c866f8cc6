/* From etcd's settings to the parts of its place. */
#pragma once

#include "probes/etcd/options.h"
#include "probes/place.h"

#define ETCD_FILE_LIMIT MIB
#define ETCD_DEFAULT_NAME "default"

/* The agent's name for a path of etcd's, or NULL. The caller frees it. */
typedef char *PathResolver(const void *context, const char *path);

/* With `complete` false some settings could not be read, so etcd's defaults are not assumed. It opens nothing itself.
 */
void etcd_locate(Place *place, const EtcdOptions *options, bool complete, PathResolver *resolve, const void *context);
/* Adds the layout, and the client certificate that its installer keeps beside the server's. It can block. */
void etcd_locate_client(Place *place);
