#include "agent/serve/pool.h"

#include <gnutls/abstract.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "agent/serve/peer.h"
#include "common/file.h"

/* A request's line and headers must fit, its cookies twice. All of it is zeroed for each request, so more is slower. */
#define CONNECTION_MEMORY (12 * KIB)
/* Connections that were dropped, but that libmicrohttpd has yet to close. */
#define CLOSING_ROOM 32
#define ACCEPT_BATCH 10
#define ACCEPT_PAUSE (20 * MILLISECOND)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

typedef struct Client {
    Peer peer;
    size_t connections, polls;
} Client;

typedef struct Connection {
    Call call; /* first, for site_laggard() */
    Pool *pool;
    int fd;
    Client *client; /* NULL once it has lost its place */
    Credentials *credentials;
    Usec deadline;
    bool in_request;
    bool last_request;
    size_t body_length;
    bool suspended;
    sd_event_source *hangup_source; /* libmicrohttpd does not watch a suspended connection */
    TAILQ_ENTRY(Connection) link;
} Connection;

struct Pool {
    sd_event *loop;
    Site *site;
    struct MHD_Daemon *daemon;
    int fd;
    ino_t listener;
    bool tls;
    Credentials *credentials;
    TAILQ_HEAD(Connections, Connection) connections; /* the quietest first */
    size_t open, placed, capacity, polls;
    sd_event_source *io_source, *run_timer, *sweep_timer, *accept_source, *accept_timer;
    Usec next_sweep;
};

static void set_deadline(Connection *connection, Usec now, Usec delay)
{
    Pool *pool = connection->pool;
    connection->deadline = now + delay;
    if (connection->deadline < pool->next_sweep) {
        pool->next_sweep = connection->deadline;
        timer_arm(pool->sweep_timer, delay);
    }
}

static void resume(Connection *connection)
{
    if (!connection->suspended)
        return;
    connection->suspended = false;
    connection->client->polls--;
    connection->pool->polls--;
    connection->hangup_source = sd_event_source_disable_unref(connection->hangup_source);
    set_deadline(connection, clock_monotonic(), REPLY_TIME);
    MHD_resume_connection(connection->call.connection);
    timer_arm_within(connection->pool->run_timer, 0);
}

/* Lets a request that is under way finish, but not wait. */
static void end_gently(Connection *connection)
{
    connection->last_request = true;
    if (!connection->in_request)
        shutdown(connection->fd, SHUT_RDWR);
    resume(connection);
}

static void give_up_place(Connection *connection)
{
    Client *client = TAKE(connection->client);
    if (!client)
        return;
    connection->pool->placed--;
    if (--client->connections == 0)
        free(client);
}

static void drop(Connection *connection)
{
    if (connection->suspended) {
        end_gently(connection);
        set_deadline(connection, clock_monotonic(), SECOND);
    } else {
        /* Or the kernel would keep, and go on offering, a reply that nobody takes. */
        if (connection->in_request)
            setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
        shutdown(connection->fd, SHUT_RDWR);
        connection->last_request = true;
        connection->deadline = UINT64_MAX;
    }
    reader_release(&connection->call.reader);
    give_up_place(connection);
}

/* Root's hooks keep their places however many accounts the others have. */
static size_t greed(const Connection *connection)
{
    const Client *client = connection->client;
    return !client || (client->peer.is_root && client->connections <= connection->pool->capacity / 2)
               ? 0
               : client->connections;
}

static void make_room(Pool *pool)
{
    while (pool->placed > pool->capacity) {
        Connection *victim = TAILQ_FIRST(&pool->connections), *connection;
        TAILQ_FOREACH (connection, &pool->connections, link)
            if (greed(connection) > greed(victim))
                victim = connection;
        drop(victim);
    }
}

static int on_sweep(UNUSED sd_event_source *source, UNUSED uint64_t due, void *userdata)
{
    Pool *pool = userdata;
    Usec now = clock_monotonic();
    Connection *connection;
    pool->next_sweep = UINT64_MAX;
    TAILQ_FOREACH (connection, &pool->connections, link) {
        if (connection->deadline > now)
            set_deadline(connection, now, connection->deadline - now);
        else if (connection->suspended)
            resume(connection);
        else
            drop(connection);
    }
    return 0;
}

static Client *find_client(const Connection *connection)
{
    Client wanted = {.peer = peer_of(connection->fd)};
    const Connection *other;
    TAILQ_FOREACH_REVERSE (other, &connection->pool->connections, Connections, link)
        if (other->client && peer_equal(&other->client->peer, &wanted.peer))
            return other->client;
    return memcpy(NEW(Client), &wanted, sizeof(wanted));
}

