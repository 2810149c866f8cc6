#include <stdio.h>

#include "agent/cli/stop.h"
#include "agent/model/endpoints.h"

const char *safety_name(Safety safety)
{
    return safety == SAFETY_YES ? "yes" : safety == SAFETY_NO ? "no" : "unknown";
}

void answer(Answers *answers, const char *subject, Safety safety, const char *format, ...)
{
    Answer *added = LIST_ADD(answers);
    added->subject = subject;
    added->safety = safety;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(added->message, sizeof(added->message), format, arguments);
    va_end(arguments);
    text_clean(added->message);
}

Safety answers_worst(const Answers *answers)
{
    Safety worst = SAFETY_YES;
    EACH (item, answers)
        worst = item->safety > worst ? item->safety : worst;
    return worst;
}

void answers_clear(Answers *answers)
{
    free(answers->items);
    *answers = (Answers){0};
}

static const char *subject_of(const Target *target)
{
    return target->kind == KIND_ETCD ? "etcd" : "mons";
}

static bool may_witness(const Target *target)
{
    return target->report.membership.count > 0 && !target->report.membership.stale &&
           target->results[CHECK_DAEMON].verdict.reason != REASON_LEARNER;
}

static bool in_one_cluster(const Target *a, const Target *b)
{
    return a == b || (a->kind == b->kind && *cluster_of(a) && text_equal(cluster_of(a), cluster_of(b)));
}

/* Whether `local` is that member of its cluster. One that has never listed the members is known by name or URL. */
static bool is_member(const Target *local, const Member *member)
{
    EACH (own, &local->report.membership)
        if (own->self)
            return own->id[0] ? text_equal(own->id, member->id) : text_equal(own->name, member->name);
    const char *id = text_after(text_after(local->name, kind_name(local->kind)), ".");
    return text_equal(id, member->name) || strings_contain(&member->urls, local->place.at[PLACE_URL]);
}

static bool is_stopping(const Snapshot *snapshot, const Target *witness, const Member *member)
{
    EACH (local, &snapshot->targets)
        if (in_one_cluster(*local, witness) && is_member(*local, member))
            return true;
    return member->self;
}

static void judge_list(const Snapshot *snapshot, const Target *witness, Answers *answers)
{
    bool etcd = witness->kind == KIND_ETCD, leads = false;
    size_t voters = 0, healthy = 0, untold = 0;
    AUTO_BUFFER Buffer stopping = {0}, doubts = {0};
    EACH (member, &witness->report.membership) {
        const char *name = member->name[0] ? member->name : member->id;
        if (!member->voter)
            continue;
        voters++;
        if (is_stopping(snapshot, witness, member)) {
            buffer_join(&stopping, ", ", name);
            leads |= member->leader;
        } else if (member->healthy == TRUTH_TRUE) {
            healthy++;
        } else {
            untold += member->healthy == TRUTH_UNKNOWN;
            buffer_printf(&doubts, "; %s %s", name,
                          member->healthy == TRUTH_UNKNOWN ? "could not be asked"
                          : etcd                           ? "is not healthy"
                                                           : "is down or out of quorum");
        }
    }
    /* A mon that was skipped for its address still counts towards the quorum. */
    if (!etcd)
        EACH (problem, &witness->report.membership.problems) {
            voters++;
            untold++;
            buffer_printf(&doubts, "; %s", *problem);
        }
    size_t needed = voters / 2 + 1;
    Safety safety = healthy >= needed ? SAFETY_YES : healthy + untold >= needed ? SAFETY_UNKNOWN : SAFETY_NO;
    answer(answers, subject_of(witness), safety, "without %s, %zu of %zu %s would be left, and quorum needs %zu%s%s",
           stopping.length > 0 ? stopping.data : witness->name, healthy, voters, etcd ? "voters" : "mons", needed,
           buffer_text(&doubts), leads && safety == SAFETY_YES ? "; the leader is here, so expect an election" : "");
}

/* For a member that no fresh list accounts for. */
static void judge_alone(const Target *target, Answers *answers)
{
    const Verdict *found = &target->results[CHECK_DAEMON].verdict;
    const char *subject = subject_of(target);
    if (found->reason == REASON_DOWN)
        answer(answers, subject, SAFETY_YES, "%s is down already, so no vote is lost", target->name);
    else if (found->reason == REASON_LEARNER)
        answer(answers, subject, SAFETY_YES, "%s is a learner, and has no vote", target->name);
    else if (found->reason == REASON_NO_QUORUM || found->reason == REASON_STALLED || reason_is_progress(found->reason))
        answer(answers, subject, SAFETY_NO, "%s is not in a working quorum; it is %s: %s", target->name,
               reason_name(found->reason), found->message);
    else
        answer(answers, subject, SAFETY_UNKNOWN, "%s has not listed the other members; it is %s: %s", target->name,
               reason_name(found->reason), found->message);
}

/* The local member whose list speaks for the cluster of `target`. A list from outside the quorum may be old. */
static const Target *find_witness(const Snapshot *snapshot, const Target *target)
{
    const Target *witness = NULL;
    EACH (other, &snapshot->targets)
        if (in_one_cluster(*other, target) && may_witness(*other) &&
            (!witness || (target_is_ready(*other) && !target_is_ready(witness))))
            witness = *other;
    return witness;
}

void stop_judge_quorum(const Snapshot *snapshot, Kind kind, Answers *answers)
{
    EACH (item, &snapshot->targets) {
        const Target *target = *item;
        if (target->kind != kind || target_is_dormant(target))
            continue;
        const Target *witness = find_witness(snapshot, target);
        if (!witness)
            judge_alone(target, answers);
        else if (witness == target)
            judge_list(snapshot, witness, answers);
    }
}

void stop_judge_node(const Snapshot *snapshot, Answers *answers)
{
    const Condition *upgradeable = condition_find(&snapshot->conditions, "Upgradeable");
    if (snapshot->discovery_problem[0])
        answer(answers, "node", SAFETY_UNKNOWN, "targets may be missing: %s", snapshot->discovery_problem);
    else if (snapshot->targets.count == 0)
        answer(answers, "node", SAFETY_YES, "there is no etcd or Ceph here");
    if (snapshot->targets.count == 0)
        return;
    EACH (target, &snapshot->targets)
        if (target_is_dormant(*target) && (*target)->disputed_by != 0)
            answer(answers, "node", SAFETY_UNKNOWN,
                   "process %d may be %s, but is not root's or a daemon account's; if it is, set `owner`",
                   (*target)->disputed_by, (*target)->name);
    if (upgradeable && upgradeable->status == TRUTH_TRUE)
        answer(answers, "node", SAFETY_YES, "nothing was found that would keep a daemon from starting again");
    else if (upgradeable && upgradeable->status == TRUTH_FALSE)
        answer(answers, "node", SAFETY_NO, "not everything would come back: %s", upgradeable->message);
    else
        answer(answers, "node", SAFETY_UNKNOWN, "cannot tell whether everything would come back: %s",
               upgradeable ? upgradeable->message : "see `storvigil check`");
}
