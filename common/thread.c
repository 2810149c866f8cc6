#include "common/thread.h"

#include <signal.h>

int thread_start(void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 512 * KIB);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_t thread;
    int r = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return -r;
}

struct timespec thread_deadline(Usec delay)
{
    return timespec_of(clock_monotonic() + delay);
}
