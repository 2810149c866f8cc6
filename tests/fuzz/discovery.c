/* What the sources read on the way to a target: names in directories, installers' files and the table of sockets. */
#include <string.h>
#include <sys/socket.h>

#include "agent/collect/affinity.h"
#include "common/file.h"
#include "probes/ceph/held.h"
#include "tests/fuzz/fuzz.h"

#define BOUND_PATH_LIMIT 107
#define LISTENING 0x10000

static bool survey_files(void (*source)(Survey *survey), const Part *files)
{
    Survey survey = {.settings = &(Settings){.discover = true}, .inotify = -1};
    pretend_files(files);
    source(&survey);
    EACH (sighting, &survey.found) {
        char suffixed[NAME_SIZE];
        name_with_suffix(suffixed, sighting, &(Place){0});
        REQUIRE(name_has_base(suffixed, sighting->name), suffixed);
    }
    return require_survey(&survey) > 0;
}

static bool fuzz_ceph_directories(Part *parts)
{
    return survey_files(ceph_survey_directories, parts);
}

static bool fuzz_etcd_installations(Part *parts)
{
    return survey_files(etcd_survey_installations, parts);
}

/* The lines of net/unix that are other sockets', then the flags and the path of one that this process holds. */
static bool fuzz_socket_table(Part *parts)
{
    AUTO_CLOSE int held = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct stat status;
    REQUIRE(fstat(held, &status) == 0, "no socket");
    unsigned flags = (unsigned)strtoul(parts[1].text, NULL, 16);
    AUTO_FREE char *inode = xasprintf("%ju", (uintmax_t)status.st_ino);
    AUTO_FREE char *path = xstrndup(parts[2].text, strcspn(parts[2].text, "\n"));
    if (strstr(parts[0].text, inode) || strlen(path) > BOUND_PATH_LIMIT)
        return false;
    AUTO_FREE char *table =
        xasprintf("/proc/PID/net/unix\n%s\n0000000000000000: 00000002 00000000 %08X 0001 01 %5s %s\n", parts[0].text,
                  flags, inode, path);
    Part files[PART_LIMIT] = {{table, strlen(table)}};
    pretend_files(files);

    Survey survey = {.settings = &(Settings){0}, .inotify = -1};
    AUTO_VIEW ProcessView view = process_view(getpid(), &survey.host_mounts);
    AUTO_FREE char *found = ceph_held_socket(&survey, &view, path, &status);
    REQUIRE(!found || (flags & LISTENING && *found == '/'), found);
    require_survey(&survey);
    return found;
}

const Parser discovery_parsers[] = {
    {"ceph", "ceph-directories", fuzz_ceph_directories},
    {"etcd", "etcd-installations", fuzz_etcd_installations},
    {"host", "socket-table", fuzz_socket_table},
    {0},
};
