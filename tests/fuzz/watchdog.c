/* Ends a run, and finds a hang, by CPU time. libFuzzer's own limits count the time spent starved or stopped too. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

#define HANG_SECONDS 30

/* libFuzzer's entry point has no argument that could carry it. */
static atomic_ulong inputs;

void watchdog_note_input(void)
{
    inputs++;
}

/* Blocked, that is, and not just waiting for a core. It must not allocate: libFuzzer would suspect a leak. */
static bool main_thread_sleeps(void)
{
    char text[128] = "";
    int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    bool known = read(fd, text, sizeof(text) - 1) > 0;
    close(fd);
    return known && strstr(text, ") S ");
}

static void *watch(void *seconds)
{
    unsigned long seen = 0, naps = 0, budget = seconds ? strtoul(seconds, NULL, 10) : 0;
    clock_t started = 0;
    for (;;) {
        sleep(1);
        clock_t used = clock() / CLOCKS_PER_SEC;
        if (inputs != seen) {
            seen = inputs;
            started = used;
            naps = 0;
        }
        naps += main_thread_sleeps();
        if (used - started >= HANG_SECONDS || naps >= HANG_SECONDS) {
            static const char message[] = "The input hangs.\n";
            REQUIRE(write(STDERR_FILENO, message, strlen(message)) > 0, message);
            /* For the main thread, so that the stack shown with the saved input is its own. */
            tgkill(getpid(), getpid(), SIGABRT);
            return NULL;
        }
        if (budget > 0 && (unsigned long)used >= budget) {
            kill(getpid(), SIGUSR1); /* libFuzzer ends after the present input */
            budget = 0;
        }
    }
}

void watchdog_start(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, watch, getenv("FUZZ_SECONDS")) == 0, "no thread for the watchdog");
    pthread_detach(thread);
}
