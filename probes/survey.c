/* What every source needs: its list of sightings, its failures and its watches. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/inotify.h>

#include "common/file.h"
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

void socket_table_clear(SocketTable *listeners)
{
    strings_clear(&listeners->links);
    strings_clear(&listeners->paths);
    listeners->file = 0;
}

void survey_failed(Survey *survey, int code, const char *path)
{
    code = abs(code);
    if (code != 0 && code != ENOENT && code != ENOTDIR && code != ESRCH && !survey->problem.text[0])
        error_set(&survey->problem, code, "%s", verdict_cannot(code, "read %s", path).message);
}

void survey_list(Survey *survey, const char *directory, size_t limit, Strings *names)
{
    int r = directory_list(AT_FDCWD, directory, limit, names);
    if (r == -E2BIG && !survey->problem.text[0])
        error_set(&survey->problem, r, "cannot read %s: it brings the entries to over %zu; remove leftovers", directory,
                  limit);
    survey_failed(survey, r, directory);
}

int survey_read(Survey *survey, const char *path, size_t limit, Buffer *content)
{
    int r = file_read(AT_FDCWD, path, limit, content);
    if (r == -EFBIG && !survey->problem.text[0])
        error_set(&survey->problem, r, "cannot read %s: shorten it to %s", path, BYTES(limit));
    if (r != -EINVAL)
        survey_failed(survey, r, path);
    return r;
}

/* Returns the length of the path that it watches, or 0. */
static size_t watch_nearest(int inotify, const char *directory)
{
    uint32_t events = IN_CREATE | IN_MOVED_TO | IN_DELETE | IN_MOVED_FROM;
    AUTO_FREE char *copy = xstrdup(directory);
    for (char *path = copy;; path = dirname(path), events = IN_CREATE | IN_MOVED_TO) {
        if (inotify_add_watch(inotify, path, events | IN_ONLYDIR | IN_MASK_ADD) >= 0)
            return strlen(path);
        if (errno != ENOENT || strlen(path) <= 1)
            return 0;
    }
}

/* With no watch to be had, the periodic survey still finds everything. */
void survey_watch(Survey *survey, const char *directory)
{
    /* The next level down may appear between the look at it and the watch on its parent. */
    for (size_t watched = 0, now = 0; survey->inotify >= 0 && watched < strlen(directory); watched = now)
        if ((now = watch_nearest(survey->inotify, directory)) <= watched)
            return;
}
