#include "agent/cli/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/file.h"

static _Noreturn void become(char **arguments, int output, int errors)
{
    /* In a group of its own it would not hear of a Ctrl-C. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    if (dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0)
        execvp(arguments[0], arguments);
    const char *why = errno_text(errno);
    fd_write_all(errors, why, strlen(why));
    _exit(127);
}

int child_start(Child *child, const Strings *words)
{
    AUTO_FREE char **arguments = xcalloc(words->count + 1, sizeof(char *));
    memcpy(arguments, words->items, words->count * sizeof(char *));
    int output[2] = {-1, -1}, errors[2] = {-1, -1};
    pid_t pid = pipe2(output, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0)
        become(arguments, output[1], errors[1]);
    closep(&output[1]);
    closep(&errors[1]);
    if (pid < 0) {
        closep(&output[0]);
        closep(&errors[0]);
        return -errno;
    }
    setpgid(pid, pid);
    *child = (Child){.pid = pid, .pipes = {output[0], errors[0]}};
    return 0;
}

static void collect(Child *child, bool by_force)
{
    int status = 0;
    if (by_force)
        kill(-child->pid, SIGKILL);
    /* One that we may not kill, such as sudo, is left behind instead of being waited for. */
    bool ends = !by_force || kill(child->pid, SIGKILL) == 0;
    if (waitpid(child->pid, &status, ends ? 0 : WNOHANG) > 0)
        child->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    else
        child->status = -1;
    child->pid = 0;
    closep(&child->pipes[0]);
    closep(&child->pipes[1]);
}

static void read_some(int *fd, Buffer *buffer)
{
    ssize_t got = read(*fd, buffer_reserve(buffer, 64 * KIB), 64 * KIB);
    buffer_commit(buffer, got > 0 ? (size_t)got : 0);
    if (got <= 0)
        closep(fd);
}

/* Something that the child started may keep its pipes open, so it is the child's own end that counts. */
static int read_to_the_end(Child *child, Usec deadline)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, child->pid, 0);
    if (pidfd < 0)
        return -errno;
    for (Usec left; (left = elapsed(deadline, clock_monotonic())) > 0;) {
        /* The end is looked at first, so that all that came before it shows in the pipes. */
        struct pollfd fds[] = {{pidfd, POLLIN, 0}, {child->pipes[0], POLLIN, 0}, {child->pipes[1], POLLIN, 0}};
        struct timespec patience = timespec_of(left);
        if (ppoll(fds, COUNT_OF(fds), &patience, NULL) == 1 && fds[0].revents)
            return 0;
        if (fds[1].revents)
            read_some(&child->pipes[0], &child->output);
        if (fds[2].revents)
            read_some(&child->pipes[1], &child->errors);
        if (child->output.length + child->errors.length > CHILD_OUTPUT_LIMIT)
            return -EFBIG;
    }
    return -ETIMEDOUT;
}

int child_finish(Child *child, Usec timeout)
{
    int r = read_to_the_end(child, clock_monotonic() + timeout);
    collect(child, r < 0);
    return r;
}

void child_clear(Child *child)
{
    if (child->pid > 0)
        collect(child, true);
    buffer_clear(&child->output);
    buffer_clear(&child->errors);
}
