/* storvigil chown: repairs the owner of a target's directories, or of named ones. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/cli/command.h"
#include "agent/cli/report.h"
#include "agent/collect/collect.h"
#include "common/file.h"
#include "probes/ownership/lock.h"
#include "probes/ownership/plan.h"
#include "probes/ownership/walk.h"

#define JSON_ENTRY_LIMIT 1000
#define PROGRESS_INTERVAL (200 * MILLISECOND)

enum {
    OPTION_OWNER,
    OPTION_DRY_RUN
};

static const Option options[] = {
    [OPTION_OWNER] = {"owner", "USER:GROUP", "give each PATH to this owner, in names or numbers"},
    [OPTION_DRY_RUN] = {"dry-run", NULL, "list what would change, and change nothing"},
};

typedef struct Repair {
    LIST(Tree) trees;
    Owner owner;
    bool dry_run;
    const Tree *tree; /* the one being walked */
    Tally tally;
    uint64_t examined_before; /* in earlier trees */
    cJSON *entries;           /* NULL without --json */
    uint64_t listed[BUCKET_COUNT];
    bool on_terminal, progress_shown;
    Usec progress_due;
} Repair;

static void repair_clear(Repair *repair)
{
    EACH (tree, &repair->trees)
        tree_clear(tree);
    free(repair->trees.items);
    cJSON_Delete(repair->entries);
}

static int open_paths(Repair *repair, const Invocation *invocation)
{
    Error error;
    if (owner_parse(invocation->values[OPTION_OWNER], &repair->owner, &error) < 0)
        return command_fail(EXIT_USAGE, "--owner: %s", error.text);
    for (size_t i = 0; i < invocation->operand_count; i++)
        if (tree_open_named(invocation->operands[i], repair->owner, LIST_ADD(&repair->trees), &error) < 0)
            return command_fail(EXIT_USAGE, "%s; nothing was changed", error.text);
    return EXIT_GOOD;
}

static int open_plan(Repair *repair, const Target *target, const Settings *settings)
{
    const char *data = target->place.at[PLACE_DATA_DIR];
    if (!data)
        return command_fail(EXIT_BAD, "%s has no known data directory; use --owner USER:GROUP PATH", target->name);
    AUTO_PLAN Plan plan;
    int r = plan_make(target, settings, &plan);
    if (r == -EDOM)
        return command_fail(EXIT_USAGE, "%s is a system directory; nothing was changed", data);
    if (r == -ENOMEDIUM)
        return command_fail(EXIT_BAD, "nothing is mounted on %s, which /etc/fstab lists; nothing was changed", data);
    if (r < 0)
        return command_fail(EXIT_BAD, "cannot open %s: %s", data, errno_text(r));
    if (plan.basis == BASIS_UNKNOWN)
        return command_fail(EXIT_BAD, "the owner of %s is unknown; configure it, or use --owner USER:GROUP %s",
                            target->name, data);
    plan_open(&plan, target, settings);
    repair->owner = plan.owner;
    for (size_t i = 0; i < plan.count; i++)
        *LIST_ADD(&repair->trees) = plan.trees[i];
    plan.count = 0;
    return EXIT_GOOD;
}

static int open_target(Repair *repair, const Invocation *invocation)
{
    const char *name = invocation->operands[0];
    if (invocation->operand_count > 1 || strchr(name, '/'))
        return command_fail(EXIT_USAGE, "give one target, or --owner USER:GROUP and paths");
    Error error;
    Snapshot *snapshot = NULL;
    if (collect_once(invocation->config, DEPTH_DISCOVERY, name, &snapshot, &error) < 0)
        return command_fail(EXIT_BAD, "%s", error.text);
    int status = EXIT_BAD;
    if (snapshot->targets.count == 1) {
        status = open_plan(repair, snapshot->targets.items[0], invocation->config->settings);
    } else {
        report_no_target(snapshot, name, &error);
        command_fail(status, "%s; `storvigil check` lists the targets", error.text);
    }
    snapshot_free(snapshot);
    return status;
}

static void hide_progress(Repair *repair)
{
    if (repair->progress_shown)
        fputs("\r\033[K", stderr);
    repair->progress_shown = false;
}

static bool show_progress(void *context, uint64_t examined)
{
    Repair *repair = context;
    Usec now = clock_monotonic();
    if (now >= repair->progress_due) {
        fprintf(stderr, "\r%" PRIu64 " examined", repair->examined_before + examined);
        repair->progress_shown = true;
        repair->progress_due = now + PROGRESS_INTERVAL;
    }
    return true;
}

