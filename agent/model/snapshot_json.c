/* The status document. */
#include <errno.h>

#include "agent/model/snapshot.h"
#include "agent/model/target_json.h"

cJSON *snapshot_to_json(const Snapshot *snapshot)
{
    cJSON *document = cJSON_CreateObject();
    json_add_text(document, "apiVersion", API_VERSION);
    json_add_text(document, "node", snapshot->node);
    json_add_text(document, "agentVersion", snapshot->agent_version);
    json_add_time(document, "observedAt", snapshot->observed_at);
    json_add_u64(document, "generation", snapshot->generation);
    json_add_bool(document, "firstPassOver", snapshot->first_pass_over);
    if (snapshot->discovery_problem[0])
        json_add_text(document, "discoveryProblem", snapshot->discovery_problem);
    if (snapshot->state_problem[0])
        json_add_text(document, "stateProblem", snapshot->state_problem);
    cJSON *reload = json_add(document, "reload", cJSON_CreateObject());
    json_add_u64(reload, "attempts", snapshot->reload.attempts);
    if (snapshot->reload.error[0])
        json_add_text(reload, "error", snapshot->reload.error);
    maintenance_add_json(document, &snapshot->maintenance);
    conditions_add_json(document, &snapshot->conditions);

    cJSON *targets = json_add(document, "targets", cJSON_CreateArray());
    EACH (target, &snapshot->targets)
        cJSON_AddItemToArray(targets, target_to_json(*target, FOR_STATUS));
    return document;
}

/* Two names can become one as they are cleaned and cut to size, and a bare "etcd" stands for any other etcd. */
static bool gives_way(const Target *target, const Target *next)
{
    return text_equal(target->name, next->name) ||
           (text_equal(target->name, kind_name(KIND_ETCD)) && next->kind == KIND_ETCD);
}

static void drop_namesakes(Snapshot *snapshot)
{
    size_t kept = 0;
    EACH (target, &snapshot->targets)
        if (target + 1 < snapshot->targets.items + snapshot->targets.count && gives_way(target[0], target[1])) {
            target_clear(*target);
            free(*target);
        } else {
            snapshot->targets.items[kept++] = *target;
        }
    snapshot->targets.count = kept;
}

int snapshot_from_json(const cJSON *document, Snapshot **ret)
{
    const cJSON *targets = json_get(document, "targets"), *reload = json_get(document, "reload"), *item = NULL;
    if (!text_equal(json_get_text(document, "apiVersion"), API_VERSION) || !cJSON_IsArray(targets) ||
        cJSON_GetArraySize(targets) > TARGET_LIMIT)
        return -EBADMSG;

    Snapshot *snapshot = NEW(Snapshot);
    TEXT_COPY(snapshot->node, json_get_text(document, "node"));
    TEXT_COPY(snapshot->agent_version, json_get_text(document, "agentVersion"));
    TEXT_COPY(snapshot->discovery_problem, json_get_text(document, "discoveryProblem"));
    TEXT_COPY(snapshot->state_problem, json_get_text(document, "stateProblem"));
    TEXT_COPY(snapshot->reload.error, json_get_text(reload, "error"));
    snapshot->reload.attempts = json_get_u64(reload, "attempts");
    snapshot->observed_at = json_get_time(document, "observedAt");
    snapshot->generation = json_get_u64(document, "generation");
    snapshot->first_pass_over = json_get_bool(document, "firstPassOver");
    snapshot->maintenance = maintenance_from_json(document);
    conditions_from_json(document, &snapshot->conditions);
    cJSON_ArrayForEach (item, targets) {
        AUTO_FREE Target *target = NEW(Target);
        if (target_from_json(item, target) == 0)
            *LIST_ADD(&snapshot->targets) = TAKE(target);
    }
    snapshot_sort(snapshot);
    drop_namesakes(snapshot);
    *ret = snapshot;
    return 0;
}
