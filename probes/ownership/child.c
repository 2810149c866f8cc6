#include "probes/ownership/child.h"

#include <limits.h>
#include <linux/ioprio.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/file.h"
#include "probes/ownership/lock.h"
#include "probes/ownership/walk.h"

#define TURN_LIMIT 8
#define STALL_LIMIT SECOND
#define WATCH_INTERVAL (20 * MILLISECOND)

/* When each running walk last made progress, or 0. Shared by all targets, because the disks are. A walk that
 * stalls loses its place, so a frozen filesystem holds up no other. */
static _Atomic Usec turns[TURN_LIMIT];

typedef struct Turn {
    _Atomic Usec *place;
    Usec renewed;
} Turn;

static Turn turn_wait(void)
{
    for (;; usleep(WATCH_INTERVAL))
        for (size_t i = 0; i < TURN_LIMIT; i++) {
            Usec renewed = turns[i], now = clock_monotonic();
            if ((renewed == 0 || elapsed(now, renewed) > STALL_LIMIT) &&
                atomic_compare_exchange_strong(&turns[i], &renewed, now))
                return (Turn){&turns[i], now};
        }
}

static void turn_set(Turn *turn, Usec value)
{
    Usec ours = turn->renewed;
    if (atomic_compare_exchange_strong(turn->place, &ours, value))
        turn->renewed = value;
}

static void turn_end(Turn *turn)
{
    turn_set(turn, 0);
}

/* In memory that both processes see. */
typedef struct Exchange {
    atomic_uint progress;
    atomic_bool stop;
    TreeLock lock;
    int result;
    Tally tallies[PLAN_TREE_LIMIT];
} Exchange;

static bool proceed(void *context, UNUSED uint64_t examined)
{
    Exchange *exchange = context;
    exchange->progress++;
    return !exchange->stop && !(exchange->lock.fd >= 0 && tree_lock_is_claimed(&exchange->lock));
}

static void close_all_but_trees(const Plan *plan)
{
    for (int from = 0, kept = 0; kept < INT_MAX; from = kept) {
        kept = INT_MAX;
        for (size_t i = 0; i < plan->count; i++)
            if (plan->trees[i].fd >= from && plan->trees[i].fd < kept)
                kept = plan->trees[i].fd;
        if (kept > from)
            close_range((unsigned)from, (unsigned)kept - 1, 0);
        kept += kept < INT_MAX;
    }
}

static int walk_all(const Plan *plan, bool repair, Exchange *exchange)
{
    const WalkOptions options = {.repair = repair, .threads = 1, .proceed = proceed, .context = exchange};
    for (size_t i = 0; i < plan->count; i++) {
        AUTO_TREE_LOCK TreeLock lock = repair ? tree_lock_open(&plan->trees[i]) : (TreeLock){.fd = -1};
        exchange->lock = lock;
        if (!tree_lock_take(&lock) || exchange->stop || tree_walk(&plan->trees[i], &options, &exchange->tallies[i]) < 0)
            return exchange->stop ? -ECANCELED : -EBUSY;
    }
    return 0;
}

static _Noreturn void run_child(pid_t agent, const Plan *plan, bool repair, Exchange *exchange)
{
    sigset_t none;
    sigemptyset(&none);
    close_all_but_trees(plan);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != agent)
        _exit(EXIT_FAILURE);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    /* Not prctl(): under ASan that takes a lock which another thread may have held at the fork. */
    syscall(SYS_prctl, PR_SET_NAME, "storvigil-walk");
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0));
    exchange->result = walk_all(plan, repair, exchange);
    _exit(EXIT_SUCCESS);
}

static void watch(pid_t child, Exchange *exchange, Turn *turn, const atomic_bool *outdated)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, child, 0);
    for (unsigned seen = 0; waitpid(child, NULL, WNOHANG) == 0;) {
        poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, WATCH_INTERVAL / MILLISECOND);
        if (outdated && *outdated)
            exchange->stop = true;
        if (exchange->progress != seen)
            turn_set(turn, clock_monotonic());
        seen = exchange->progress;
    }
}

int child_walk(Plan *plan, const Subject *subject, bool repair, Tally tallies[PLAN_TREE_LIMIT])
{
    const atomic_bool *outdated = repair ? subject->outdated : NULL;
    CLEANUP(turn_end) Turn turn = turn_wait();
    plan_open(plan, &subject->target, subject->settings);
    if (outdated && *outdated)
        return -ECANCELED;

    Exchange *exchange = mmap(NULL, sizeof(Exchange), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (exchange == MAP_FAILED)
        return -errno;
    exchange->result = -EINTR;
    pid_t agent = getpid(), child = fork();
    if (child == 0)
        run_child(agent, plan, repair, exchange);
    if (child < 0)
        exchange->result = -errno;
    else
        watch(child, exchange, &turn, outdated);
    int r = exchange->result;
    memcpy(tallies, exchange->tallies, sizeof(exchange->tallies));
    munmap(exchange, sizeof(Exchange));
    return r;
}
