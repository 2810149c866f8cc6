#include <errno.h>
#include <stdio.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"
#include "agent/cli/report.h"

#define DEFAULT_TIMEOUT (5 * MINUTE)
#define LONGEST_HOLD (30 * SECOND)
#define RETRY_PERIOD (250 * MILLISECOND)
/* A pass makes a mon write to its logs, so after a while they slow down to the pace of Rook's probes. */
#define PASS_PERIOD SECOND
#define LATE_PASS_PERIOD (10 * SECOND)
#define LATE MINUTE

enum {
    OPTION_TIMEOUT
};

static const Option options[] = {
    [OPTION_TIMEOUT] = {"timeout", "DURATION", "give up after this long; 5m by default, and 0 looks once"},
};

typedef struct Waiter {
    Client client;
    const char *name; /* NULL for the node */
    Usec began;
    Usec doubting_since; /* 0 unless the agent says "ready" and that may be about an earlier process */
    Error why_not;
} Waiter;

static int explain_target(const Target *target, Error *why_not)
{
    const Verdict *found = &target->results[CHECK_DAEMON].verdict;
    return error_set(why_not, -EAGAIN, "%s is %s: %s", target->name, reason_name(found->reason), found->message);
}

static int check_ready(const Client *client, const char *name, Error *why_not)
{
    const Snapshot *snapshot = client->snapshot;
    if (name) {
        const Target *target = snapshot_find(snapshot, name);
        if (!target)
            return report_no_target(snapshot, name, why_not);
        return target_is_ready(target) ? 0 : explain_target(target, why_not);
    }
    AUTO_FREE Target **targets = snapshot_worst_first(snapshot);
    for (size_t i = 0; i < snapshot->targets.count; i++)
        if (target_blocks_readiness(targets[i]))
            return explain_target(targets[i], why_not);
    if (!snapshot->first_pass_over)
        return error_set(why_not, -EAGAIN, "the agent's first pass is not over");
    /* An agent remembers its targets, but a pass that may not look finds none. */
    if (!client->from_agent && snapshot->discovery_problem[0])
        return error_set(why_not, -EAGAIN, "targets may be missing: %s", snapshot->discovery_problem);
    return 0;
}

/* A ready target whose process has ended, or is not one that we can see. */
static const Target *find_doubtful(const Snapshot *snapshot, const char *name)
{
    const Target *only = name ? snapshot_find(snapshot, name) : NULL;
    EACH (item, &snapshot->targets) {
        const Target *target = *item;
        if (report_counts(target, CHECK_DAEMON, only) && target->kind != KIND_DIR && target_is_ready(target) &&
            (target->process.pid == 0 || !process_is_running(&target->process)))
            return target;
    }
    return NULL;
}

/* By then the agent has probed again, or its snapshot has gone stale. */
static Usec verdict_life(const Config *config)
{
    Usec cycle = config ? config->settings->interval + config->settings->timeout : 0;
    return cycle > SNAPSHOT_LIFE ? cycle : SNAPSHOT_LIFE;
}

/* Right after a restart the agent's "ready" may still be about the old process. It stands if that process runs, if
 * a pass of our own agrees, or once an old verdict would have been replaced. */
static int confirm(Waiter *waiter, Usec asked)
{
    const Target *doubtful = find_doubtful(waiter->client.snapshot, waiter->name);
    if (!doubtful)
        return 0;
    if (waiter->doubting_since == 0) {
        waiter->doubting_since = asked;
        AUTO_CLIENT Client own = {.config = waiter->client.config};
        if (own.config && client_probe(&own, DEPTH_DAEMON, waiter->name, &waiter->why_not) == 0 &&
            snapshot_find(own.snapshot, doubtful->name) && check_ready(&own, waiter->name, &waiter->why_not) == 0)
            return 0;
    }
    if (asked - waiter->doubting_since >= verdict_life(waiter->client.config))
        return 0;
    return error_set(&waiter->why_not, -EAGAIN, "the agent's verdict on %s may be about a process that has ended",
                     doubtful->name);
}

/* Returns 0 if it is ready. Otherwise `*pause` is how long to sleep before the next look. */
static int look(Waiter *waiter, Usec left, Usec *pause)
{
    Client *client = &waiter->client;
    Usec asked = clock_monotonic(), patience = left < SECOND ? SECOND : left < AGENT_PATIENCE ? left : AGENT_PATIENCE;
    Usec hold = waiter->doubting_since ? 0 : left < LONGEST_HOLD ? left : LONGEST_HOLD;
    *pause = RETRY_PERIOD;
    int r = client_ask(client, hold, patience, &waiter->why_not);
    if (r < 0 && client->config) {
        *pause = asked - waiter->began < LATE ? PASS_PERIOD : LATE_PASS_PERIOD;
        r = client_probe(client, DEPTH_DAEMON, waiter->name, &waiter->why_not);
    }
    if (r == 0)
        r = check_ready(client, waiter->name, &waiter->why_not);
    if (r == 0)
        return client->from_agent ? confirm(waiter, hold > 0 ? clock_monotonic() : asked) : 0;
    waiter->doubting_since = 0;
    if (client->condition)
        *pause = 0;
    return r;
}

static int conclude(const Invocation *invocation, bool ready, const char *message)
{
    if (invocation->json) {
        cJSON *document = cJSON_CreateObject();
        json_add_bool(document, "ready", ready);
        json_add_text(document, "message", message);
        command_print_json(document);
    } else if (ready) {
        puts(message);
    } else {
        command_note("%s", message);
    }
    return ready ? EXIT_GOOD : EXIT_BAD;
}

static void waiter_clear(Waiter *waiter)
{
    client_clear(&waiter->client);
}

static int run_wait(Invocation *invocation)
{
    Usec timeout = DEFAULT_TIMEOUT, pause = 0;
    if (!command_duration(invocation, OPTION_TIMEOUT, 0, &timeout))
        return EXIT_USAGE;
    CLEANUP(waiter_clear) Waiter waiter = {.client.config = invocation->config, .name = command_operand(invocation)};
    Kind kind = KIND_DIR;
    if (waiter.name && !text_equal(waiter.name, kind_name(KIND_ETCD)) && kind_of_name(waiter.name, &kind) < 0)
        return command_fail(EXIT_BAD, "no target will ever be called \"%s\": names are like osd.3, mon.a or etcd",
                            waiter.name);

    waiter.began = clock_monotonic();
    Usec deadline = waiter.began + timeout;
    while (look(&waiter, elapsed(deadline, clock_monotonic()), &pause) < 0) {
        Usec left = elapsed(deadline, clock_monotonic());
        if (left < MILLISECOND) {
            AUTO_FREE char *message = xasprintf("not ready after %s: %s", DURATION(timeout), waiter.why_not.text);
            return conclude(invocation, false, message);
        }
        command_pause(pause < left ? pause : left);
    }
    const Snapshot *snapshot = waiter.client.snapshot;
    return conclude(invocation, true,
                    report_assess(snapshot, waiter.name ? snapshot_find(snapshot, waiter.name) : NULL).summary);
}

const Command wait_command = {
    .name = "wait",
    .operands = "[TARGET]",
    .max_operands = 1,
    .summary = "return when a target, or every target, is ready",
    .description = "Returns when the target, or every target, is ready. The target need not exist yet. While no\n"
                   "agent answers, it probes by itself.\n\n"
                   "  systemctl restart ceph-osd@3 && storvigil wait osd.3 --timeout 10m",
    .prints = true,
    .needs_no_config = true,
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_wait,
};
