/* What lies in state_dir: the state file, and the operator's requests. */
#include <string.h>

#include "agent/collect/collector.h"
#include "tests/fuzz/fuzz.h"

/* What an agent that starts on this file would save, or NULL if it refuses the file. The loop never runs, and no
 * process is found, so nothing that the file names is dialled or watched. */
static char *load_and_save(const char *text, size_t length)
{
    AUTO_JSON cJSON *document = NULL;
    Error error = {0};
    if (json_parse(text, length, &document) < 0 || state_check(document, &error) < 0)
        return NULL;
    pretend_files((Part[PART_LIMIT]){0});
    CLEANUP(collector_clear)
    Collector collector = {.config = &(Config){.settings = &(Settings){.interval = SECOND}},
                           .once = true,
                           .events = cJSON_CreateArray(),
                           .discovery.inotify = -1,
                           .state = {.lock = -1, .boot_id = "this boot"}};
    state_from_json(&collector, document);
    EACH (target, &collector.snapshot.targets) {
        require_clean((*target)->name);
        REQUIRE(roster_find(&collector, (*target)->name) == watch_of(*target), (*target)->name);
        REQUIRE(target_is_live(*target) && !target_is_ready(*target), "a saved verdict is not a present one");
    }
    /* Not required to be clean: the checks' notes hold paths byte for byte. */
    AUTO_JSON cJSON *saved = state_to_json(&collector);
    return json_print(saved);
}

static bool fuzz_state(Part *parts)
{
    AUTO_FREE char *first = load_and_save(parts[0].text, parts[0].length);
    if (!first)
        return false;
    AUTO_FREE char *second = load_and_save(first, strlen(first));
    require_stable(first, second);
    return true;
}

static bool fuzz_control(Part *parts)
{
    CLEANUP(control_clear) Control control = {0};
    pretend_files(parts);
    REQUIRE(control_read("/state", &control) == 0, "a bad request must not hide the others");
    require_clean(control.problem.text);
    EACH (hold, &control.holds) {
        Maintenance maintenance = control_maintenance(&control, hold->target, SOME_TIME);
        require_clean(hold->target);
        require_clean(maintenance.reason);
        REQUIRE(maintenance.until == 0 || maintenance.until > SOME_TIME, "it has expired");
    }
    return control.holds.count > 0 && control.forgotten.count > 0;
}

const Parser state_parsers[] = {{"state", "state", fuzz_state}, {"state", "control", fuzz_control}, {0}};
