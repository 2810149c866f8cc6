#include "agent/serve/listeners.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/hook/socket_path.h"
#include "common/address.h"
#include "common/file.h"
#include "common/log.h"

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
/* A hook waits behind all of these, and another user can keep the queue full. */
#define UNIX_BACKLOG 128

static void set_option(int fd, int level, int option, bool on)
{
    setsockopt(fd, level, option, &(int){on}, sizeof(int));
}

/* With its colon. */
static const char *port_of(const char *address)
{
    return strrchr(address, ':');
}

/* "[::]" takes IPv4 clients too, unless an IPv4 address is to have the same port. */
static bool needs_ipv6_only(const char *address, const Config *config)
{
    EACH (other, &config->listen)
        if (address[0] == '[' && (*other)[0] != '[' && text_equal(port_of(address), port_of(*other)))
            return true;
    return false;
}

static bool holds_port(const Listener *listener, const char *address)
{
    return !listener->is_unix && text_equal(port_of(listener->address), port_of(address));
}

/* A reload may move a port from 127.0.0.1 to 0.0.0.0, and the old socket serves until the new one stands. */
static bool share_port(const Listeners *old, const char *address, bool on)
{
    bool found = false;
    EACH (listener, old)
        if (holds_port(listener, address)) {
            set_option(listener->fd, SOL_SOCKET, SO_REUSEPORT, on);
            found = true;
        }
    return found;
}

static int listen_tcp(Listener *listener, const Listeners *old)
{
    const char *address = listener->address;
    SocketAddress binary;
    if (!socket_address_parse(address, 0, &binary))
        return -EADDRNOTAVAIL;
    int fd = listener->fd = socket(binary.any.sa_family, STREAM, 0);
    if (fd < 0)
        return -errno;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
    if (binary.any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, listener->ipv6_only);
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, share_port(old, address, true));
    int r = bind(fd, &binary.any, sizeof(binary)) < 0 || listen(fd, SOMAXCONN) < 0 ? -errno : 0;
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, false);
    share_port(old, address, false);
    return r;
}

static int remove_dead_socket(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (!S_ISSOCK(status.st_mode))
        return -ENOTSOCK;
    AUTO_CLOSE int fd = socket(AF_UNIX, STREAM, 0);
    if (fd < 0)
        return -errno;
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN)
        return -EADDRINUSE;
    return errno == ECONNREFUSED && unlink(address->sun_path) == 0 ? 0 : -errno;
}

static int listen_unix(Listener *listener)
{
    const char *path = listener->address;
    struct sockaddr_un address;
    if (!unix_address(path, &address))
        return -ENAMETOOLONG;

    AUTO_FREE char *copy = xstrdup(path);
    const char *directory = dirname(copy);
    int r = directory_make(directory, 0755);
    if (r == 0)
        r = faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) < 0 ? -errno : remove_dead_socket(&address);
    if (r < 0)
        return r;
    listener->fd = socket(AF_UNIX, STREAM, 0);
    if (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        lstat(path, &listener->file) < 0 || fchmodat(AT_FDCWD, path, 0666, AT_SYMLINK_NOFOLLOW) < 0 ||
        listen(listener->fd, UNIX_BACKLOG) < 0)
        return -errno;
    return 0;
}

static bool is_at(const Listener *listener, const char *path)
{
    struct stat status;
    return listener->is_unix && lstat(path, &status) == 0 && file_same(&status, &listener->file);
}

static void listener_close(Listener *listener)
{
    if (is_at(listener, listener->address))
        unlink(listener->address);
    closep(&listener->fd);
    free(listener->address);
}

static int explain(const Listener *listener, int code, Error *error)
{
    const char *setting = listener->is_unix ? "socket" : "listen";
    const char *why = errno_text(code);
    if (code == -EADDRINUSE)
        why = "it is already in use, perhaps by another storvigil";
    else if (code == -ENOTSOCK)
        why = "a file that is not a socket is in the way";
    else if (code == -EADDRNOTAVAIL)
        why = "this host has no such address";
    return error_set(error, code, "cannot listen on %s: %s; mend that or change `%s`", listener->address, why, setting);
}

/* Adds the one of `old` that is as wanted, or else a new one. */
static int add_listener(Listeners *fresh, const Listeners *old, Listener wanted, Error *error)
{
    EACH (listener, old)
        if (wanted.is_unix ? is_at(listener, wanted.address)
                           : text_equal(listener->address, wanted.address) && listener->ipv6_only == wanted.ipv6_only) {
            *LIST_ADD(fresh) = *listener;
            return 0;
        }
    wanted.address = xstrdup(wanted.address);
    wanted.fd = -1;
    int r = wanted.is_unix ? listen_unix(&wanted) : listen_tcp(&wanted, old);
    if (r < 0) {
        explain(&wanted, r, error);
        listener_close(&wanted);
        return r;
    }
    *LIST_ADD(fresh) = wanted;
    return 0;
}

static int add_all(Listeners *fresh, const Listeners *old, const Config *config, Error *error)
{
    EACH (address, &config->listen) {
        Listener wanted = {.address = *address, .ipv6_only = needs_ipv6_only(*address, config)};
        int r = add_listener(fresh, old, wanted, error);
        if (r < 0)
            return r;
    }

    int r = add_listener(fresh, old, (Listener){.address = config->socket, .is_unix = true}, error);
    if ((r == -EACCES || r == -EROFS) && geteuid() != 0 && text_equal(config->socket, DEFAULT_SOCKET_PATH) &&
        fresh->count > 0) {
        log_warning("serving TCP only, as this user may not make %s: set `socket` for the hook and the commands",
                    config->socket);
        return 0;
    }
    return r;
}

/* Closes the listeners that are not also in `kept`, and frees the list. */
static void close_except(Listeners *listeners, const Listeners *kept)
{
    EACH (listener, listeners) {
        bool shared = false;
        EACH (other, kept)
            shared |= other->address == listener->address;
        if (!shared)
            listener_close(listener);
    }
    free(listeners->items);
    *listeners = (Listeners){0};
}

int listeners_update(Listeners *listeners, const Config *config, Error *error)
{
    Listeners fresh = {0};
    int r = add_all(&fresh, listeners, config, error);
    if (r < 0) {
        close_except(&fresh, listeners);
        return r;
    }
    close_except(listeners, &fresh);
    *listeners = fresh;
    return 0;
}

void listeners_clear(Listeners *listeners)
{
    close_except(listeners, &(Listeners){0});
}
