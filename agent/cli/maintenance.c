#include <stdio.h>
#include <string.h>

#include "agent/cli/report.h"
#include "agent/cli/request.h"
#include "agent/model/control.h"
#include "agent/model/target_json.h"

enum {
    OPTION_REASON,
    OPTION_FOR
};

static const Option options[] = {
    [OPTION_REASON] = {"reason", "TEXT", "shown in the status, for whoever comes next"},
    [OPTION_FOR] = {"for", "DURATION", "end by itself after this long"},
};

static bool parse_maintenance(const Invocation *invocation, Maintenance *maintenance)
{
    const char *state = invocation->operands[0], *reason = invocation->values[OPTION_REASON];
    bool on = text_equal(state, "on"), timed = invocation->values[OPTION_FOR] != NULL;
    Usec length = 0;
    if (!command_duration(invocation, OPTION_FOR, MILLISECOND, &length))
        return false;
    if (!on && !text_equal(state, "off")) {
        command_note("maintenance needs on or off, not \"%s\"", state);
    } else if (!on && (reason || timed)) {
        command_note("--reason and --for go with `maintenance on`");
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
        return request_fail(invocation, r);

    /* Maintenance can be ended for a target that has left. An empty name, as from an unset variable, is no target. */
    AUTO_CLIENT Client client = {.config = invocation->config};
    if (name && (maintenance.on || !*name || !control_own_maintenance(&control, name, 0).on)) {
        const Target *found = NULL;
        Error error = {0};
        if (request_target(&client, DEPTH_DISCOVERY, name, &found, &error) < 0)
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
        return request_fail(invocation, r);
    if (control.problem.text[0])
        command_note("%s", control.problem.text);
    if (!request_await(&client, maintenance_is_shown, &(Expectation){&control, target}))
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
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_maintenance,
};
