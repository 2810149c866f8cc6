/* Preloaded, it adds the seconds in the file $WALL_CLOCK_OFFSET, one int64_t, to a program's wall clock. libfaketime
 * would move the timers on the monotonic clock too. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int64_t offset(void)
{
    int64_t seconds = 0;
    const char *path = getenv("WALL_CLOCK_OFFSET");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 || read(fd, &seconds, sizeof(seconds)) != sizeof(seconds))
        abort();
    close(fd);
    return seconds;
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int r = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (r == 0 && (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE))
        tp->tv_sec += offset();
    return r;
}
