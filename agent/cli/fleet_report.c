#include <stdio.h>
#include <string.h>

#include "agent/cli/fleet.h"
#include "agent/cli/report.h"
#include "agent/cli/table.h"
#include "agent/model/endpoints.h"
#include "agent/model/target_json.h"

/* Of one node; more than that is no real node's. */
#define VERSION_LIMIT 64
#define NAMES_SHOWN 3

static void add_version(Fleet *fleet, size_t first, const char *family, const char *id, const char *version)
{
    if (!*version || fleet->versions.count - first >= VERSION_LIMIT)
        return;
    AUTO_FREE char *cluster = xasprintf("%s%s%s", family, *id ? " " : "", id);
    for (size_t i = first; i < fleet->versions.count; i++)
        if (text_equal(fleet->versions.items[i].cluster, cluster) &&
            text_equal(fleet->versions.items[i].version, version))
            return;
    const char *node = fleet->nodes.items[fleet->nodes.count - 1].name;
    *LIST_ADD(&fleet->versions) = (FleetVersion){TAKE(cluster), xstrdup(version), node};
}

void fleet_add(Fleet *fleet, const char *url, const Snapshot *snapshot)
{
    Assessment assessment = report_assess(snapshot, NULL);
    FleetNode *node = LIST_ADD(&fleet->nodes);
    *node = (FleetNode){.url = xstrdup(url),
                        .name = xstrdup(snapshot->node[0] ? snapshot->node : url),
                        .level = assessment.level,
                        .good = assessment.good,
                        .in_maintenance = snapshot->maintenance.on,
                        .targets = assessment.targets,
                        .not_ready = assessment.not_ready,
                        .summary = xstrdup(assessment.summary),
                        .cause = xstrdup(assessment.cause),
                        .conditions = cJSON_CreateObject()};
    conditions_add_json(node->conditions, &snapshot->conditions);

    size_t first = fleet->versions.count;
    add_version(fleet, first, "storvigil", "", snapshot->agent_version);
    /* What a dead daemon last ran says nothing of what it will run next. */
    EACH (target, &snapshot->targets)
        if (target_is_live(*target) && !target_is_dormant(*target))
            add_version(fleet, first, (*target)->kind == KIND_ETCD ? "etcd" : "ceph", cluster_of(*target),
                        (*target)->report.version);
}

void fleet_add_unreachable(Fleet *fleet, const char *url, const char *why)
{
    *LIST_ADD(&fleet->nodes) = (FleetNode){
        .url = xstrdup(url), .level = LEVEL_UNKNOWN, .summary = xstrdup("unreachable"), .cause = xstrdup(why)};
}

static const char *label_of(const FleetNode *node)
{
    return node->name ? node->name : node->url;
}

static int compare_nodes(const void *a, const void *b)
{
    const FleetNode *first = a, *second = b;
    int order = level_severity(second->level) - level_severity(first->level);
    if (order == 0)
        order = first->good - second->good;
    if (order == 0)
        order = strverscmp(label_of(first), label_of(second));
    return order != 0 ? order : strverscmp(first->url, second->url);
}

static int compare_versions(const void *a, const void *b)
{
    const FleetVersion *first = a, *second = b;
    int order = strcmp(first->cluster, second->cluster);
    if (order == 0)
        order = strverscmp(first->version, second->version);
    return order != 0 ? order : strverscmp(first->node, second->node);
}

bool fleet_conclude(Fleet *fleet)
{
    if (fleet->nodes.count > 0)
        qsort(fleet->nodes.items, fleet->nodes.count, sizeof(FleetNode), compare_nodes);
    if (fleet->versions.count > 0)
        qsort(fleet->versions.items, fleet->versions.count, sizeof(FleetVersion), compare_versions);
    EACH (node, &fleet->nodes)
        if (!node->good)
            return false;
    return true;
}

/* [{"cluster": …, "versions": {VERSION: [NODE…]}}] for each cluster that has several. */
static cJSON *skew_to_json(const Fleet *fleet)
{
    cJSON *skew = cJSON_CreateArray();
    const FleetVersion *all = fleet->versions.items;
    for (size_t first = 0, end = 0; first < fleet->versions.count; first = end) {
        while (end < fleet->versions.count && text_equal(all[end].cluster, all[first].cluster))
            end++;
        if (text_equal(all[first].version, all[end - 1].version))
            continue;
        cJSON *item = json_append_object(skew), *nodes = NULL;
        json_add_text(item, "cluster", all[first].cluster);
        cJSON *versions = json_add(item, "versions", cJSON_CreateObject());
        for (size_t i = first; i < end; i++) {
            if (i == first || !text_equal(all[i].version, all[i - 1].version))
                nodes = cJSON_AddArrayToObject(versions, all[i].version);
            cJSON_AddItemToArray(nodes, cJSON_CreateString(all[i].node));
        }
    }
    return skew;
}

