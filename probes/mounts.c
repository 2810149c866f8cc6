#include "probes/mounts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "probes/process.h"

/* The kernel writes a blank, a newline or a backslash as \ooo. */
static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from;)
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to++ = *from++;
        }
    *to = '\0';
    return text;
}

static bool parse_line(char *line, Mount *mount)
{
    char *head[6], *tail[3];
    for (size_t i = 0; i < COUNT_OF(head); i++)
        head[i] = strsep(&line, " ");
    while (line && !text_equal(strsep(&line, " "), "-"))
        ;
    for (size_t i = 0; i < COUNT_OF(tail); i++)
        tail[i] = strsep(&line, " ");
    const char *colon = tail[2] ? strchr(head[2], ':') : NULL;
    if (!colon)
        return false;
    *mount = (Mount){
        .id = (unsigned)strtoul(head[0], NULL, 10),
        .device = makedev((unsigned)strtoul(head[2], NULL, 10), (unsigned)strtoul(colon + 1, NULL, 10)),
        .root = unescape(head[3]),
        .point = unescape(head[4]),
        .options = head[5],
        .type = tail[0],
        .source = unescape(tail[1]),
        .super_options = tail[2],
    };
    return true;
}

void mounts_parse(Mounts *mounts)
{
    for (char *rest = mounts->text.data; rest;) {
        Mount mount;
        if (parse_line(strsep(&rest, "\n"), &mount))
            *LIST_ADD(mounts) = mount;
    }
}

int mounts_read(pid_t pid, Mounts *mounts)
{
    int r = file_read(AT_FDCWD, PROC_PATH(pid, "mountinfo"), MOUNTINFO_LIMIT, &mounts->text);
    if (r == 0)
        mounts_parse(mounts);
    return r;
}

void mounts_clear(Mounts *mounts)
{
    free(mounts->items);
    buffer_clear(&mounts->text);
    *mounts = (Mounts){0};
}

const Mount *mounts_holding(const Mounts *mounts, const char *path)
{
    const Mount *best = NULL;
    EACH (mount, mounts)
        if (path_within(path, mount->point) && (!best || strlen(mount->point) >= strlen(best->point)))
            best = mount;
    return best;
}

bool mount_has_option(const char *options, const char *option)
{
    for (const char *at = options; at; at = strchr(at, ',')) {
        at += *at == ',';
        const char *rest = text_after(at, option);
        if (rest && (*rest == ',' || *rest == '\0'))
            return true;
    }
    return false;
}
