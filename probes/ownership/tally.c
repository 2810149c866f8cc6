#include "probes/ownership/tally.h"

#include <stdio.h>
#include <string.h>

static const struct {
    Bucket bucket;
    bool stays_wrong;
    const char *text;
} fates[] = {
    [FATE_CHANGED] = {BUCKET_CHANGED, false, "wrong owner"},
    [FATE_WRONG] = {BUCKET_CHANGED, true, "wrong owner"},
    [FATE_MOUNT] = {BUCKET_SKIPPED, false, "a mount point"},
    [FATE_LOST_AND_FOUND] = {BUCKET_SKIPPED, false, "fsck's own directory"},
    [FATE_DEVICE] = {BUCKET_SKIPPED, false, "a device node"},
    [FATE_RUN_BY_ROOT] = {BUCKET_SKIPPED, false, "cephadm runs it as root"},
    [FATE_MOVED] = {BUCKET_FAILED, false, "moved during the walk"},
    [FATE_SHARED] = {BUCKET_SKIPPED, true, "shared with daemons of another account"},
    [FATE_LINKED_OUTSIDE] = {BUCKET_SKIPPED, true, "has a hard link that was not seen in the tree"},
    [FATE_LINKS_UNPROTECTED] = {BUCKET_SKIPPED, true, "has several hard links, and fs.protected_hardlinks is not 1"},
    [FATE_UNSETTLED] = {BUCKET_FAILED, true, "kept changing during the walk"},
    [FATE_REFUSED] = {BUCKET_FAILED, true, "may not be changed"},
    [FATE_CHOWN_FAILED] = {BUCKET_FAILED, true, NULL},
    [FATE_UNREADABLE] = {BUCKET_FAILED, false, NULL},
    [FATE_TOO_DEEP] = {BUCKET_FAILED, false, "nested more than 16384 directories deep"},
};

Bucket fate_bucket(Fate fate)
{
    return fates[fate].bucket;
}

const char *fate_text(Fate fate, int code)
{
    return fates[fate].text ? fates[fate].text : errno_text(code);
}

static Sample *sample_for(Tally *tally, const Incident *incident)
{
    if (incident->fate == FATE_CHANGED)
        return &tally->repaired;
    if (fates[incident->fate].stays_wrong)
        return &tally->wrong[incident->need];
    return fate_bucket(incident->fate) == BUCKET_FAILED ? &tally->unseen : NULL;
}

static bool is_unchangeable(const Incident *incident)
{
    return incident->fate == FATE_CHOWN_FAILED && incident->need != NEED_NONE;
}

bool tally_wants_path(Tally *tally, const Incident *incident)
{
    if (is_unchangeable(incident) && tally->unchangeable.count == 0)
        return true;
    const Sample *sample = sample_for(tally, incident);
    return sample && sample->count == 0;
}

/* Of a long path, the start names the tree and the end the file. */
static void sample_record(Sample *sample, const Incident *incident, const char *path)
{
    if (sample->count++ > 0)
        return;
    const int half = SAMPLE_PATH_SIZE / 2 - 2;
    size_t length = strlen(path);
    sample->first = *incident;
    if (length < SAMPLE_PATH_SIZE)
        memcpy(sample->path, path, length + 1);
    else
        snprintf(sample->path, SAMPLE_PATH_SIZE, "%.*s...%.*s", half, path, half, path + length - half);
}

void tally_record(Tally *tally, const Incident *incident, const char *path)
{
    Sample *sample = sample_for(tally, incident);
    tally->buckets[fate_bucket(incident->fate)]++;
    if (sample)
        sample_record(sample, incident, path);
    if (is_unchangeable(incident))
        sample_record(&tally->unchangeable, incident, path);
}

static void sample_add(Sample *sample, const Sample *more)
{
    if (sample->count == 0)
        *sample = *more;
    else
        sample->count += more->count;
}

void tally_add(Tally *tally, const Tally *more)
{
    tally->examined += more->examined;
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        tally->buckets[i] += more->buckets[i];
    for (size_t i = 0; i < COUNT_OF(tally->wrong); i++)
        sample_add(&tally->wrong[i], &more->wrong[i]);
    sample_add(&tally->repaired, &more->repaired);
    sample_add(&tally->unchangeable, &more->unchangeable);
    sample_add(&tally->unseen, &more->unseen);
}
