/* Threads as all of ours are made: detached, with a small stack, and deaf to signals. */
#pragma once

#include <pthread.h>
#include <time.h>

#include "common/clock.h"

int thread_start(void *(*run)(void *), void *argument);
/* For pthread_cond_clockwait() on CLOCK_MONOTONIC. */
struct timespec thread_deadline(Usec delay);