static void list_entry(void *context, const Incident *incident, const char *path)
{
    static const char *const outcomes[] = {"would change", "skipped", "failed"};
    Repair *repair = context;
    Bucket bucket = fate_bucket(incident->fate);
    if (repair->entries && repair->listed[bucket]++ >= JSON_ENTRY_LIMIT)
        return;
    AUTO_FREE char *why = NULL;
    if (incident->fate == FATE_WRONG)
        why = xasprintf("owned by %s", OWNER_TEXT(incident->owner));
    else
        why = xstrdup(incident->fate == FATE_REFUSED ? repair->tree->refusal.text
                                                     : fate_text(incident->fate, incident->code));
    if (repair->entries) {
        cJSON *entry = json_append_object(repair->entries);
        json_add_text(entry, "path", path);
        json_add_text(entry, "outcome", outcomes[bucket]);
        json_add_text(entry, "why", why);
        return;
    }
    AUTO_FREE char *line = xasprintf("%s %s: %s", outcomes[bucket], path, why);
    hide_progress(repair);
    puts(text_clean(line));
}

static void walk_trees(Repair *repair)
{
    const WalkOptions walk = {
        .repair = !repair->dry_run,
        .predict = true,
        .report = list_entry,
        .proceed = repair->on_terminal ? show_progress : NULL,
        .context = repair,
    };
    EACH (tree, &repair->trees) {
        AUTO_TREE_LOCK TreeLock lock = repair->dry_run ? (TreeLock){.fd = -1} : tree_lock_open(tree);
        tree_lock_seize(&lock);
        repair->tree = tree;
        repair->examined_before = repair->tally.examined;
        tree_walk(tree, &walk, &repair->tally);
    }
    hide_progress(repair);
}

static void print_json(Repair *repair)
{
    static const char *const keys[] = {"changed", "skipped", "failed"};
    cJSON *document = cJSON_CreateObject();
    bool truncated = false;
    json_add_text(document, "owner", OWNER_TEXT(repair->owner));
    json_add_bool(document, "dryRun", repair->dry_run);
    json_add_u64(document, "examined", repair->tally.examined);
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        json_add_u64(document, keys[i], repair->tally.buckets[i]);
        truncated = truncated || repair->listed[i] > JSON_ENTRY_LIMIT;
    }
    json_add(document, "entries", TAKE(repair->entries));
    json_add_bool(document, "truncated", truncated);
    command_print_json(document);
}

static void print_summary(const Repair *repair)
{
    const uint64_t *counts = repair->tally.buckets;
    if (repair->trees.count == 0)
        puts("the daemon runs as root, so any owner will do");
    else
        printf("%" PRIu64 " examined, %" PRIu64 " %s to %s, %" PRIu64 " skipped, %" PRIu64 " failed\n",
               repair->tally.examined, counts[BUCKET_CHANGED], repair->dry_run ? "would change" : "changed",
               OWNER_TEXT(repair->owner), counts[BUCKET_SKIPPED], counts[BUCKET_FAILED]);
}

static int run(Invocation *invocation)
{
    CLEANUP(repair_clear)
    Repair repair = {
        .dry_run = invocation->values[OPTION_DRY_RUN] != NULL,
        .entries = invocation->json ? cJSON_CreateArray() : NULL,
        .on_terminal = isatty(STDERR_FILENO),
    };
    int status = invocation->values[OPTION_OWNER] ? open_paths(&repair, invocation) : open_target(&repair, invocation);
    if (status != EXIT_GOOD)
        return status;
    walk_trees(&repair);
    if (invocation->json)
        print_json(&repair);
    else
        print_summary(&repair);
    if (repair.tally.buckets[BUCKET_FAILED] == 0)
        return EXIT_GOOD;
    return geteuid() == 0 ? EXIT_BAD : command_fail(EXIT_BAD, "changing owners takes root");
}

const Command chown_command = {
    .name = "chown",
    .operands = "TARGET | --owner USER:GROUP PATH...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "repair the ownership of a target's directories, or of paths",
    .description = "Changes only what has the wrong owner, and nothing outside the tree: it follows no link, enters\n"
                   "no mount, and leaves device nodes and files that have a hard link elsewhere. It lists what it\n"
                   "skipped or failed at. It needs no agent, and works whether or not `repair` is on.\n"
                   "\n"
                   "  storvigil chown osd.3\n"
                   "  storvigil chown --dry-run --owner etcd:etcd /srv/etcd-backups",
    .prints = true,
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run,
};
