/* `maintenance` and `forget`: they leave a file for the agent, and wait for a running one to show it. */
#include "agent/model/control.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"
#include "agent/cli/report.h"
#include "agent/model/target_json.h"

static int fail_on_state(const Invocation *invocation, int code)
{
    return command_fail(EXIT_BAD, "cannot write to %s/" CONTROL_DIRECTORY ": %s%s",
                        invocation->config->settings->state_dir, errno_text(code),
                        code == -EACCES ? "; run the command as root" : "");
}

static int find_target(Client *client, Depth depth, const char *name, const Target **ret, Error *error)
{
    int r = client_view(client, depth, error);
    if (r < 0)
        return r;
    *ret = snapshot_find(client->snapshot, name);
    return *ret ? 0 : report_no_target(client->snapshot, name, error);
}

/* With no agent running there is nothing to wait for: it reads the file when it starts. */
static bool await_agent(Client *client, bool (*shown)(const Snapshot *, const void *), const void *data)
{
    Error error = {0};
    int r = client_await(client, shown, data, &error);
    if (r == -ESRCH)
        command_note("%s; it will see this when it starts", error.text);
    else if (r < 0)
        command_note("the request is saved, but %s", error.text);
    return r == 0 || r == -ESRCH;
}

enum {
    OPTION_REASON,
    OPTION_FOR
};

static const Option maintenance_options[] = {
    [OPTION_REASON] = {"reason", "TEXT", "shown in the status, for whoever comes next"},
    [OPTION_FOR] = {"for", "DURATION", "end by itself after this long"},
};

static bool parse_maintenance(const Invocation *invocation, Maintenance *maintenance)
{
    const char *state = invocation->operands[0], *reason = invocation->values[OPTION_REASON];
    bool on = text_equal(state, "on"), timed = invocation->values[OPTION_FOR] != NULL;
    Usec length = 0;
    if (!command_duration(invocation, OPTION_FOR, &length))
        return false;
    if (!on && !text_equal(state, "off")) {
        command_note("maintenance needs on or off, not \"%s\"", state);
    } else if (!on && (reason || timed)) {
        command_note("--reason and --for go with `maintenance on`");
    } else if (timed && length == 0) {
        command_note("--for must be more than 0; leave it out for no end");
    } else if (reason && strlen(reason) >= sizeof(maintenance->reason)) {
        command_note("--reason has %zu bytes; the limit is %zu", strlen(reason), sizeof(maintenance->reason) - 1);
    } else {
        Usec now = clock_wall();
        *maintenance = (Maintenance){.on = on, .since = now, .until = timed ? now + length : 0};
        TEXT_COPY(maintenance->reason, reason);
        return true;
    }
    return false;
}

typedef struct Expectation {
    const Control *control;
    const char *target;
} Expectation;

static bool maintenance_is_shown(const Snapshot *snapshot, const void *data)
{
    const Expectation *expectation = data;
    const Target *target = snapshot_find(snapshot, expectation->target);
    if (*expectation->target && !target)
        return true;
    const Maintenance *shown = target ? &target->maintenance : &snapshot->maintenance;
    Maintenance wanted = control_maintenance(expectation->control, expectation->target, clock_wall());
    /* The status has whole seconds. */
    return shown->on == wanted.on && text_equal(shown->reason, wanted.reason) &&
           shown->until / SECOND == wanted.until / SECOND;
}

static void print_maintenance(const Invocation *invocation, const Control *control, const char *target)
{
    Usec now = clock_wall();
    Maintenance in_force = control_maintenance(control, target, now);
    if (invocation->json) {
        cJSON *document = cJSON_CreateObject();
        json_add_text(document, "target", *target ? target : NULL);
        json_add_bool(document, "on", in_force.on);
        maintenance_add_json(document, &in_force);
        command_print_json(document);
        return;
    }
    AUTO_BUFFER Buffer text = {0};
    if (in_force.on)
        report_maintenance(&in_force, &text);
    printf("%s is %s%s\n", *target ? target : "the node", in_force.on ? text.data : "not in maintenance",
           in_force.on && !control_own_maintenance(control, target, now).on ? ", because the node is" : "");
    EACH (hold, &control->holds)
        if (!*target && !in_force.on && control_own_maintenance(control, hold->target, now).on)
            printf("%s still is: end that with `storvigil maintenance off %s`\n", hold->target, hold->target);
}