static void write_skew(const Fleet *fleet, Buffer *output)
{
    AUTO_JSON cJSON *skew = skew_to_json(fleet);
    const cJSON *item = NULL, *nodes = NULL;
    cJSON_ArrayForEach (item, skew) {
        buffer_printf(output, "\nversion skew in %s:\n", json_get_text(item, "cluster"));
        const cJSON *versions = json_get(item, "versions");
        cJSON_ArrayForEach (nodes, versions) {
            int count = cJSON_GetArraySize(nodes);
            buffer_printf(output, "  %s on ", nodes->string);
            for (int i = 0; i < count && i < NAMES_SHOWN; i++)
                buffer_printf(output, "%s%s", i > 0 ? ", " : "", cJSON_GetStringValue(cJSON_GetArrayItem(nodes, i)));
            if (count > NAMES_SHOWN)
                buffer_printf(output, " and %d more", count - NAMES_SHOWN);
            buffer_puts(output, "\n");
        }
    }
}

void fleet_write(const Fleet *fleet, bool colour, Buffer *output)
{
    size_t unreachable = 0, troubled = 0;
    AUTO_TABLE Table table = {.columns = 4, .level_column = 1};
    TABLE_ADD(&table, LEVEL_OK, "NODE", "LEVEL", "READY", "WHY");
    EACH (node, &fleet->nodes) {
        unreachable += !node->name;
        troubled += node->name && node->level != LEVEL_OK;
        char ready[2 * FIGURE_SIZE] = "-";
        if (node->name)
            snprintf(ready, sizeof(ready), "%zu/%zu", node->targets - node->not_ready, node->targets);
        AUTO_FREE char *why = xasprintf("%s%s", node->in_maintenance ? "(in maintenance) " : "",
                                        *node->cause ? node->cause : node->summary);
        TABLE_ADD(&table, node->level, label_of(node), node->name ? level_name(node->level) : "unreachable", ready,
                  why);
    }
    buffer_printf(output, "%zu %s: %zu ok", fleet->nodes.count, fleet->nodes.count == 1 ? "node" : "nodes",
                  fleet->nodes.count - troubled - unreachable);
    if (troubled > 0)
        buffer_printf(output, ", %zu %s attention", troubled, troubled == 1 ? "needs" : "need");
    if (unreachable > 0)
        buffer_printf(output, ", %zu unreachable", unreachable);
    buffer_puts(output, "\n\n");
    table_write(&table, colour, output);
    write_skew(fleet, output);
}

cJSON *fleet_to_json(const Fleet *fleet)
{
    cJSON *document = cJSON_CreateObject(), *nodes = json_add(document, "nodes", cJSON_CreateArray());
    EACH (node, &fleet->nodes) {
        cJSON *item = node->conditions ? cJSON_Duplicate(node->conditions, true) : cJSON_CreateObject();
        cJSON_AddItemToArray(nodes, item);
        json_add_text(item, "url", node->url);
        json_add_text(item, "node", node->name);
        json_add_bool(item, "reachable", node->name != NULL);
        json_add_text(item, "level", level_name(node->level));
        json_add_text(item, "summary", node->summary);
        json_add_text(item, "message", node->cause);
        if (node->name) {
            json_add_u64(item, "targets", node->targets);
            json_add_u64(item, "notReady", node->not_ready);
            json_add_bool(item, "maintenance", node->in_maintenance);
        }
    }
    json_add(document, "versionSkew", skew_to_json(fleet));
    return document;
}

void fleet_clear(Fleet *fleet)
{
    EACH (node, &fleet->nodes) {
        free(node->url);
        free(node->name);
        free(node->summary);
        free(node->cause);
        cJSON_Delete(node->conditions);
    }
    EACH (version, &fleet->versions) {
        free(version->cluster);
        free(version->version);
    }
    free(fleet->nodes.items);
    free(fleet->versions.items);
    *fleet = (Fleet){0};
}
