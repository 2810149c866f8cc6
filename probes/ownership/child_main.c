/* The walker process: does the tasks that it finds in the exchange. */
#include <linux/ioprio.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "probes/ownership/child.h"
#include "probes/ownership/exchange.h"
#include "probes/ownership/lock.h"
#include "probes/ownership/walk.h"

typedef struct Work {
    Exchange *exchange;
    TreeLock lock;
} Work;

static bool proceed(void *context, UNUSED uint64_t examined)
{
    Work *work = context;
    work->exchange->progress++;
    return !work->exchange->stop && !(work->lock.fd >= 0 && tree_lock_is_claimed(&work->lock));
}

/* A walker that is left behind on a frozen filesystem must hold nothing else of the agent's. */
static void close_all_but_trees(const Exchange *exchange)
{
    for (int from = 0, kept = 0; kept < INT_MAX; from = kept) {
        kept = INT_MAX;
        for (size_t i = 0; i < exchange->count; i++) {
            int fd = exchange->tasks[i].tree.fd;
            kept = fd >= from && fd < kept ? fd : kept;
        }
        if (kept > from)
            close_range((unsigned)from, (unsigned)kept - 1, 0);
        kept += kept < INT_MAX;
    }
}

static int do_task(Exchange *exchange, Task *task)
{
    Tree tree = task->tree;
    tree.path = task->path;
    tree.own_file = tree.own_file ? task->own_file : NULL;
    AUTO_TREE_LOCK TreeLock lock = exchange->repair ? tree_lock_open(&tree) : (TreeLock){.fd = -1};
    Work work = {exchange, lock};
    const WalkOptions options = {.repair = exchange->repair, .threads = 1, .proceed = proceed, .context = &work};
    if (!tree_lock_take(&lock) || exchange->stop || tree_walk(&tree, &options, &task->tally) < 0)
        return exchange->stop ? -ECANCELED : -EBUSY;
    return 0;
}

int walker_main(void)
{
    struct stat input;
    Exchange *exchange =
        fstat(STDIN_FILENO, &input) == 0 && input.st_size == sizeof(Exchange) ? exchange_map(STDIN_FILENO) : NULL;
    if (!exchange || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != exchange->agent) {
        fputs("storvigil: only the agent starts a walker; see `storvigil chown --help`\n", stderr);
        return EXIT_FAILURE;
    }
    close_all_but_trees(exchange);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_NAME, PACKAGE_NAME "-walk");
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0));

    int r = 0;
    for (size_t i = 0; r == 0 && i < exchange->count; i++)
        r = do_task(exchange, &exchange->tasks[i]);
    exchange->result = r;
    _exit(EXIT_SUCCESS); /* the libraries' destructors would only cost time */
}