static Connection *connection_new(Pool *pool, struct MHD_Connection *handle)
{
    Connection *connection = NEW(Connection);
    *connection = (Connection){.pool = pool,
                               .fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                               .credentials = credentials_ref(pool->credentials)};
    connection->client = find_client(connection);
    connection->client->connections++;
    pool->open++;
    pool->placed++;
    TAILQ_INSERT_TAIL(&pool->connections, connection, link);
    set_deadline(connection, clock_monotonic(), REQUEST_TIME);
    if (pool->tls &&
        credentials_apply(pool->credentials,
                          MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session) < 0)
        drop(connection);
    make_room(pool);
    return connection;
}

static void on_connection(void *userdata, struct MHD_Connection *handle, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    Pool *pool = userdata;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = connection_new(pool, handle);
        return;
    }
    Connection *connection = TAKE(*context);
    give_up_place(connection);
    TAILQ_REMOVE(&pool->connections, connection, link);
    credentials_unref(connection->credentials);
    free(connection);
    pool->open--;
}

static int on_hangup(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *userdata)
{
    end_gently(userdata);
    return 0;
}

static void suspend(Connection *connection, Usec now)
{
    Pool *pool = connection->pool;
    connection->suspended = true;
    connection->client->polls++;
    pool->polls++;
    /* Should this fail, the deadline still ends the wait. */
    sd_event_add_io(pool->loop, &connection->hangup_source, connection->fd, EPOLLRDHUP, on_hangup, connection);
    set_deadline(connection, now, connection->call.until - now);
    MHD_suspend_connection(connection->call.connection);
}

static enum MHD_Result on_request(void *userdata, struct MHD_Connection *handle, const char *path, const char *method,
                                  UNUSED const char *version, UNUSED const char *body, size_t *body_length,
                                  void **context)
{
    Pool *pool = userdata;
    Connection *connection = *context;
    Usec now = clock_monotonic();
    /* A reply to the first call would close the connection. */
    if (!connection) {
        *context = connection = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        connection->in_request = true;
        connection->body_length = 0;
        connection->call.connection = handle;
        connection->call.until = 0;
        set_deadline(connection, now, REPLY_TIME);
        TAILQ_REMOVE(&pool->connections, connection, link);
        TAILQ_INSERT_TAIL(&pool->connections, connection, link);
        return connection->last_request ? MHD_NO : MHD_YES;
    }
    if (*body_length > 0) {
        connection->body_length += *body_length;
        *body_length = 0;
        return connection->body_length <= BODY_LIMIT ? MHD_YES : MHD_NO;
    }

    if (connection->last_request)
        connection->call.until = now;
    /* A client's polls leave room for its other requests. */
    connection->call.crowded = connection->client && connection->client->polls >= pool->capacity * 3 / 4;
    int r = site_answer(pool->site, &connection->call, method, path, now);
    for (Call *laggard; (laggard = site_laggard(pool->site));)
        drop((Connection *)laggard);
    if (r == -EAGAIN)
        suspend(connection, now);
    return r == 0 || r == -EAGAIN ? MHD_YES : MHD_NO;
}

static void on_request_end(UNUSED void *userdata, UNUSED struct MHD_Connection *handle, void **context,
                           UNUSED enum MHD_RequestTerminationCode code)
{
    Connection *connection = *context;
    if (!connection)
        return;
    reader_release(&connection->call.reader);
    connection->in_request = false;
    set_deadline(connection, clock_monotonic(), IDLE_TIME);
    if (connection->last_request)
        shutdown(connection->fd, SHUT_RDWR);
}

/* A decoded NUL would cut the text short, and make one path answer for another. */
static size_t unescape(UNUSED void *userdata, UNUSED struct MHD_Connection *handle, char *text)
{
    size_t length = MHD_http_unescape(text);
    for (char *nul; (nul = memchr(text, '\0', length));)
        *nul = '?';
    return length;
}

/* One round only, so that no pool holds up another. */
static int run(Pool *pool)
{
    MHD_UNSIGNED_LONG_LONG timeout = 0;
    MHD_run(pool->daemon);
    if (MHD_get_timeout(pool->daemon, &timeout) == MHD_YES)
        timer_arm_within(pool->run_timer, timeout * MILLISECOND);
    return 0;
}

static int on_io(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *userdata)
{
    return run(userdata);
}

static int on_run_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    return run(userdata);
}

static int accept_one(Pool *pool)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof(address);
    if (pool->open >= POOL_CONNECTIONS + CLOSING_ROOM)
        return -EBUSY;
    int fd = accept4(pool->fd, (struct sockaddr *)&address, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return -errno;
    MHD_add_connection(pool->daemon, fd, (struct sockaddr *)&address, length); /* closes it on failure */
    return 0;
}

