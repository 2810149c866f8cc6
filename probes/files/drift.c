#include "probes/files/drift.h"

#include <fcntl.h>
#include <inttypes.h>

#include "common/file.h"
#include "probes/host/notes.h"

static const char *const titles[] = {"binary", "configuration", "CA bundle", "peer CA bundle"};

static Verdict judge_inputs(const InputFacts inputs[INPUT_COUNT])
{
    AUTO_BUFFER Buffer changed = {0};
    for (Input input = 0; input < INPUT_COUNT; input++) {
        const InputFacts *facts = &inputs[input];
        if (facts->change == CHANGE_UNREADABLE)
            return verdict_cannot(facts->error, "read the daemon's %s %s", titles[input], facts->path);
        if (facts->change == CHANGE_REMOVED)
            return verdict(
                REASON_RESTART_PENDING,
                "the %s %s was removed after the daemon started: see that it can start again, then restart it",
                titles[input], facts->path);
        bool named = input == INPUT_PEER_CA && inputs[INPUT_SERVER_CA].change == CHANGE_CONTENT &&
                     text_equal(facts->path, inputs[INPUT_SERVER_CA].path);
        if (facts->change == CHANGE_CONTENT && !named)
            buffer_printf(&changed, "%sthe %s %s", changed.length > 0 ? " and " : "", titles[input], facts->path);
    }
    if (changed.length > 0)
        return verdict(REASON_RESTART_PENDING,
                       "%s changed after the daemon started: restart it once `storvigil safe-to-stop` agrees",
                       changed.data);

    /* Installers rewrite files with the same content all the time, so this is no ground for an alarm. */
    for (Input input = 0; input < INPUT_COUNT; input++)
        if (inputs[input].change == CHANGE_UNSEEN)
            return verdict(REASON_CURRENT,
                           "no change seen; but %s was written at %s, after the daemon started and before storvigil "
                           "first read it: restart the daemon if that changed its content",
                           inputs[input].path, TIMESTAMP(inputs[input].time));
    return verdict(REASON_CURRENT, "no change since the daemon started");
}

static Verdict skew(const char *own, const char *who, const char *name, const char *other)
{
    return verdict(REASON_VERSION_SKEW, "runs %s while %s%s runs %s: finish the upgrade, so that all run one version",
                   own, who, name, other);
}

Verdict drift_judge(const InputFacts inputs[INPUT_COUNT], const Subject *subject)
{
    Verdict worst = judge_inputs(inputs);
    const Report *report = &subject->target.report;
    if (!*report->version)
        return worst;
    if (*subject->other_version.version)
        return verdict_worse(worst,
                             skew(report->version, "", subject->other_version.name, subject->other_version.version));
    /* A member that does not answer may have been upgraded since it last gave its version. */
    EACH (member, &report->membership)
        if (!report->membership.stale && !member->self && member->healthy == TRUTH_TRUE && *member->version &&
            !text_equal(member->version, report->version))
            return verdict_worse(worst, skew(report->version, "member ", member->name, member->version));
    return worst;
}

/* The saved baseline if it is this process's, or else a new one. A pid and a start time recur after a reboot. */
static cJSON *baseline_of(const Process *process, cJSON *saved, cJSON *notes)
{
    AUTO_FREE char *boot = xstrdup(json_get_text(notes, "boot"));
    if (!boot && file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot) == 0)
        note_text(notes, "boot", boot);
    AUTO_FREE char *identity = xasprintf("%s %d %" PRIu64, boot ? boot : "", process->pid, process->start_ticks);
    cJSON *baseline = cJSON_GetObjectItemCaseSensitive(saved, "baseline");
    if (text_equal(json_get_text(baseline, "process"), identity))
        return baseline;
    baseline = note(saved, "baseline", cJSON_CreateObject());
    json_add_text(baseline, "process", identity);
    return baseline;
}

static bool applies(const Target *target)
{
    return target->kind != KIND_DIR && target->process.pid != 0;
}

static void run(const Subject *subject, Finding *finding)
{
    static const PlaceField fields[] = {
        [INPUT_CONFIG] = PLACE_CONFIG_FILE,
        [INPUT_SERVER_CA] = PLACE_SERVER_CA_FILE,
        [INPUT_PEER_CA] = PLACE_PEER_CA_FILE,
    };
    const Target *target = &subject->target;
    cJSON *baseline = baseline_of(&target->process, finding->saved, finding->notes);
    Usec started = elapsed(clock_wall(), process_age(&target->process));
    InputFacts inputs[INPUT_COUNT] = {drift_of_binary(&target->process, baseline, finding->notes)};
    for (Input input = INPUT_CONFIG; target->kind == KIND_ETCD && input < INPUT_COUNT; input++)
        inputs[input] = drift_of_file(input, target->place.at[fields[input]], started, baseline, finding->notes);
    finding->verdict = drift_judge(inputs, subject);
    /* A process that ends takes its /proc entries and its container's files along. */
    finding->absent = finding->verdict.level != LEVEL_OK && !process_is_running(&target->process);
}

const Check drift_check = {.applies = applies, .run = run};
