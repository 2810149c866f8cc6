/* The collector's side: starts the child, feeds it, and replaces it. */
#include "agent/serve/server.h"

#include <linux/sockios.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/serve/channel.h"
#include "agent/serve/listeners.h"
#include "agent/serve/rotation.h"
#include "common/file.h"
#include "common/log.h"

/* The server of an agent that was just killed holds the addresses for a moment longer. */
#define BIND_PATIENCE SECOND
#define BIND_PAUSE (20 * MILLISECOND)
/* The pause before a replacement doubles, up to the longest, for as long as children die young. */
#define FIRST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
#define GROWN_UP (5 * SECOND)
/* A child is stuck once it has left this many documents unread for this long. The count is for when both
 * processes were frozen together. */
#define STUCK_DOCUMENTS 10
#define STUCK_TIME (15 * SECOND)
#define EXIT_PATIENCE (2 * SECOND)

struct Server {
    sd_event *loop;
    Listeners listeners;
    Rotation *rotation;
    Outbox outbox;
    sd_event_source *start_timer;
    Usec pause;

    /* The child, while there is one. */
    pid_t pid;
    int pidfd, channel;
    sd_event_source *exit_source, *channel_source;
    Usec started_at, caught_up_at;
    unsigned unread;
};

static void flush(Server *server)
{
    if (!server->channel_source)
        return;
    /* Any other failure means that the child has gone, or is worth another try with the next document. */
    bool full = outbox_flush(&server->outbox, server->channel) == -EAGAIN;
    sd_event_source_set_enabled(server->channel_source, full ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static void note_progress(Server *server)
{
    server->caught_up_at = clock_monotonic();
    server->unread = 0;
}

static int on_writable(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *userdata)
{
    note_progress(userdata);
    flush(userdata);
    return 0;
}

static void kill_if_stuck(Server *server)
{
    int queued = 0;
    if (server->pid == 0 || ioctl(server->channel, SIOCOUTQ, &queued) < 0 || queued == 0) {
        note_progress(server);
    } else if (++server->unread >= STUCK_DOCUMENTS && elapsed(clock_monotonic(), server->caught_up_at) > STUCK_TIME) {
        log_warning("the HTTP server has been stuck for %s: killing it", DURATION(STUCK_TIME));
        kill(server->pid, SIGKILL);
        note_progress(server);
    }
}

static void forget_child(Server *server)
{
    server->exit_source = sd_event_source_disable_unref(server->exit_source);
    server->channel_source = sd_event_source_disable_unref(server->channel_source);
    closep(&server->pidfd);
    closep(&server->channel);
    server->pid = 0;
}

static void start_later(Server *server)
{
    if (elapsed(clock_monotonic(), server->started_at) > GROWN_UP)
        server->pause = FIRST_PAUSE;
    timer_arm(server->start_timer, server->pause);
    server->pause = 2 * server->pause < LONGEST_PAUSE ? 2 * server->pause : LONGEST_PAUSE;
}

static int on_child_exit(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *userdata)
{
    Server *server = userdata;
    int status = 0;
    waitpid(server->pid, &status, WNOHANG);
    log_warning("the HTTP server ended with %s %d: starting another", WIFSIGNALED(status) ? "signal" : "status",
                WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    forget_child(server);
    start_later(server);
    return 0;
}

/* A replacement is run anew, since the collector's memory may hold secrets by then. */
static int run_anew(int channel, pid_t *ret)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL_FD);
    int r =
        posix_spawn(ret, "/proc/self/exe", &actions, NULL, (char *[]){PACKAGE_NAME, SERVER_ARGUMENT, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

static int run_forked(int channel, pid_t *ret)
{
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        dup2(channel, CHANNEL_FD);
        exit(server_main());
    }
    *ret = pid;
    return 0;
}

static void abort_child(Server *server)
{
    if (server->pid != 0 && kill(server->pid, SIGKILL) == 0)
        waitpid(server->pid, NULL, 0);
    forget_child(server);
}

static int make_child(Server *server, int (*run)(int channel, pid_t *ret))
{
    int ends[2] = {-1, -1};
    server->started_at = clock_monotonic();
    int r = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : run(ends[1], &server->pid);
    closep(&ends[1]);
    server->channel = ends[0];
    if (r == 0 && (server->pidfd = (int)syscall(SYS_pidfd_open, server->pid, 0)) < 0)
        r = -errno;
    if (r < 0)
        abort_child(server);
    return r;
}

static int start_child(Server *server, Error *error)
{
    int r = server->pid == 0 ? make_child(server, run_anew) : 0;
    if (r >= 0)
        r = sd_event_add_io(server->loop, &server->exit_source, server->pidfd, EPOLLIN, on_child_exit, server);
    if (r >= 0)
        r = sd_event_add_io(server->loop, &server->channel_source, server->channel, EPOLLOUT, on_writable, server);
    if (r < 0) {
        abort_child(server);
        return error_set(error, r, "cannot start the HTTP server: %s", errno_text(r));
    }
    shutdown(server->channel, SHUT_RD);
    note_progress(server);
    outbox_rewind(&server->outbox);
    flush(server);
    return 0;
}

static int on_start_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    Error error;
    if (start_child(userdata, &error) < 0) {
        log_error("%s; trying again", error.text);
        start_later(userdata);
    }
    return 0;
}

static void post_setup(void *owner)
{
    Server *server = owner;
    Descriptors *descriptors = &server->outbox.descriptors;
    descriptors->count = 0;
    EACH (listener, &server->listeners)
        descriptors->items[descriptors->count++] = listener->fd;
    const Buffer *bundle = rotation_bundle(server->rotation);
    Buffer copy = {0};
    buffer_append(&copy, bundle->data, bundle->length);
    outbox_post(&server->outbox, MESSAGE_SETUP, copy.data, copy.length);
    flush(server);
}

int server_reconfigure(Server *server, const Config *config, const Buffer *credentials, Error *error)
{
    int r = listeners_update(&server->listeners, config, error);
    if (r < 0)
        return r;
    rotation_follow(server->rotation, config, credentials);
    post_setup(server);
    return 0;
}

Server *server_new(void)
{
    Server server = {.pause = FIRST_PAUSE, .pidfd = -1, .channel = -1};
    make_child(&server, run_forked); /* server_start() tries again, and says why if it fails too */
    return memcpy(NEW(Server), &server, sizeof(server));
}

int server_start(Server *server, sd_event *loop, Jobs *jobs, const Config *config, Error *error)
{
    server->loop = loop;
    server->rotation = rotation_new(loop, jobs, post_setup, server);
    server->start_timer = timer_new(loop, on_start_timer, server);
    AUTO_BUFFER Buffer credentials = {0};
    int r = server_prepare(config, &credentials, error);
    if (r < 0)
        return r;
    Usec deadline = clock_monotonic() + BIND_PATIENCE;
    while ((r = server_reconfigure(server, config, &credentials, error)) == -EADDRINUSE && clock_monotonic() < deadline)
        usleep(BIND_PAUSE);
    return r < 0 ? r : start_child(server, error);
}

void server_publish(Server *server, Document document, char *text)
{
    static const MessageKind kinds[DOCUMENT_COUNT] = {
        [DOCUMENT_STATUS] = MESSAGE_STATUS, [DOCUMENT_EVENTS] = MESSAGE_EVENTS, [DOCUMENT_COUNTERS] = MESSAGE_COUNTERS};
    kill_if_stuck(server);
    outbox_post(&server->outbox, kinds[document], text, text ? strlen(text) : 0);
    flush(server);
}

static bool has_exited(const Server *server)
{
    return poll(&(struct pollfd){.fd = server->pidfd, .events = POLLIN}, 1, EXIT_PATIENCE / MILLISECOND) > 0;
}

void server_stop(Server *server)
{
    if (!server)
        return;
    listeners_clear(&server->listeners);
    if (server->pid != 0) {
        shutdown(server->channel, SHUT_RDWR);
        if (has_exited(server) || (kill(server->pid, SIGKILL) == 0 && has_exited(server)))
            waitpid(server->pid, NULL, WNOHANG);
    }
    forget_child(server);
    sd_event_source_unref(server->start_timer);
    rotation_free(server->rotation);
    outbox_clear(&server->outbox);
    free(server);
}
