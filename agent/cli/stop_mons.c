/* Whether the mons in a quorum are really there. A mon greets whoever connects, before any authentication. */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/cli/stop.h"
#include "common/address.h"
#include "common/file.h"

#define GREETING "ceph v"

/* `url` is "v2:IP:PORT" or "v1:[IP]:PORT". */
static int dial(const char *url)
{
    const char *colon = strchr(url, ':');
    SocketAddress address;
    if (!colon || !socket_address_parse(colon + 1, 0, &address))
        return -1;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, &address.any, sizeof(address)) < 0 && errno != EINPROGRESS)
        closep(&fd);
    return fd;
}

static bool greets(int fd, Usec deadline)
{
    char start[sizeof(GREETING)] = {0};
    int patience = (int)(elapsed(deadline, clock_monotonic()) / MILLISECOND);
    return fd >= 0 && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, patience) > 0 &&
           read(fd, start, sizeof(start) - 1) > 0 && text_equal(start, GREETING);
}

/* Each mon is dialled at the last of its sorted addresses, which is that of the newer protocol if it has one. */
static int dial_mon(const Member *mon)
{
    const char *url = NULL;
    EACH (item, &mon->urls)
        if (!url || strcmp(*item, url) > 0)
            url = *item;
    return url ? dial(url) : -1;
}

/* Where the mons' network cannot be reached from the host, silence proves nothing. */
static bool own_mon_greets(const Membership *mons, Usec timeout)
{
    EACH (mon, mons)
        if (mon->self) {
            AUTO_CLOSE int fd = dial_mon(mon);
            return greets(fd, clock_monotonic() + timeout);
        }
    return false;
}

static void dial_others(Membership *mons, Usec timeout)
{
    AUTO_FREE int *fds = xcalloc(mons->count, sizeof(int));
    Usec deadline = clock_monotonic() + timeout;
    for (size_t i = 0; i < mons->count; i++)
        fds[i] = !mons->items[i].self && mons->items[i].healthy == TRUTH_TRUE ? dial_mon(&mons->items[i]) : -1;
    for (size_t i = 0; i < mons->count; i++) {
        Member *mon = &mons->items[i];
        if (!mon->self && mon->healthy == TRUTH_TRUE && !greets(fds[i], deadline))
            mon->healthy = TRUTH_FALSE;
        closep(&fds[i]);
    }
}

void stop_dial_mons(Snapshot *snapshot, Usec timeout)
{
    EACH (target, &snapshot->targets) {
        Membership *mons = &(*target)->report.membership;
        if ((*target)->kind == KIND_MON && !mons->stale && own_mon_greets(mons, timeout))
            dial_others(mons, timeout);
    }
}
