#include "agent/serve/privileges.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/serve/channel.h"
#include "common/log.h"
#include "probes/settings.h"

#define OVERFLOW_ID 65534

static Owner find_account(void)
{
    static const char *const names[] = {PACKAGE_NAME, "nobody"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct passwd *account = getpwnam(names[i]);
        if (account && account->pw_uid != 0 && account->pw_gid != 0)
            return (Owner){account->pw_uid, account->pw_gid};
    }
    return (Owner){OVERFLOW_ID, OVERFLOW_ID};
}

void privileges_disinherit(void)
{
    /* A terminal's Ctrl-C or hang-up is for the collector, which then ends this process. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGHUP);
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_SETMASK, &blocked, NULL);

    for (char **variable = environ; *variable; variable++)
        if (!text_after(*variable, "JOURNAL_STREAM="))
            explicit_bzero(*variable, strlen(*variable));
    closefrom(CHANNEL_FD + 1);
    if (!freopen("/dev/null", "r", stdin) || chdir("/") < 0)
        log_warning("the HTTP server keeps the agent's input or directory open: %s", errno_text(errno));
}

int privileges_drop(Error *error)
{
    /* This takes CAP_SETPCAP. Without it the set stays, and no_new_privs makes that harmless. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;

    if (geteuid() == 0) {
        Owner account = find_account();
        if (setgroups(0, NULL) < 0 || setresgid(account.gid, account.gid, account.gid) < 0 ||
            setresuid(account.uid, account.uid, account.uid) < 0)
            return error_set(error, -errno, "cannot become %s: %s; give the agent CAP_SETUID and CAP_SETGID",
                             OWNER_TEXT(account), errno_text(errno));
    }

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(error, -errno, "cannot give up its capabilities: %s", errno_text(errno));
    return 0;
}
