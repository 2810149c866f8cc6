/* Socket pairs in place of connections. The linker's --wrap sends the product's calls here. */
#include <fcntl.h>
#include <sys/socket.h>

#include "common/file.h"
#include "tests/fuzz/fuzz.h"

/* A wrapped call has no argument that could carry it. */
static Wire *plugged;

void wire_plug(Wire *wire)
{
    plugged = wire;
}

void wire_unplug(Wire *wire)
{
    for (size_t i = 0; i < wire->count; i++)
        closep(&wire->ends[i]);
    plugged = NULL;
}

int __wrap_connect(int fd, UNUSED const struct sockaddr *address, UNUSED socklen_t size)
{
    errno = ECONNREFUSED;
    if (!plugged || plugged->count == PART_LIMIT)
        return -1;
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0, "no socket pair");
    REQUIRE(dup3(pair[0], fd, O_CLOEXEC) == fd, "the socket is not open");
    close(pair[0]);
    if (plugged->greetings) {
        const Part *greeting = &plugged->greetings[plugged->count];
        REQUIRE(fd_write_all(pair[1], greeting->text, greeting->length) == 0, greeting->text);
        closep(&pair[1]);
    }
    plugged->ends[plugged->count++] = pair[1];
    return 0;
}
