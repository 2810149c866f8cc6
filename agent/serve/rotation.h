/* Keeps the server's TLS bundle in step with its files, which are read off the loop. */
#pragma once

#include "agent/serve/credentials.h"
#include "agent/serve/server.h"

typedef struct Rotation Rotation;

/* `rotated` is called whenever the files have come to hold another bundle, and a good one. */
Rotation *rotation_new(sd_event *loop, Jobs *jobs, void (*rotated)(void *owner), void *owner);
void rotation_free(Rotation *rotation);

/* Follows this configuration's files from now on. `bundle` is what server_prepare() found in them. */
void rotation_follow(Rotation *rotation, const Config *config, const Buffer *bundle);
/* Empty without TLS. */
const Buffer *rotation_bundle(const Rotation *rotation);
