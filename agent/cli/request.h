/* What `maintenance` and `forget` share: they leave a file for the agent, and wait for a running one to show it. */
#pragma once

#include "agent/cli/client.h"
#include "agent/cli/command.h"

/* Finds the target in the client's view, which holds it. */
int request_target(Client *client, Depth depth, const char *name, const Target **ret, Error *error);
/* Says why the file could not be written, and returns the exit status. */
int request_fail(const Invocation *invocation, int code);
/* Returns whether the agent shows it, or will: one that is not running reads the file when it starts. */
bool request_await(Client *client, Shown *shown, const void *data);
