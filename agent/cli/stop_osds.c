/* An OSD's socket cannot say whether it may stop: only the mgr knows, and that takes the `ceph` command. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "agent/cli/child.h"
#include "agent/cli/stop.h"
#include "agent/model/endpoints.h"

#define SUBJECT "osds"
/* This word of `ceph.command` becomes the fsid. */
#define FSID_WORD "{fsid}"
/* Each run of `ceph` takes half a second and 50 MiB. */
#define RUNS_AT_ONCE 8
#define NAMES_SHOWN 12

typedef struct Inquiry {
    const Strings *command;
    Usec timeout;
    const char *fsid;
    Strings osds; /* numbers */
    Buffer names; /* "osd.1, osd.4" */
} Inquiry;

typedef struct Run {
    Child child;
    int failure; /* to start it */
    char *question;
} Run;

static void run_clear(Run *run)
{
    child_clear(&run->child);
    free(run->question);
    *run = (Run){0};
}

static void run_start(Run *run, const Inquiry *inquiry, const char *group, const char *verb, char *const *operands,
                      size_t operand_count)
{
    AUTO_STRINGS Strings words = {0};
    EACH (word, inquiry->command)
        strings_add(&words, text_equal(*word, FSID_WORD) ? inquiry->fsid : *word);
    strings_add(&words, group);
    strings_add(&words, verb);
    for (size_t i = 0; i < operand_count; i++)
        strings_add(&words, operands[i]);
    strings_add(&words, "--format");
    strings_add(&words, "json");
    /* The command's own options are left out of messages: they may hold a key. */
    run->question = xasprintf("`%s %s %s`", words.items[0], group, verb);
    run->failure = child_start(&run->child, &words);
}

static const char *last_line(Buffer *text)
{
    const char *all = text->data ? text_trim(text->data) : "", *newline = strrchr(all, '\n');
    return newline ? newline + 1 : all;
}

/* `*reply` is set if the output is JSON, whatever the exit status. -EBUSY is Ceph's own "no". */
static int run_finish(Run *run, const Inquiry *inquiry, cJSON **reply, Error *error)
{
    Child *child = &run->child;
    int r = run->failure < 0 ? run->failure : child_finish(child, inquiry->timeout);
    if (r == -ETIMEDOUT)
        return error_set(error, r, "%s gave no answer in %s: are the mons in quorum, and is a mgr active?",
                         run->question, DURATION(inquiry->timeout));
    if (r == -EFBIG)
        return error_set(error, r, "%s printed more than %s", run->question, BYTES(CHILD_OUTPUT_LIMIT));
    if (r < 0)
        return error_set(error, -EIO, "cannot run %s: %s", run->question, errno_text(r));
    r = json_parse(buffer_text(&child->output), child->output.length, reply);
    if (child->status == EBUSY || child->status == EAGAIN)
        return error_set(error, -child->status, "%.400s", last_line(&child->errors));
    if (child->status != 0)
        return error_set(error, -EIO,
                         "%s failed with status %d (%.200s): set ceph.command to one that reaches the cluster",
                         run->question, child->status, last_line(&child->errors));
    if (r < 0)
        return error_set(error, r, "what %s printed is %s", run->question, r == -E2BIG ? "too large" : "not JSON");
    return 0;
}

static int read_osd_map(const Inquiry *inquiry, cJSON **map, Error *error)
{
    CLEANUP(run_clear) Run run = {0};
    run_start(&run, inquiry, "osd", "dump", NULL, 0);
    if (run_finish(&run, inquiry, map, error) < 0)
        return -EIO;
    const char *fsid = json_get_text(*map, "fsid");
    if (!fsid || strcasecmp(fsid, inquiry->fsid) != 0)
        return error_set(error, -EIO,
                         "ceph.command reaches the cluster %.40s, but they belong to %s: change the setting",
                         fsid ? fsid : "(no fsid)", inquiry->fsid);
    return 0;
}

static int ask_ceph(const Inquiry *inquiry, Error *error)
{
    CLEANUP(run_clear) Run run = {0};
    AUTO_JSON cJSON *reply = NULL;
    run_start(&run, inquiry, "osd", "ok-to-stop", inquiry->osds.items, inquiry->osds.count);
    int r = run_finish(&run, inquiry, &reply, error);
    if (r == -EAGAIN)
        return error_set(error, r, "the mgr does not know the state of every PG yet: ask again in a moment");
    if (r == -EBUSY)
        return error_set(error, r, "Ceph says: %s", error->text[0] ? error->text : "it is not safe");
    if (r == 0 && cJSON_IsFalse(json_get(reply, "ok_to_stop")))
        return error_set(error, -EBUSY, "Ceph says that it is not safe");
    /* Early releases of Ceph 16 say yes by their exit status alone. */
    return r == -EBADMSG ? 0 : r;
}

