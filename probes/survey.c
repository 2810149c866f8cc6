/* What every source needs: its list of sightings, its failures and its watches. */
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/inotify.h>

#include "probes/probe.h"

Sighting *sightings_add(Sightings *sightings, Origin origin, Kind kind, const char *id)
{
    AUTO_FREE char *name = xasprintf("%s.%s", kind_name(kind), id);
    Sighting *sighting = LIST_ADD(sightings);
    sighting->origin = origin;
    sighting->kind = kind;
    text_copy(sighting->name, NAME_SIZE - NAME_SUFFIX_SIZE, name);
    return sighting;
}

Sighting *sightings_add_copy(Sightings *sightings, const Sighting *sighting)
{
    Sighting copy = *sighting;
    copy.place = (Place){0};
    place_fill(&copy.place, &sighting->place);
    return memcpy(LIST_ADD(sightings), &copy, sizeof(copy));
}

void sightings_clear(Sightings *sightings)
{
    EACH (sighting, sightings)
        place_clear(&sighting->place);
    free(sightings->items);
    *sightings = (Sightings){0};
}

void survey_failed(Survey *survey, int code, const char *path)
{
    code = abs(code);
    if (code != 0 && code != ENOENT && code != ENOTDIR && code != ESRCH && !survey->problem.text[0])
        error_set(&survey->problem, code, "%s", verdict_cannot(code, "read %s", path).message);
}

void survey_watch(Survey *survey, const char *directory)
{
    const uint32_t arrivals = IN_CREATE | IN_MOVED_TO | IN_ONLYDIR | IN_MASK_ADD;
    /* With no watch to be had, the periodic survey still finds everything. */
    if (survey->inotify < 0 || inotify_add_watch(survey->inotify, directory, arrivals | IN_DELETE | IN_MOVED_FROM) >= 0)
        return;
    AUTO_FREE char *copy = xstrdup(directory);
    for (char *path = copy; errno == ENOENT && strlen(path) > 1;) {
        path = dirname(path);
        if (inotify_add_watch(survey->inotify, path, arrivals) >= 0)
            return;
    }
}
