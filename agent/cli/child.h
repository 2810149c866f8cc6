/* Another program, run for its output: with no shell, no input and a deadline. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/clock.h"

#define CHILD_OUTPUT_LIMIT (64 * MIB)

typedef struct Child {
    pid_t pid; /* 0 once it has been collected */
    int pipes[2];
    Buffer output, errors;
    int status; /* its exit status; 128 plus the signal that ended it; 127 if it could not be run */
} Child;

int child_start(Child *child, const Strings *words);
/* Reads until it ends. -ETIMEDOUT, or -EFBIG past the limit: it has then been killed, with its process group. */
int child_finish(Child *child, Usec timeout);
/* Kills one that was not finished. Takes all zeroes. */
void child_clear(Child *child);
