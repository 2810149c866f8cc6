/* The device check's facts, and its judge. */
#pragma once

#include "probes/host/block.h"
#include "probes/verdict.h"

typedef enum VolumeForm {
    VOLUME_DEVICE,
    VOLUME_FILE,
    VOLUME_DIRECTORY,
    VOLUME_NOTHING, /* a dangling link, or none where there must be one */
    VOLUME_OTHER,   /* nothing that an OSD can store data on */
    VOLUME_PRIVATE, /* only a container that is gone knew what the name meant */
} VolumeForm;

/* Something that a daemon stores data on. */
typedef struct Volume {
    const char *role; /* "block", "block.db", "block.wal", "data" or "wal" */
    char path[256];   /* the directory, or what the link says */
    VolumeForm form;
    int error;   /* why it could not be examined, or 0 */
    Stack stack; /* of the device, or under the filesystem; empty if that has none */
} Volume;

typedef struct DeviceFacts {
    LIST(Volume) volumes;
    bool loops_forbidden;
} DeviceFacts;

/* There must be a volume. */
Verdict device_judge(const DeviceFacts *devices);
void device_facts_clear(DeviceFacts *devices);
