/* The signs that a silent process is at work, on real processes. */
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probes/process.h"
#include "tests/unit/verdicts.h"

static void test_activity(UNUSED void **state)
{
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    assert_true(child > 0);
    Process process = {0}, self = {0};
    process_read(child, &process);
    kill(child, SIGSTOP);
    waitpid(child, NULL, WUNTRACED);
    Activity stopped = process_activity(&process);
    Process impostor = {.pid = child, .start_ticks = process.start_ticks + 1};
    Activity other = process_activity(&impostor);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(stopped.readable);
    assert_false(stopped.disk_wait);
    assert_false(other.readable);
    assert_false(process_activity(&process).readable);
    assert_false(process_activity(&(Process){0}).readable);

    assert_int_equal(process_read(getpid(), &self), 0);
    Activity before = process_activity(&self);
    assert_true(process_activity(&self).cpu > before.cpu);
}

static int stay(UNUSED void *argument)
{
    return pause();
}

/* Until its child ends, the parent in a vfork sleeps just as one that waits for a disk. */
static void test_uninterruptible_sleep_is_activity(UNUSED void **state)
{
    static char stack[256 * KIB] __attribute__((aligned(16)));
    pid_t child = fork();
    if (child == 0)
        _exit(setpgid(0, 0) < 0 || clone(stay, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL) < 0);
    assert_true(child > 0);
    Process process = {0};
    process_read(child, &process);
    bool seen = false;
    for (Usec start = clock_monotonic(); !seen && clock_monotonic() - start < MINUTE; usleep(1000))
        seen = process_activity(&process).disk_wait && getpgid(child) == child;
    kill(-child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_activity),
        cmocka_unit_test(test_uninterruptible_sleep_is_activity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