static int count_pgs(const Inquiry *inquiry, PgCensus *census, Error *error)
{
    Run runs[RUNS_AT_ONCE] = {0};
    size_t started = 0;
    int r = 0;
    for (size_t done = 0; r == 0 && done < inquiry->osds.count; done++) {
        for (; started < inquiry->osds.count && started < done + RUNS_AT_ONCE; started++)
            run_start(&runs[started % RUNS_AT_ONCE], inquiry, "pg", "ls-by-osd", &inquiry->osds.items[started], 1);
        Run *run = &runs[done % RUNS_AT_ONCE];
        AUTO_JSON cJSON *listing = NULL;
        if (run_finish(run, inquiry, &listing, error) < 0)
            r = -EIO;
        else if (pg_census_add(census, listing) < 0)
            r = error_set(error, -EIO, "%s gave PGs that cannot be judged yet: ask again in a moment", run->question);
        run_clear(run);
    }
    for (size_t i = 0; i < RUNS_AT_ONCE; i++)
        run_clear(&runs[i]);
    strings_sort_unique(&census->seen);
    strings_sort_unique(&census->endangered);
    return r;
}

static void inquire(const Inquiry *inquiry, Answers *answers)
{
    AUTO_JSON cJSON *map = NULL;
    Error error = {0};
    int r = read_osd_map(inquiry, &map, &error);
    if (r == 0)
        r = ask_ceph(inquiry, &error);
    CLEANUP(pg_census_clear) PgCensus census = {.stopping = &inquiry->osds, .osd_map = map};
    if (r == 0)
        r = count_pgs(inquiry, &census, &error);

    const char *names = buffer_text(&inquiry->names);
    if (census.endangered.count > 0)
        answer(answers, SUBJECT, SAFETY_NO,
               "%s may not stop, although Ceph says so: %zu of %zu PGs would become inactive; %s", names,
               census.endangered.count, census.seen.count, census.example);
    else if (r == -EBUSY)
        answer(answers, SUBJECT, SAFETY_NO, "%s may not stop. %s", names, error.text);
    else if (r < 0)
        answer(answers, SUBJECT, SAFETY_UNKNOWN, "cannot tell whether %s may stop: %s", names, error.text);
    else if (census.seen.count == 0)
        answer(answers, SUBJECT, SAFETY_YES, "%s may stop: Ceph says so, and no PG is served from here", names);
    else
        answer(answers, SUBJECT, SAFETY_YES, "%s may stop: Ceph says so, and %zu of %zu PGs keep their min_size", names,
               census.seen.count, census.seen.count);
}

static void inquiry_clear(Inquiry *inquiry)
{
    strings_clear(&inquiry->osds);
    buffer_clear(&inquiry->names);
}

/* The OSD's number, which the caller frees; NULL if it has none, or if its cluster is not known. Both go into a
 * command line, and a socket's name can be anything. */
static char *number_of(const Target *osd)
{
    const char *id = osd->name + strlen("osd."), *fsid = cluster_of(osd);
    size_t digits = strspn(id, "0123456789");
    bool known = *fsid && *fsid != '-' && !fsid[strspn(fsid, "0123456789abcdefABCDEF-")];
    return known && digits > 0 && (id[digits] == '\0' || id[digits] == '@') ? xstrndup(id, digits) : NULL;
}

static bool is_at_stake(const Target *target)
{
    return target->kind == KIND_OSD && !target_is_dormant(target);
}

static bool is_down(const Target *target)
{
    return target->results[CHECK_DAEMON].verdict.reason == REASON_DOWN;
}

/* Those that are down are asked about too: the cluster may still be counting on them. */
static void gather(const Snapshot *snapshot, Inquiry *inquiry)
{
    EACH (target, &snapshot->targets) {
        AUTO_FREE char *number = is_at_stake(*target) ? number_of(*target) : NULL;
        if (number && text_equal(cluster_of(*target), inquiry->fsid)) {
            strings_add(&inquiry->osds, number);
            if (inquiry->osds.count <= NAMES_SHOWN)
                buffer_join(&inquiry->names, ", ", (*target)->name);
        }
    }
    if (inquiry->osds.count > NAMES_SHOWN)
        buffer_printf(&inquiry->names, " and %zu more", inquiry->osds.count - NAMES_SHOWN);
}

bool stop_ask_osds(const Snapshot *snapshot, const Strings *command, Usec timeout, Answers *answers)
{
    AUTO_STRINGS Strings asked = {0};
    EACH (item, &snapshot->targets) {
        const Target *osd = *item;
        if (!is_at_stake(osd))
            continue;
        AUTO_FREE char *number = number_of(osd);
        if (is_down(osd) && !number) {
            answer(answers, SUBJECT, SAFETY_YES, "%s is down already", osd->name);
        } else if (!number) {
            answer(answers, SUBJECT, SAFETY_UNKNOWN, "%s has not said which OSD of which cluster it is: %s", osd->name,
                   osd->results[CHECK_DAEMON].verdict.message);
        } else if (!strings_contain(&asked, cluster_of(osd))) {
            CLEANUP(inquiry_clear) Inquiry inquiry = {.command = command, .timeout = timeout, .fsid = cluster_of(osd)};
            gather(snapshot, &inquiry);
            inquire(&inquiry, answers);
            strings_add(&asked, inquiry.fsid);
        }
    }
    return asked.count > 0;
}
