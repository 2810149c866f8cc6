/* The server's process: takes documents and listeners from the channel, and runs a pool on each listener. */
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include "agent/serve/pool.h"
#include "agent/serve/privileges.h"
#include "agent/serve/server.h"
#include "common/file.h"
#include "common/log.h"

/* Descriptors that are not connections: the listeners as they arrive, each pool's own, and the loop's. */
#define OWN_DESCRIPTORS (4 * LISTENER_LIMIT)
/* malloc() keeps what a crowd of connections or a large page has left behind until it is told otherwise. */
#define TRIM_INTERVAL (2 * SECOND)

typedef struct Child {
    sd_event *loop;
    Inbox inbox;
    Inbox setup; /* waits here for the first status: until then there is nothing true to answer */
    Site *site;
    Buffer bundle;
    Credentials *credentials;
    LIST(Pool *) pools;
    sd_event_source *stale_timer;
    size_t descriptor_limit;
    Usec trimmed_at;
    Error error;
} Child;

static void stop_pools(Child *child)
{
    EACH (pool, &child->pools)
        pool_free(*pool);
    free(TAKE(child->pools.items));
    child->pools.count = 0;
}

static int take_credentials(Child *child, Message *message)
{
    Buffer bundle = {.data = message->body, .length = message->header.length};
    if (buffer_equal(&bundle, &child->bundle))
        return 0;
    credentials_unref(TAKE(child->credentials));
    buffer_clear(&child->bundle);
    buffer_append(&child->bundle, bundle.data, bundle.length);
    return bundle.length > 0 ? credentials_new(&bundle, &child->credentials, &child->error) : 0;
}

/* A listener that was there before keeps its pool, and so its connections. */
static int apply_setup(Child *child)
{
    int r = take_credentials(child, &child->setup.message);
    Descriptors *listeners = &child->setup.descriptors;
    __typeof__(child->pools) pools = {0};
    EACH (listener, listeners) {
        if (r < 0)
            break;
        Pool *pool = NULL;
        EACH (old, &child->pools)
            if (*old && pool_suits(*old, *listener, child->credentials))
                pool = TAKE(*old);
        if (!pool && (r = pool_new(child->loop, child->site, listener, child->credentials, &pool)) < 0) {
            error_set(&child->error, r, "cannot take over a listener: %s", errno_text(r));
            break;
        }
        pool_configure(pool, child->credentials, child->descriptor_limit / listeners->count);
        *LIST_ADD(&pools) = pool;
    }
    stop_pools(child);
    child->pools = pools;
    inbox_clear(&child->setup);
    return r;
}

static void review_polls(Child *child)
{
    EACH (pool, &child->pools)
        pool_review_polls(*pool);
}

static int on_stale(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    review_polls(userdata);
    return 0;
}

static void after_status(Child *child)
{
    Usec now = clock_monotonic();
    timer_arm(child->stale_timer, elapsed(site_stale_at(child->site), now));
    review_polls(child);
    if (elapsed(now, child->trimmed_at) >= TRIM_INTERVAL) {
        child->trimmed_at = now;
        malloc_trim(0);
    }
}

static int on_channel(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *userdata)
{
    Child *child = userdata;
    bool new_status = false;
    int r;
    while ((r = inbox_receive(&child->inbox, fd)) == 0) {
        Message *message = &child->inbox.message;
        new_status |= message->header.kind == MESSAGE_STATUS;
        if (message->header.kind == MESSAGE_SETUP) {
            inbox_clear(&child->setup);
            child->setup = child->inbox;
        } else {
            site_take(child->site, message);
        }
        child->inbox = (Inbox){0};
    }
    if (r == -EPIPE)
        return sd_event_exit(child->loop, 0);
    if (r != -EAGAIN)
        return sd_event_exit(child->loop,
                             error_set(&child->error, r, "cannot read from the collector: %s", errno_text(r)));
    if (child->setup.message.body && site_stale_at(child->site) != 0 && (r = apply_setup(child)) < 0)
        return sd_event_exit(child->loop, r);
    if (new_status)
        after_status(child);
    return 0;
}

static int serve(Child *child)
{
    int r = privileges_drop(&child->error);
    if (r < 0)
        return r;
    /* After the change of user, which clears it. A collector that died before this has closed the channel. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    child->descriptor_limit = elapsed(fd_raise_limit(), OWN_DESCRIPTORS);

    sd_event_source *channel = NULL;
    r = sd_event_new(&child->loop);
    if (r >= 0)
        r = sd_event_add_io(child->loop, &channel, CHANNEL_FD, EPOLLIN, on_channel, child);
    if (r < 0)
        return error_set(&child->error, r, "cannot wait for the collector: %s; only `storvigil serve` may start it",
                         errno_text(r));
    /* No request is answered from a status whose successor has arrived. */
    sd_event_source_set_priority(channel, SD_EVENT_PRIORITY_IMPORTANT);
    child->stale_timer = timer_new(child->loop, on_stale, child);
    r = sd_event_loop(child->loop);
    sd_event_source_unref(channel);
    return r;
}

int server_main(void)
{
    privileges_disinherit();
    prctl(PR_SET_NAME, PACKAGE_NAME "-http");
    /* Loaded now, so that no request waits for the disk when a time is written or text is cleaned. */
    tzset();
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);

    Child child = {.site = site_new(), .error = {"its event loop failed"}};
    int r = serve(&child);
    if (r < 0)
        log_error("the HTTP server stops: %s", child.error.text);

    stop_pools(&child);
    site_free(child.site);
    credentials_unref(child.credentials);
    buffer_clear(&child.bundle);
    inbox_clear(&child.inbox);
    inbox_clear(&child.setup);
    sd_event_source_unref(child.stale_timer);
    sd_event_unref(child.loop);
    if (utf8)
        freelocale(utf8);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
