/* What comes over a socket, in pieces of any size: Ceph's replies, a mon's greeting, and the collector's messages. */
#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/cli/stop.h"
#include "agent/serve/channel.h"
#include "common/file.h"
#include "probes/ceph/asok.h"
#include "tests/fuzz/fuzz.h"

#define ASOK_LIMIT 6000 /* within an input's reach, and past one read */
#define MESSAGE_LIMIT 20000

typedef struct Asked {
    Buffer sent;
    unsigned replies;
    int result;
} Asked;

/* What asok.h promises for these bytes, or -EAGAIN while more may come. */
static int framing_of(const Buffer *sent, size_t *ret_length)
{
    uint32_t header = 0;
    if (sent->length < sizeof(header))
        return -EAGAIN;
    memcpy(&header, sent->data, sizeof(header));
    *ret_length = ntohl(header);
    if (*ret_length > ASOK_LIMIT)
        return -EMSGSIZE;
    return sent->length - sizeof(header) >= *ret_length ? 0 : -EAGAIN;
}

static void on_replied(Asok *asok, int result, const Buffer *body)
{
    Asked *asked = asok->userdata;
    size_t length = 0;
    int expected = framing_of(&asked->sent, &length);
    REQUIRE(result == (expected == -EAGAIN ? -EPIPE : expected), errno_text(result));
    REQUIRE(body->length == (result == 0 ? length : 0) && buffer_text(body)[body->length] == '\0', body->data);
    REQUIRE(result < 0 || memcmp(body->data, asked->sent.data + sizeof(uint32_t), length) == 0, body->data);
    asked->replies++;
    asked->result = result;
}

/* Each part is one write of the daemon's. Then it hangs up. */
static bool fuzz_admin_socket(Part *parts)
{
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    CLEANUP(wire_unplug) Wire wire = {0};
    Asked asked = {0};
    Asok asok = {.replied = on_replied, .userdata = &asked};
    pid_t peer = 0;
    size_t length = 0;
    wire_plug(&wire);
    REQUIRE(sd_event_new(&loop) == 0 && asok_ask(&asok, loop, "/osd.asok", "{}", ASOK_LIMIT, &peer) == 0, "not asked");
    for (const Part *part = parts; part < parts + PART_LIMIT && asked.replies == 0; part++) {
        buffer_append(&asked.sent, part->text, part->length);
        REQUIRE(fd_write_all(wire.ends[0], part->text, part->length) == 0, part->text);
        sd_event_run(loop, 0);
        REQUIRE(asked.replies == (framing_of(&asked.sent, &length) != -EAGAIN), "a reply is early or late");
    }
    closep(&wire.ends[0]);
    sd_event_run(loop, 0);
    REQUIRE(asked.replies == 1 && !asok.source, "each request has one reply");
    buffer_clear(&asked.sent);
    return asked.result == 0;
}

/* The addresses of our mon and of another, one to a line, then what is said on each connection. */
static bool fuzz_greeting(Part *parts)
{
    Part greetings[PART_LIMIT] = {parts[2], parts[3]};
    CLEANUP(wire_unplug) Wire wire = {.greetings = greetings};
    CLEANUP(target_clear) Target target = {.kind = KIND_MON};
    Membership *mons = &target.report.membership;
    for (size_t i = 0; i < 2; i++)
        *LIST_ADD(mons) = (Member){.self = i == 0, .healthy = TRUTH_TRUE, .urls = part_lines(&parts[i])};
    wire_plug(&wire);
    stop_dial_mons(&(Snapshot){.targets = {(Target *[]){&target}, 1}}, SECOND);

    bool ours = wire.count > 0 && text_after(parts[2].text, "ceph v");
    bool theirs = wire.count > 1 && text_after(parts[3].text, "ceph v");
    REQUIRE(mons->items[0].healthy == TRUTH_TRUE, "our own mon is not judged by its greeting");
    REQUIRE((mons->items[1].healthy == TRUTH_FALSE) == (ours && !theirs), parts[3].text);
    return theirs;
}

/* The messages are sent over `out`, and received straight from there or, cut into pieces, by way of `relay`. */
typedef struct Channel {
    int out[2], relay[2];
    Outbox outbox;
    Inbox inbox;
    Usec posted[MESSAGE_KINDS], received[MESSAGE_KINDS];
} Channel;

