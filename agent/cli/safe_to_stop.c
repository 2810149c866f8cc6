#include <errno.h>
#include <stdio.h>

#include "agent/cli/client.h"
#include "agent/cli/command.h"
#include "agent/cli/stop.h"
#include "agent/cli/table.h"

#define DEFAULT_TIMEOUT (30 * MINUTE)
#define DEFAULT_CEPH_TIMEOUT (30 * SECOND)
/* Each round writes to the mons' logs, so a long wait slows down to the pace of Rook's probes. */
#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (10 * SECOND)

enum {
    OPTION_WAIT,
    OPTION_TIMEOUT,
    OPTION_CEPH_TIMEOUT
};

static const Option options[] = {
    [OPTION_WAIT] = {"wait", NULL, "ask again until the answer is yes"},
    [OPTION_TIMEOUT] = {"timeout", "DURATION", "with --wait: give up after this long; 30m by default"},
    [OPTION_CEPH_TIMEOUT] = {"ceph-timeout", "DURATION", "for each run of ceph.command; 30s by default"},
};

static bool has_voters(const Snapshot *snapshot)
{
    EACH (target, &snapshot->targets)
        if ((*target)->kind == KIND_MON || (*target)->kind == KIND_ETCD)
            return true;
    return false;
}

/* A voter that this pass missed would go unjudged. */
static int probe_again(Client *client, Error *error)
{
    int r = client_probe(client, DEPTH_DAEMON, NULL, error);
    if (r == 0 && client->snapshot->discovery_problem[0])
        return error_set(error, -EAGAIN, "the quorum cannot be judged: %s", client->snapshot->discovery_problem);
    return r;
}

static void ask(Client *client, Usec ceph_timeout, Answers *answers)
{
    const Settings *settings = client->config->settings;
    Error error = {0};
    int r = client_probe(client, DEPTH_ALL, NULL, &error);
    if (r == 0) {
        stop_judge_node(client->snapshot, answers);
        /* Those questions take seconds, and a quorum is worth only as much as it is fresh. */
        if (stop_ask_osds(client->snapshot, &settings->ceph.command, ceph_timeout, answers) &&
            has_voters(client->snapshot))
            r = probe_again(client, &error);
    }
    if (r < 0) {
        answer(answers, "node", SAFETY_UNKNOWN, "%s", error.text);
        return;
    }
    stop_dial_mons(client->snapshot, settings->timeout);
    stop_judge_quorum(client->snapshot, KIND_MON, answers);
    stop_judge_quorum(client->snapshot, KIND_ETCD, answers);
}

static void print_answers(const Answers *answers, bool json)
{
    static const Level levels[] = {
        [SAFETY_YES] = LEVEL_OK, [SAFETY_UNKNOWN] = LEVEL_UNKNOWN, [SAFETY_NO] = LEVEL_CRITICAL};
    static const char *const meanings[] = {[SAFETY_YES] = "this node may go down now",
                                           [SAFETY_UNKNOWN] = "cannot tell whether this node may go down",
                                           [SAFETY_NO] = "this node must stay up"};
    Safety worst = answers_worst(answers);
    AUTO_JSON cJSON *document = cJSON_CreateObject();
    json_add_text(document, "verdict", safety_name(worst));
    cJSON *reasons = json_add(document, "reasons", cJSON_CreateArray());
    AUTO_TABLE Table table = {.columns = 3, .level_column = 1};
    TABLE_ADD(&table, LEVEL_OK, "PART", "SAFE", "WHY");
    for (int safety = SAFETY_NO; safety >= SAFETY_YES; safety--)
        EACH (item, answers) {
            if ((int)item->safety != safety)
                continue;
            cJSON *reason = json_append_object(reasons);
            json_add_text(reason, "part", item->subject);
            json_add_text(reason, "verdict", safety_name(item->safety));
            json_add_text(reason, "message", item->message);
            TABLE_ADD(&table, levels[safety], item->subject, safety_name(item->safety), item->message);
        }
    if (json) {
        command_print_json(TAKE(document));
        return;
    }
    AUTO_BUFFER Buffer output = {0};
    table_write(&table, colour_is_wanted(), &output);
    printf("%s: %s\n\n%s", safety_name(worst), meanings[worst], buffer_text(&output));
}

/* Says what is being waited for, whenever that changes. */
static void note_obstacle(const Answers *answers, char **last)
{
    EACH (item, answers)
        if (item->safety == answers_worst(answers)) {
            if (!text_equal(*last, item->message))
                command_note("waiting: %s: %s", item->subject, item->message);
            text_replace(last, item->message);
            return;
        }
}

static int run_safe_to_stop(Invocation *invocation)
{
    bool waits = invocation->values[OPTION_WAIT] != NULL;
    Usec timeout = waits ? DEFAULT_TIMEOUT : 0, ceph_timeout = DEFAULT_CEPH_TIMEOUT;
    if (!command_duration(invocation, OPTION_TIMEOUT, 0, &timeout) ||
        !command_duration(invocation, OPTION_CEPH_TIMEOUT, MILLISECOND, &ceph_timeout))
        return EXIT_USAGE;
    if (!waits && invocation->values[OPTION_TIMEOUT])
        return command_fail(EXIT_USAGE, "--timeout goes with --wait");

    AUTO_CLIENT Client client = {.config = invocation->config};
    AUTO_FREE char *obstacle = NULL;
    Usec deadline = clock_monotonic() + timeout;
    for (Usec pause = FIRST_PAUSE;; pause = pause < LONGEST_PAUSE * 2 / 3 ? pause * 3 / 2 : LONGEST_PAUSE) {
        CLEANUP(answers_clear) Answers answers = {0};
        ask(&client, ceph_timeout, &answers);
        Usec left = elapsed(deadline, clock_monotonic());
        if (answers_worst(&answers) == SAFETY_YES || left == 0) {
            print_answers(&answers, invocation->json);
            return answers_worst(&answers) == SAFETY_YES ? EXIT_GOOD : EXIT_BAD;
        }
        note_obstacle(&answers, &obstacle);
        command_pause(pause < left ? pause : left);
    }
}

const Command safe_to_stop_command = {
    .name = "safe-to-stop",
    .summary = "say whether this node may go down now",
    .description = "Probes afresh, and says whether etcd and the mons would keep quorum without this node,\n"
                   "whether its OSDs may stop, and whether everything would come back. Only yes exits 0.\n"
                   "It is advice, not a lock: two nodes that ask at once can both be told yes.\n\n"
                   "  sudo storvigil safe-to-stop --wait && sudo reboot",
    .prints = true,
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_safe_to_stop,
};
