#include "agent/model/endpoints.h"

#include <stdio.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"

enum {
    OPTION_FORMAT,
    OPTION_LOCAL,
    OPTION_TARGET
};

static const Option options[] = {
    [OPTION_FORMAT] = {"format", "NAME",
                       "list, json; etcd: storage-config, apiserver-arguments; ceph: rook, ceph.conf"},
    [OPTION_LOCAL] = {"local", NULL, "etcd: add the address at which this node reaches its own member"},
    [OPTION_TARGET] = {"target", "TARGET", "list this target's cluster, on a node that has several"},
};

static void reply_clear(EndpointsReply *reply)
{
    buffer_clear(&reply->body);
}

static int run_endpoints(Invocation *invocation)
{
    const char *format = invocation->values[OPTION_FORMAT];
    EndpointsQuery query = {.family = invocation->operands[0],
                            .format = format             ? format
                                      : invocation->json ? "json"
                                                         : "list",
                            .local = invocation->values[OPTION_LOCAL] != NULL};
    CLEANUP(reply_clear) EndpointsReply reply = {0};
    Error error = {0};
    /* Bad usage shows on an empty node too, before anything is probed. */
    if (endpoints_render(&(Snapshot){0}, &query, &reply, &error) < 0)
        return command_fail(EXIT_USAGE, "%s", error.text);
    if (invocation->json && !text_equal(reply.content_type, "application/json"))
        return command_fail(EXIT_USAGE, "the format %s is not JSON: leave --json out", format);
    reply_clear(&reply);

    AUTO_CLIENT Client client = {.config = invocation->config};
    query.target = invocation->values[OPTION_TARGET];
    if (client_view(&client, DEPTH_DAEMON, &error) < 0 || endpoints_render(client.snapshot, &query, &reply, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    if (reply.count > 0 || text_equal(query.format, "json"))
        fputs(buffer_text(&reply.body), stdout);
    if (reply.count == 0)
        return command_fail(EXIT_BAD, "there is no list: no %s on this node has given one; see `storvigil %s`",
                            text_equal(query.family, "etcd") ? "etcd member" : "mon",
                            client.from_agent ? "status" : "check");
    if (reply.stale)
        command_note("this is the last good list, from %s ago", DURATION(reply.age));
    return EXIT_GOOD;
}

const Command endpoints_command = {
    .name = "endpoints",
    .operands = "etcd|ceph",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "print the addresses of etcd's members or Ceph's mons",
    .description = "Prints the client URLs of etcd's voting members, or the addresses of Ceph's mons. If they\n"
                   "cannot be listed now, it prints the last good list. With no agent it probes by itself.\n\n"
                   "  kube-apiserver --etcd-servers=\"$(storvigil endpoints etcd)\" ...\n"
                   "  storvigil endpoints ceph --format ceph.conf > ceph.conf",
    .prints = true,
    .needs_no_config = true,
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_endpoints,
};
