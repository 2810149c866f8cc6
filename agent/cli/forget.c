#include <errno.h>
#include <stdio.h>

#include "agent/cli/request.h"
#include "agent/model/control.h"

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
    if (request_target(&client, DEPTH_DAEMON, invocation->operands[0], &target, &error) < 0 ||
        check_forgettable(invocation->config, target, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);

    AUTO_FREE char *name = xstrdup(target->name);
    int r = control_forget(invocation->config->settings->state_dir, name);
    if (r < 0)
        return request_fail(invocation, r);
    if (!request_await(&client, target_has_left, name))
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
