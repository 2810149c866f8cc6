/* storvigil-probe: asks the agent about one target, for whatever restarts daemons. */
#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/hook/ask.h"
#include "agent/hook/socket_path.h"

#define PROGRAM PACKAGE_NAME "-probe"
#define DEFAULT_TIMEOUT (800 * MILLISECOND)
#define USAGE PROGRAM " [--socket PATH] [--timeout 800ms] live|ready TARGET"

enum {
    PASS = 0,
    FAIL = 1
};

static const char help[] =
    "Usage: " USAGE "\n"
    "\n"
    "Asks the storvigil agent about one target, and exits 0 (pass) or 1 (fail).\n"
    "\n"
    "  live TARGET    fails only if the agent says, just now, that a restart would help.\n"
    "                 With no agent, no answer in time, an unknown target or bad usage, it passes and says so.\n"
    "  ready TARGET   passes if the target does its job. If the agent cannot tell, it runs\n"
    "                 `storvigil check --daemon-only TARGET`, and fails where that is not installed.\n"
    "\n"
    "  --socket PATH        the agent's socket (default " DEFAULT_SOCKET_PATH ")\n"
    "  --timeout DURATION   how long to wait for the agent (default 800ms)\n"
    "  --help, --version\n"
    "\n"
    "Example: " PROGRAM " live osd.3\n";

typedef struct Arguments {
    const char *socket;
    Usec timeout;
    bool live;
    char *target;
    const char *information; /* to print instead of asking */
} Arguments;

PRINTF(2, 3) static void say(int fd, const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    dprintf(fd, "%s\n", text_clean(line));
}

static int parse_arguments(int argc, char **argv, Arguments *arguments, Error *error)
{
    static const struct option options[] = {{"socket", required_argument, NULL, 's'},
                                            {"timeout", required_argument, NULL, 't'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) >= 0;) {
        switch (option) {
        case 's':
            /* That would be an abstract address, at which any user could answer. */
            if (!*optarg)
                return error_set(error, -EINVAL, "--socket needs a value");
            arguments->socket = optarg;
            break;
        case 't':
            if (duration_parse(optarg, &arguments->timeout) < 0 || arguments->timeout == 0)
                return error_set(error, -EINVAL, "--timeout %s is not a duration above 0, such as 800ms", optarg);
            break;
        case 'h':
            arguments->information = help;
            return 0;
        case 'v':
            arguments->information = PROGRAM " " PACKAGE_VERSION "\n";
            return 0;
        case ':':
            return error_set(error, -EINVAL, "%s needs a value", argv[optind - 1]);
        default:
            return optopt ? error_set(error, -EINVAL, "unknown option -%c", optopt)
                          : error_set(error, -EINVAL, "unknown option %s", argv[optind - 1]);
        }
    }
    if (optind >= argc || (!text_equal(argv[optind], "live") && !text_equal(argv[optind], "ready")))
        return error_set(error, -EINVAL, "the command must be live or ready");
    if (argc - optind != 2 || !*argv[optind + 1] || *argv[optind + 1] == '-')
        return error_set(error, -EINVAL, "%s takes one target, such as osd.3", argv[optind]);
    arguments->live = text_equal(argv[optind], "live");
    arguments->target = argv[optind + 1];
    return 0;
}

/* For arguments that cannot be parsed: a slip in a liveness probe's options must not kill its daemon. */
static bool means_live(int argc, char **argv)
{
    for (int i = 1; i < argc && !text_equal(argv[i], "ready"); i++)
        if (text_equal(argv[i], "live"))
            return true;
    return false;
}

static int check_without_agent(char *target)
{
    char *arguments[] = {PACKAGE_NAME, "check", "--daemon-only", target, NULL};
    char self[PATH_MAX] = "";
    pid_t pid = 0;
    int r = ENOENT, status = 0;
    signal(SIGCHLD, SIG_DFL); /* inherited as ignored, it would lose the exit status */
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0) {
        AUTO_FREE char *beside = xasprintf("%s/" PACKAGE_NAME, dirname(self));
        r = posix_spawn(&pid, beside, NULL, NULL, arguments, environ);
    }
    if (r != 0)
        r = posix_spawnp(&pid, PACKAGE_NAME, NULL, NULL, arguments, environ);
    if (r != 0) {
        say(STDERR_FILENO, PROGRAM ": failing, as " PACKAGE_NAME " cannot be run from here: %s", errno_text(r));
        return FAIL;
    }
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0 ? PASS : FAIL;
}

static int probe(const Arguments *arguments)
{
    Answer answer = {0};
    int r = ask_agent(arguments->socket, arguments->live ? "/livez" : "/readyz", arguments->target, arguments->timeout,
                      &answer);
    if (r == 0 && (answer.status == 200 || answer.status == 503)) {
        say(STDOUT_FILENO, "%s: %s", arguments->target, answer.line);
        return answer.status == 200 ? PASS : FAIL;
    }

    Error why;
    if (r == -ETIMEDOUT)
        error_set(&why, r, "no answer from the agent at %s within %s", arguments->socket, DURATION(arguments->timeout));
    else if (r == -ENOENT || r == -ECONNREFUSED)
        error_set(&why, r, "no agent at %s", arguments->socket);
    else if (r < 0)
        error_set(&why, r, "no usable answer from the agent at %s: %s", arguments->socket, errno_text(r));
    else
        error_set(&why, r, "the agent answered %d: %s", answer.status, answer.line);
    say(STDERR_FILENO, PROGRAM ": %s; %s %s", why.text, arguments->live ? "passing" : "checking", arguments->target);
    return arguments->live ? PASS : check_without_agent(arguments->target);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN); /* a reader that has left must not turn a pass into a failure */
    bool live = means_live(argc, argv);
    Arguments arguments = {.socket = DEFAULT_SOCKET_PATH, .timeout = DEFAULT_TIMEOUT};
    Error error;
    if (parse_arguments(argc, argv, &arguments, &error) < 0) {
        say(STDERR_FILENO, PROGRAM ": %s%s", error.text, live ? "; passing, so that no daemon is killed for it" : "");
        say(STDERR_FILENO, "Usage: " USAGE);
        return live ? PASS : FAIL;
    }
    if (!arguments.information)
        return probe(&arguments);
    fputs(arguments.information, stdout);
    return PASS;
}
