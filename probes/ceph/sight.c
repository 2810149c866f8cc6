#include "probes/ceph/sight.h"

#include <errno.h>

/* More entries than this in one directory make a survey fail. */
#define DIRECTORY_LIMIT 65536

Sighting *ceph_sight(Survey *survey, Origin origin, const CephName *name)
{
    Sighting *sighting = sightings_add(&survey->found, origin, name->kind, name->id);
    place_set(&sighting->place, PLACE_CLUSTER, name->cluster[0] ? name->cluster : NULL);
    return sighting;
}

const char *ceph_visit(Survey *survey, const char *directory, Strings *seen)
{
    AUTO_FREE char *canonical = realpath(directory, NULL);
    if (!canonical)
        survey_failed(survey, errno, directory);
    if (!canonical || strings_contain(seen, canonical))
        return NULL;
    return *LIST_ADD(seen) = TAKE(canonical);
}

Strings ceph_list(Survey *survey, const char *directory)
{
    Strings names = {0};
    survey_list(survey, directory, DIRECTORY_LIMIT, &names);
    return names;
}

bool ceph_is_directory(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}
