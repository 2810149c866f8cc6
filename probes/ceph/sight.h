/* What Ceph's sources share. */
#pragma once

#include "probes/ceph/names.h"

/* A sighting with the name's cluster in its place. */
Sighting *ceph_sight(Survey *survey, Origin origin, const CephName *name);
/* The canonical path of a directory that is not among the `seen`, which then own it; else NULL. */
const char *ceph_visit(Survey *survey, const char *directory, Strings *seen);
/* The names in a directory; a failure goes to the survey. */
Strings ceph_list(Survey *survey, const char *directory);
bool ceph_is_directory(const char *path);

/* Whether a socket directory has a held socket of the target with this name. */
bool ceph_has_listed_socket(const Settings *settings, const char *name);
