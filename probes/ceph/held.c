#include "probes/ceph/held.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"

#define SOCKET_TABLE_LIMIT (64 * MIB)
/* The admin socket is among the first things that a daemon opens. */
#define DESCRIPTOR_LIMIT 512
#define LISTENING 0x10000

/* The table lists every socket of a network namespace, so it is read once for all the daemons in one. */
static const SocketTable *read_socket_table(Survey *survey, pid_t pid)
{
    SocketTable *listeners = &survey->listeners;
    struct stat table_status;
    AUTO_BUFFER Buffer table = {0};
    if (stat(PROC_PATH(pid, "net/unix"), &table_status) < 0)
        return NULL;
    if (listeners->file == table_status.st_ino)
        return listeners;
    if (file_read(AT_FDCWD, PROC_PATH(pid, "net/unix"), SOCKET_TABLE_LIMIT, &table) < 0)
        return NULL;
    socket_table_clear(listeners);
    listeners->file = table_status.st_ino;
    for (char *rest = table.data; rest;) {
        const char *line = strsep(&rest, "\n");
        char flags[16], inode[24];
        int path_at = 0;
        if (sscanf(line, "%*s %*s %*s %15s %*s %*s %23s %n", flags, inode, &path_at) != 2 ||
            !(strtoul(flags, NULL, 16) & LISTENING))
            continue;
        *LIST_ADD(&listeners->links) = xasprintf("socket:[%s]", inode);
        strings_add(&listeners->paths, line + path_at);
    }
    return listeners;
}

static bool is_a_daemons(const Settings *settings, const struct stat *status)
{
    uid_t uid = status->st_uid;
    return S_ISSOCK(status->st_mode) && (uid == 0 || uid == geteuid() || settings_is_daemon_account(settings, uid));
}

/* The kernel prints names as they are, so with a line break in one any user can add a row to the table. */
static char *accept_row(const Settings *settings, ProcessView *view, const char *inner, bool expected,
                        struct stat *ret_status)
{
    AUTO_FREE char *path = NULL;
    struct stat status = {0};
    if (process_view_host_path(view, inner, &path) < 0)
        return NULL;
    lstat(path, &status);
    if (!expected && !is_a_daemons(settings, &status))
        return NULL;
    *ret_status = status;
    return TAKE(path);
}

/* With no `expected`, the first that is named like an admin socket. */
static char *search_descriptors(const Survey *survey, ProcessView *view, const char *expected, struct stat *ret_status)
{
    const SocketTable *listeners = &survey->listeners;
    AUTO_CLOSE int descriptors = open(PROC_PATH(view->pid, "fd"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (int fd = 0; descriptors >= 0 && fd < DESCRIPTOR_LIMIT; fd++) {
        char name[16], link[40] = "";
        snprintf(name, sizeof(name), "%d", fd);
        if (readlinkat(descriptors, name, link, sizeof(link) - 1) < 0 || !text_after(link, "socket:"))
            continue;
        for (size_t i = 0; i < listeners->links.count; i++) {
            const char *inner = listeners->paths.items[i];
            if (!text_equal(link, listeners->links.items[i]) ||
                !(expected ? text_equal(inner, expected) : text_ends_with(inner, ".asok")))
                continue;
            char *path = accept_row(survey->settings, view, inner, expected, ret_status);
            if (path)
                return path;
        }
    }
    return NULL;
}

char *ceph_held_socket(Survey *survey, ProcessView *view, const char *expected, struct stat *ret_status)
{
    const SocketTable *listeners = read_socket_table(survey, view->pid);
    if (!listeners || listeners->links.count == 0)
        return NULL;
    bool listed = expected && strings_contain(&listeners->paths, expected);
    char *path = listed ? search_descriptors(survey, view, expected, ret_status) : NULL;
    return path ? path : search_descriptors(survey, view, NULL, ret_status);
}
