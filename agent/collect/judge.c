#include "agent/collect/judge.h"

#define REFUSALS_UNTIL_DOWN 5
#define IDLE_PATIENCE 10
/* An idle daemon's timers take about 1% of a core. */
#define NEARLY_IDLE_PERCENT 5

void effort_add(Effort *effort, const Activity *sample, Usec now, const Settings *settings)
{
    if (effort->sampled) {
        Usec span = elapsed(now, effort->sampled_at);
        /* Twice in a row, because a deadlock's timers are runnable now and then. */
        bool wants_cpu = sample->runnable && effort->last.runnable;
        bool held_up = !sample->readable || !effort->last.readable || sample->disk_wait || sample->client_wait ||
                       wants_cpu || sample->throttles != effort->last.throttles;
        Usec work = held_up ? span : elapsed(sample->cpu, effort->last.cpu);
        effort->still_for = work > 0 ? 0 : effort->still_for + span;

        effort->work += work;
        effort->window += span;
        Usec whole = effort->window > settings->hung_after ? effort->window : settings->hung_after;
        bool busy = effort->work * 100 > whole * NEARLY_IDLE_PERCENT;
        effort->idle_for = busy ? 0 : effort->idle_for + span;
        if (busy || effort->window >= settings->hung_after)
            effort->work = effort->window = 0;
    }
    effort->sampled = true;
    effort->last = *sample;
    effort->sampled_at = now;
}

static Verdict pending(void)
{
    return verdict(REASON_PENDING, "not checked yet");
}

static Verdict judge_absence(const DaemonFacts *facts)
{
    if (facts->url_only && facts->absence != ABSENCE_DISPUTED && facts->absence != ABSENCE_STUCK) {
        bool down = facts->once || facts->refusals >= REFUSALS_UNTIL_DOWN || facts->previous == REASON_DOWN;
        return verdict(down ? REASON_DOWN : REASON_UNRESPONSIVE,
                       "%s refuses connections: start etcd, or correct its `url`", facts->address);
    }
    if (facts->absence == ABSENCE_UNCHECKED)
        return pending();
    if (facts->leftover)
        return verdict(REASON_DORMANT, "a leftover that was never seen running: start it, or `storvigil forget` it");
    if (facts->absence != ABSENCE_PROVEN)
        return verdict(facts->absence == ABSENCE_STUCK ? REASON_STALE : REASON_PERMISSION_DENIED,
                       "no answer, but it may be running: %s", facts->doubt);
    if (facts->pod_left)
        return verdict(REASON_DORMANT, "its pod has left this node; it will be retired");
    if (facts->last_pid != 0)
        return verdict(REASON_DOWN, "process %d has ended: see its log, then start it", facts->last_pid);
    return verdict(REASON_DOWN, "no process and no answer: start it, or `storvigil forget` it if it is gone for good");
}

static Verdict judge_silence(const DaemonFacts *facts, const Settings *settings)
{
    const char *silence = DURATION(facts->silent_for);
    if (!facts->once && facts->effort.still_for >= settings->hung_after)
        return verdict(REASON_HUNG, "silent for %s, and process %d uses no CPU at all: resume or restart it", silence,
                       facts->pid);
    if (!facts->once && facts->answered) {
        if (facts->effort.idle_for >= IDLE_PATIENCE * settings->hung_after)
            return verdict(REASON_HUNG, "silent for %s while process %d is nearly idle, as in a deadlock: restart it",
                           silence, facts->pid);
        if (facts->silent_for >= settings->busy_limit)
            return verdict(REASON_HUNG, "silent for %s, which is past busy_limit: restart it", silence);
    }
    if (facts->newborn && !facts->answered && facts->effort.still_for < settings->timeout)
        return verdict(REASON_STARTING, "process %d is at work but does not answer yet: wait, or see its log",
                       facts->pid);
    if (facts->effort.last.client_wait)
        return verdict(REASON_UNRESPONSIVE,
                       "no answer for %s, because another client holds %s: find it with `ss -xp` and end it", silence,
                       facts->address);
    return verdict(REASON_UNRESPONSIVE, "no answer from %s for %s; it may be busy: see its log before restarting it",
                   facts->address, silence);
}

static Verdict judge_contact(const DaemonFacts *facts, const Settings *settings)
{
    if (facts->silent_for >= settings->timeout)
        return judge_silence(facts, settings);
    /* That we could not ask it matters little once its process has ended and no other has come. */
    if (facts->outcome && facts->outcome->contact == CONTACT_BLIND && facts->pid == 0 && facts->last_pid != 0 &&
        facts->absence == ABSENCE_PROVEN && !facts->url_only)
        return judge_absence(facts);
    if (facts->outcome && facts->outcome->contact != CONTACT_REFUSED)
        return facts->outcome->verdict;
    if (facts->pid == 0)
        return facts->outcome ? judge_absence(facts) : pending();
    if (!facts->outcome && (facts->answered || !facts->newborn))
        return pending();
    if (facts->answered)
        return verdict(REASON_SOCKET_MISSING,
                       "process %d still runs but no longer listens on %s: unless it is stopping, restart it when "
                       "convenient",
                       facts->pid, facts->address);
    return verdict(REASON_STARTING, "process %d does not listen yet: wait, or see its log", facts->pid);
}

Verdict judge_daemon(const DaemonFacts *facts, const Settings *settings)
{
    Verdict result = judge_contact(facts, settings);
    if (reason_is_progress(result.reason) && result.reason == facts->previous &&
        facts->previous_stood_for >= PROGRESS_LIMIT)
        return verdict_at(LEVEL_CRITICAL, result.reason, "for over %s now, %s", DURATION(PROGRESS_LIMIT),
                          result.message);
    return result;
}