static int run_maintenance(Invocation *invocation)
{
    const char *state_dir = invocation->config->settings->state_dir;
    const char *name = invocation->operand_count > 1 ? invocation->operands[1] : NULL;
    Maintenance maintenance = {0};
    if (!parse_maintenance(invocation, &maintenance))
        return EXIT_USAGE;
    CLEANUP(control_clear) Control control = {0};
    int r = control_read(state_dir, &control);
    if (r < 0)
        return fail_on_state(invocation, r);

    /* Maintenance can be ended for a target that has left. An empty name, as from an unset variable, is no target. */
    AUTO_CLIENT Client client = {.config = invocation->config};
    if (name && (maintenance.on || !*name || !control_own_maintenance(&control, name, 0).on)) {
        const Target *found = NULL;
        Error error = {0};
        if (find_target(&client, DEPTH_DISCOVERY, name, &found, &error) < 0)
            return command_fail(EXIT_BAD, "%s", error.text);
        name = found->name;
    }
    char target[NAME_SIZE];
    TEXT_COPY(target, name);

    Maintenance before = control_own_maintenance(&control, target, maintenance.since);
    if (before.on)
        maintenance.since = before.since;
    control_clear(&control);
    r = control_set_maintenance(state_dir, target, &maintenance);
    if (r == 0)
        r = control_read(state_dir, &control);
    if (r < 0)
        return fail_on_state(invocation, r);
    if (control.problem.text[0])
        command_note("%s", control.problem.text);
    if (!await_agent(&client, maintenance_is_shown, &(Expectation){&control, target}))
        return EXIT_BAD;
    print_maintenance(invocation, &control, target);
    return EXIT_GOOD;
}

const Command maintenance_command = {
    .name = "maintenance",
    .operands = "on|off [TARGET]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "hold off repairs, retirement and restarts by the hook",
    .description = "Puts a target, or the whole node, in maintenance: nothing is repaired or retired, and the\n"
                   "liveness hook passes. Verdicts stay true. It outlasts a reboot.\n\n"
                   "  sudo storvigil maintenance on osd.3 --reason \"disk swap\" --for 2h\n"
                   "  sudo storvigil maintenance off osd.3",
    .prints = true,
    .options = maintenance_options,
    .option_count = COUNT_OF(maintenance_options),
    .run = run_maintenance,
};

static int check_forgettable(const Config *config, const Target *target, Error *error)
{
    const char *name = target->name;
    const char *setting = !settings_entry(config->settings, name) ? NULL
                          : target->kind == KIND_DIR              ? "directories"
                                                                  : "etcd";
    if (setting || strings_contain(&config->expect, name))
        return error_set(error, -EBUSY, "the configuration names %s: take it out of `%s` and reload first", name,
                         setting ? setting : "expect");
    const Verdict *found = &target->results[CHECK_DAEMON].verdict;
    bool stopped = target->process.pid != 0 ? !process_is_running(&target->process)
                                            : found->reason == REASON_DOWN || found->reason == REASON_DORMANT;
    if (stopped)
        return 0;
    if (target->process.pid == 0 && found->level == LEVEL_UNKNOWN)
        return error_set(error, -EBUSY, "cannot tell whether %s is running: %s", name, found->message);
    return error_set(error, -EBUSY, "%s is running: stop it first, or list it under `ignore`", name);
}

static bool target_has_left(const Snapshot *snapshot, const void *name)
{
    return !snapshot_find(snapshot, name);
}

static int run_forget(Invocation *invocation)
{
    AUTO_CLIENT Client client = {.config = invocation->config};
    const Target *target = NULL;
    Error error = {0};
    if (find_target(&client, DEPTH_DAEMON, invocation->operands[0], &target, &error) < 0 ||
        check_forgettable(invocation->config, target, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);

    AUTO_FREE char *name = xstrdup(target->name);
    int r = control_forget(invocation->config->settings->state_dir, name);
    if (r < 0)
        return fail_on_state(invocation, r);
    if (!await_agent(&client, target_has_left, name))
        return EXIT_BAD;
    if (invocation->json) {
        cJSON *document = cJSON_CreateObject();
        json_add_text(document, "forgotten", name);
        command_print_json(document);
    } else {
        printf("%s is forgotten; it returns if its daemon runs again\n", name);
    }
    return EXIT_GOOD;
}

const Command forget_command = {
    .name = "forget",
    .operands = "TARGET",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "drop a decommissioned target",
    .description = "Drops a target that is gone for good, with its conditions and metrics. It returns only if\n"
                   "its daemon runs again. None of the daemon's files is touched.\n\n"
                   "  sudo storvigil forget osd.3",
    .prints = true,
    .run = run_forget,
};
