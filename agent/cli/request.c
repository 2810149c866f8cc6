#include "agent/cli/request.h"

#include <errno.h>

#include "agent/cli/report.h"
#include "agent/model/control.h"

int request_fail(const Invocation *invocation, int code)
{
    return command_fail(EXIT_BAD, "cannot write to %s/" CONTROL_DIRECTORY ": %s%s",
                        invocation->config->settings->state_dir, errno_text(code),
                        code == -EACCES ? "; run the command as root" : "");
}

int request_target(Client *client, Depth depth, const char *name, const Target **ret, Error *error)
{
    int r = client_view(client, depth, error);
    if (r < 0)
        return r;
    *ret = snapshot_find(client->snapshot, name);
    return *ret ? 0 : report_no_target(client->snapshot, name, error);
}

bool request_await(Client *client, Shown *shown, const void *data)
{
    Error error = {0};
    int r = client_await(client, shown, data, &error);
    if (r == -ESRCH)
        command_note("%s; it will see this when it starts", error.text);
    else if (r < 0)
        command_note("the request is saved, but %s", error.text);
    return r == 0 || r == -ESRCH;
}