/* Left to libmicrohttpd, a want of descriptors makes it spin, or stay deaf until some connection closes. */
static int on_listener(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *userdata)
{
    Pool *pool = userdata;
    int r = 0;
    for (int i = 0; i < ACCEPT_BATCH && r == 0; i++)
        r = accept_one(pool);
    if (r < 0 && r != -EAGAIN && r != -ECONNABORTED) {
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        timer_arm(pool->accept_timer, ACCEPT_PAUSE);
    }
    return run(pool);
}

static int on_accept_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    const Pool *pool = userdata;
    sd_event_source_set_enabled(pool->accept_source, SD_EVENT_ON);
    return 0;
}

/* libmicrohttpd starts only with a certificate or this; each connection then gets credentials of its own. */
static int no_certificate(UNUSED gnutls_session_t session, UNUSED const gnutls_datum_t *names, UNUSED int name_count,
                          UNUSED const gnutls_pk_algorithm_t *algorithms, UNUSED int algorithm_count,
                          UNUSED gnutls_pcert_st **certificates, UNUSED unsigned *count, UNUSED gnutls_privkey_t *key)
{
    return -1;
}

static Pool describe(int listener, const Credentials *credentials)
{
    struct stat status = {0};
    int domain = 0;
    fstat(listener, &status);
    getsockopt(listener, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)});
    return (Pool){.listener = status.st_ino, .tls = domain != AF_UNIX && credentials};
}

bool pool_suits(const Pool *pool, int listener, const Credentials *credentials)
{
    Pool wanted = describe(listener, credentials);
    return pool->listener == wanted.listener && pool->tls == wanted.tls;
}

DEFINE_CLEANUP(Pool *, pool_free)

int pool_new(sd_event *loop, Site *site, int *listener, const Credentials *credentials, Pool **ret)
{
    CLEANUP(pool_freep) Pool *pool = NEW(Pool);
    *pool = describe(*listener, credentials);
    pool->fd = take_fd(listener);
    pool->loop = loop;
    pool->site = site;
    pool->next_sweep = UINT64_MAX;
    pool->run_timer = timer_new(loop, on_run_timer, pool);
    pool->sweep_timer = timer_new(loop, on_sweep, pool);
    pool->accept_timer = timer_new(loop, on_accept_timer, pool);
    TAILQ_INIT(&pool->connections);

    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, POOL_CONNECTIONS + CLOSING_ROOM, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, pool},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, NULL},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)unescape, NULL},
        {pool->tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TLS_PRIORITIES},
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)no_certificate},
        {MHD_OPTION_END, 0, NULL},
    };
    /* On our loop: its own epoll thread stalls when exactly 128 events are ready. */
    unsigned flags =
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | (pool->tls ? MHD_USE_TLS : 0);
    pool->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, pool, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!pool->daemon)
        return -EIO;
    int epoll = MHD_get_daemon_info(pool->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int r = sd_event_add_io(loop, &pool->io_source, epoll, EPOLLIN, on_io, pool);
    if (r >= 0)
        r = sd_event_add_io(loop, &pool->accept_source, pool->fd, EPOLLIN, on_listener, pool);
    if (r < 0)
        return r;
    *ret = TAKE(pool);
    return 0;
}

void pool_configure(Pool *pool, Credentials *credentials, size_t descriptors)
{
    size_t capacity = descriptors > 2 * CLOSING_ROOM ? descriptors - CLOSING_ROOM : CLOSING_ROOM;
    pool->capacity = capacity < POOL_CONNECTIONS ? capacity : POOL_CONNECTIONS;
    if (!pool->tls || pool->credentials == credentials)
        return;
    credentials_unref(pool->credentials);
    pool->credentials = credentials_ref(credentials);
    Connection *connection;
    TAILQ_FOREACH (connection, &pool->connections, link)
        end_gently(connection);
}

void pool_review_polls(Pool *pool)
{
    if (pool->polls == 0)
        return;
    uint64_t version = site_version(pool->site, clock_monotonic());
    Connection *connection;
    TAILQ_FOREACH (connection, &pool->connections, link)
        if (connection->call.version != version)
            resume(connection);
}

void pool_free(Pool *pool)
{
    if (!pool)
        return;
    sd_event_source_disable_unref(pool->io_source);
    sd_event_source_disable_unref(pool->accept_source);
    sd_event_source_disable_unref(pool->accept_timer);
    closep(&pool->fd);
    if (pool->daemon) {
        /* libmicrohttpd aborts if it is stopped with a suspended connection. */
        Connection *connection;
        TAILQ_FOREACH (connection, &pool->connections, link)
            end_gently(connection);
        MHD_run(pool->daemon);
        MHD_stop_daemon(pool->daemon);
    }
    sd_event_source_disable_unref(pool->run_timer);
    sd_event_source_disable_unref(pool->sweep_timer);
    credentials_unref(pool->credentials);
    free(pool);
}
