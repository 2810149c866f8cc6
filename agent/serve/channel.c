#include "agent/serve/channel.h"

#include <string.h>
#include <sys/socket.h>

#include "common/file.h"

typedef union Control {
    char bytes[CMSG_SPACE(sizeof(int) * LISTENER_LIMIT)];
    struct cmsghdr alignment;
} Control;

static size_t body_length(const MessageHeader *header)
{
    return header->length == MESSAGE_ABSENT ? 0 : header->length;
}

/* Points `parts` at what follows the first `offset` bytes of a message. Returns how many it filled. */
static size_t rest_of(Message *message, size_t offset, struct iovec parts[2])
{
    size_t count = 0, header = sizeof(message->header), done = offset > header ? offset - header : 0;
    if (offset < header)
        parts[count++] = (struct iovec){(char *)&message->header + offset, header - offset};
    if (message->body && done < message->header.length)
        parts[count++] = (struct iovec){message->body + done, message->header.length - done};
    return count;
}

void outbox_post(Outbox *outbox, MessageKind kind, char *body, size_t length)
{
    Message *latest = &outbox->latest[kind];
    if (outbox->offset > 0 && latest->body && latest->body == outbox->current.body)
        outbox->replaced = latest->body;
    else
        free(latest->body);
    *latest = (Message){{kind, body ? length : MESSAGE_ABSENT, clock_monotonic()}, body};
    outbox->unsent[kind] = true;
}

static void end_current(Outbox *outbox)
{
    free(TAKE(outbox->replaced));
    outbox->offset = 0;
}

static ssize_t send_part(Outbox *outbox, int fd)
{
    struct iovec parts[2];
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = rest_of(&outbox->current, outbox->offset, parts)};
    Control control = {0};
    size_t size = outbox->descriptors.count * sizeof(int);
    if (outbox->offset == 0 && outbox->current.header.kind == MESSAGE_SETUP && size > 0) {
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(size);
        struct cmsghdr *rights = &control.alignment;
        *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), outbox->descriptors.items, size);
    }
    return sendmsg(fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int outbox_flush(Outbox *outbox, int fd)
{
    for (;;) {
        if (outbox->offset == 0) {
            MessageKind kind = 0;
            while (kind < MESSAGE_KINDS && !outbox->unsent[kind])
                kind++;
            if (kind == MESSAGE_KINDS)
                return 0;
            outbox->current = outbox->latest[kind];
        }
        ssize_t sent = send_part(outbox, fd);
        if (sent < 0)
            return -errno;
        if (outbox->offset == 0)
            outbox->unsent[outbox->current.header.kind] = false;
        outbox->offset += (size_t)sent;
        if (outbox->offset == sizeof(MessageHeader) + body_length(&outbox->current.header))
            end_current(outbox);
    }
}

void outbox_rewind(Outbox *outbox)
{
    end_current(outbox);
    for (MessageKind kind = 0; kind < MESSAGE_KINDS; kind++)
        outbox->unsent[kind] = outbox->latest[kind].header.posted_at != 0;
}

void outbox_clear(Outbox *outbox)
{
    end_current(outbox);
    for (MessageKind kind = 0; kind < MESSAGE_KINDS; kind++)
        free(outbox->latest[kind].body);
    *outbox = (Outbox){0};
}

int inbox_receive(Inbox *inbox, int fd)
{
    Message *message = &inbox->message;
    struct iovec parts[2];
    for (size_t count; (count = rest_of(message, inbox->offset, parts)) > 0;) {
        Control control;
        struct msghdr packet = {
            .msg_iov = parts, .msg_iovlen = count, .msg_control = &control, .msg_controllen = sizeof(control)};
        ssize_t got = recvmsg(fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (got <= 0)
            return got < 0 ? -errno : -EPIPE;
        if (packet.msg_controllen > 0) {
            size_t size = control.alignment.cmsg_len - CMSG_LEN(0);
            memcpy(inbox->descriptors.items, control.bytes + CMSG_LEN(0), size);
            inbox->descriptors.count = size / sizeof(int);
        }
        if (packet.msg_flags & MSG_CTRUNC)
            return -EMFILE;
        inbox->offset += (size_t)got;
        if (inbox->offset == sizeof(MessageHeader) && message->header.length != MESSAGE_ABSENT) {
            message->body = xreallocarray(NULL, message->header.length + 1, 1);
            message->body[message->header.length] = '\0';
        }
    }
    return 0;
}

void inbox_clear(Inbox *inbox)
{
    EACH (fd, &inbox->descriptors)
        closep(fd);
    free(inbox->message.body);
    *inbox = (Inbox){0};
}