static void channel_connect(Channel *channel)
{
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, channel->out) == 0 &&
                socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, channel->relay) == 0,
            "no socket pair");
    /* The least there is, so that a long message is sent in parts. */
    setsockopt(channel->out[0], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
    memset(channel->received, 0, sizeof(channel->received));
}

static void channel_hang_up(Channel *channel)
{
    for (size_t i = 0; i < 2; i++) {
        closep(&channel->out[i]);
        closep(&channel->relay[i]);
    }
    inbox_clear(&channel->inbox);
}

/* A body that its header alone determines, and in which a shifted byte shows. */
static char *body_for(uint64_t kind, size_t length)
{
    char *body = xcalloc(length + 1, 1);
    for (size_t i = 0; i < length; i += 7)
        body[i] = (char)(kind + length + i);
    return body;
}

static void channel_receive(Channel *channel, int fd)
{
    int r = 0;
    while ((r = inbox_receive(&channel->inbox, fd)) == 0) {
        const Message *message = &channel->inbox.message;
        const MessageHeader *header = &message->header;
        REQUIRE(header->kind < MESSAGE_KINDS && header->posted_at > channel->received[header->kind],
                "a message came twice, or out of order");
        REQUIRE(message->body ? header->length < MESSAGE_LIMIT : header->length == MESSAGE_ABSENT, "a wrong length");
        AUTO_FREE char *expected = message->body ? body_for(header->kind, header->length) : NULL;
        REQUIRE(!expected || memcmp(message->body, expected, header->length + 1) == 0, "a body changed on the way");
        REQUIRE(channel->inbox.descriptors.count <= (header->kind == MESSAGE_SETUP), "a stray descriptor");
        channel->received[header->kind] = header->posted_at;
        inbox_clear(&channel->inbox);
    }
    REQUIRE(r == -EAGAIN, errno_text(r));
}

static void channel_step(Channel *channel, const char *line)
{
    size_t size = strtoul(line + 1, NULL, 10) % MESSAGE_LIMIT;
    MessageKind kind = (MessageKind)(*line - 'A');
    if (kind < MESSAGE_KINDS) {
        outbox_post(&channel->outbox, kind, line[1] ? body_for(kind, size) : NULL, size);
        channel->posted[kind] = channel->outbox.latest[kind].header.posted_at;
    } else if (*line == 's') {
        int r = outbox_flush(&channel->outbox, channel->out[0]);
        REQUIRE(r == 0 || r == -EAGAIN, errno_text(r));
    } else if (*line == 'p') {
        AUTO_FREE char *piece = xcalloc(size + 1, 1);
        ssize_t got = read(channel->out[1], piece, size);
        REQUIRE(got < 0 || fd_write_all(channel->relay[0], piece, (size_t)got) == 0, line);
        channel_receive(channel, channel->relay[1]);
    } else if (*line == 'r') {
        channel_receive(channel, channel->out[1]);
    } else if (*line == 'n') {
        channel_hang_up(channel);
        channel_connect(channel);
        outbox_rewind(&channel->outbox);
    }
}

/* A step on each line: A to D post a message of that kind, with a body if a size follows; s sends; r receives;
 * p and a size receives only that much; n starts a new server. */
static bool fuzz_channel(Part *parts)
{
    CLEANUP(stage_close) Stage stage = {0}; /* for a clock that never gives one reading twice */
    Channel channel = {.outbox.descriptors = {{STDERR_FILENO}, 1}};
    AUTO_STRINGS Strings lines = part_lines(&parts[0]);
    stage_open(&stage);
    channel_connect(&channel);
    EACH (line, &lines)
        if (**line)
            channel_step(&channel, *line);
    for (int r = -EAGAIN; r == -EAGAIN; channel_receive(&channel, channel.out[1]))
        r = outbox_flush(&channel.outbox, channel.out[0]);
    REQUIRE(memcmp(channel.posted, channel.received, sizeof(channel.posted)) == 0, "the latest message was lost");
    channel_hang_up(&channel);
    outbox_clear(&channel.outbox);
    return channel.received[MESSAGE_STATUS] > 0;
}

const Parser stream_parsers[] = {
    {"ceph", "ceph-socket", fuzz_admin_socket},
    {"ceph", "ceph-greeting", fuzz_greeting},
    {"state", "channel", fuzz_channel},
    {0},
};
