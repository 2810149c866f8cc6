#include "probes/ownership/child.h"

#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/file.h"
#include "probes/ownership/exchange.h"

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

static void describe_tasks(const Plan *plan, Exchange *exchange)
{
    exchange->count = plan->count;
    for (size_t i = 0; i < plan->count; i++) {
        const Tree *tree = &plan->trees[i];
        Task *task = &exchange->tasks[i];
        task->tree = *tree;
        snprintf(task->path, sizeof(task->path), "%s", tree->path);
        snprintf(task->own_file, sizeof(task->own_file), "%s", tree->own_file ? tree->own_file : "");
    }
}

static int spawn(const Plan *plan, int shared, pid_t *ret)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, shared, STDIN_FILENO);
    /* Onto itself, which keeps it open across exec. */
    for (size_t i = 0; i < plan->count; i++)
        if (plan->trees[i].fd >= 0)
            posix_spawn_file_actions_adddup2(&actions, plan->trees[i].fd, plan->trees[i].fd);
    int r =
        posix_spawn(ret, "/proc/self/exe", &actions, NULL, (char *[]){PACKAGE_NAME, WALKER_ARGUMENT, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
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

    AUTO_CLOSE int shared = memfd_create("walk", MFD_CLOEXEC);
    Exchange *exchange = shared < 0 || ftruncate(shared, sizeof(Exchange)) < 0 ? NULL : exchange_map(shared);
    if (!exchange)
        return -errno;
    exchange->agent = getpid();
    exchange->repair = repair;
    exchange->result = -EINTR;
    describe_tasks(plan, exchange);

    pid_t child = 0;
    int r = spawn(plan, shared, &child);
    closep(&shared);
    if (r == 0) {
        watch(child, exchange, &turn, outdated);
        r = exchange->result;
    }
    for (size_t i = 0; i < plan->count; i++)
        tallies[i] = exchange->tasks[i].tally;
    munmap(exchange, sizeof(Exchange));
    return r;
}
