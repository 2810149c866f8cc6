#include "probes/probe.h"

/* How often Rook's probes make a daemon log. */
#define DISTURBANCE_GAP (10 * SECOND)

bool probe_may_disturb(const ProbeHost *host, Usec *last, Usec now)
{
    /* Half an interval, so that a poll that comes a little early still counts. */
    Usec gap = host->settled ? DISTURBANCE_GAP : host->settings->interval / 2;
    if (*last != 0 && elapsed(now, *last) < gap)
        return false;
    *last = now;
    return true;
}
