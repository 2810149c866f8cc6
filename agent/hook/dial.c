#include "agent/hook/dial.h"

#include <sys/socket.h>

#include "common/address.h"
#include "common/file.h"

int limit_wait(int fd, int option, Usec deadline)
{
    Usec left = elapsed(deadline, clock_monotonic());
    if (left == 0)
        return -ETIMEDOUT;
    struct timeval limit = {.tv_sec = (time_t)(left / SECOND), .tv_usec = (suseconds_t)(left % SECOND)};
    return setsockopt(fd, SOL_SOCKET, option, &limit, sizeof(limit)) < 0 ? -errno : 0;
}

int wait_failure(void)
{
    return errno == EAGAIN ? -ETIMEDOUT : -errno;
}

int dial_agent(const char *socket_path, Usec deadline)
{
    struct sockaddr_un address;
    if (!unix_address(socket_path, &address))
        return -ENAMETOOLONG;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int r = fd < 0 ? -errno : limit_wait(fd, SO_SNDTIMEO, deadline);
    if (r < 0)
        return r;
    return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? wait_failure() : take_fd(&fd);
}
