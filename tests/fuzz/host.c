/* The kernel's text: /proc, cgroups, sysfs and its log. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "probes/ceph/address.h"
#include "probes/host/device.h"
#include "probes/host/memory.h"
#include "probes/mounts.h"
#include "tests/fuzz/fuzz.h"

/* Past the kernel's limit, so that nothing but the pretended files is there for it. */
#define NO_PID 5000000

/* As an untrusted one, for which no path is followed and no directory searched. */
static void recognize(const Recognizer *recognizer, const Process *process, const char *comm)
{
    Survey survey = {.settings = &(Settings){.discover = true},
                     .previous = &(Sightings){0},
                     .absent = &(Sightings){0},
                     .inotify = -1};
    if (recognizer->wants(comm))
        recognizer->recognize(&survey, process, comm, false);
    require_clean(survey.problem.text);
    EACH (sighting, &survey.found) {
        Kind kind = KIND_COUNT;
        require_clean(sighting->name);
        REQUIRE(kind_of_name(sighting->name, &kind) == 0 && kind == sighting->kind, sighting->name);
    }
    sightings_clear(&survey.found);
}

/* The process's name, then files. */
static bool fuzz_process(Part *parts)
{
    Process process = {0};
    pretend_files(parts);
    if (process_read(NO_PID, &process) < 0)
        return false;
    REQUIRE(process.pid == NO_PID && process_is_running(&process), "it was read, so it runs");
    recognize(&ceph_recognizer, &process, parts[0].text);
    recognize(&etcd_recognizer, &process, parts[0].text);
    return true;
}

static bool fuzz_cgroup(Part *parts)
{
    pretend_files(parts);
    process_activity(&(Process){.pid = getpid()}); /* it starts with the CPU clock, which must be a real one */
    CLEANUP(cgroup_clear) Cgroup cgroup = {0};
    MemoryFacts facts = {.name = "osd.0",
                         .kind = KIND_OSD,
                         .running = true,
                         .page_size = 4 * KIB,
                         .target = 4 * GIB,
                         .target_option = "osd_memory_target",
                         .node_memory = 64 * GIB};
    if (cgroup_locate(NO_PID, &cgroup) < 0 || !cgroup.directory || cgroup_read_memory(&cgroup, &facts.cgroup) < 0)
        return false;
    REQUIRE(cgroup.top <= strlen(cgroup.directory), cgroup.directory);
    cgroup_read_oom_kills(cgroup.directory, cgroup.unified, &facts.oom.kills);
    require_clean(facts.cgroup.limit.cgroup);
    require_verdict(memory_judge(&facts));
    return true;
}

/* mountinfo, then a path. */
static bool fuzz_mounts(Part *parts)
{
    AUTO_MOUNTS Mounts mounts = {0};
    buffer_append(&mounts.text, parts[0].text, parts[0].length);
    mounts_parse(&mounts);
    const Mount *holder = mounts_holding(&mounts, parts[1].text);
    EACH (mount, &mounts) {
        REQUIRE(mount->root && mount->options && mount->type && mount->source && mount->super_options, mount->point);
        REQUIRE(!path_within(parts[1].text, mount->point) || strlen(mount->point) <= strlen(holder->point),
                mount->point);
    }
    return holder && mount_has_option(holder->options, "rw");
}

/* fib_trie, if_inet6 and tcp. */
static bool fuzz_network(Part *parts)
{
    AUTO_STRINGS Strings hosts = {0};
    addresses_from_fib_trie(parts[0].text, &hosts);
    addresses_from_if_inet6(parts[1].text, &hosts);
    EACH (host, &hosts) {
        Address address;
        REQUIRE(address_parse(*host, 0, &address), *host);
        require_same(*host, address.host);
    }
    return tcp_table_has_listener(parts[2].text, 80) && hosts.count > 0;
}

/* The suspect's cgroup, then records. */
static bool fuzz_kernel_log(Part *parts)
{
    CLEANUP(oom_log_clear) OomLog log = {0};
    for (size_t i = 1; i < PART_LIMIT; i++) {
        size_t before = log.count;
        oom_log_add(&log, parts[i].text);
        /* Any program may write to the log, but only the kernel with a facility of 0. */
        REQUIRE(log.count == before || strtoul(parts[i].text, NULL, 10) % 1024 < 8, parts[i].text);
    }
    EACH (kill, &log) {
        require_clean(kill->comm);
        require_clean(kill->cgroup);
        REQUIRE(kill->pid <= 0 || oom_log_names(&log, log.count, &(Suspect){.pid = kill->pid}) == TRUTH_TRUE,
                kill->comm);
    }
    return oom_log_names(&log, 2, &(Suspect){.comm = "ceph-osd", .cgroup = parts[0].text}) == TRUTH_TRUE;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type, UNUSED struct FTW *where)
{
    return remove(path);
}

/* A volume on a disk and a loop device. The parts are the files below; the input names none. */
static bool fuzz_sysfs(Part *parts)
{
    static const char *const directories[] = {"dev",
                                              "dev/block",
                                              "dm-0",
                                              "dm-0/slaves",
                                              "dm-0/slaves/sda",
                                              "dm-0/slaves/sda/device",
                                              "dm-0/slaves/loop0",
                                              "dm-0/slaves/loop0/loop"};
    static const char *const files[] = {"dm-0/size",
                                        "dm-0/ro",
                                        "dm-0/slaves/sda/size",
                                        "dm-0/slaves/sda/ro",
                                        "dm-0/slaves/sda/device/state",
                                        "dm-0/slaves/loop0/size",
                                        "dm-0/slaves/loop0/ro",
                                        "dm-0/slaves/loop0/loop/offset",
                                        "dm-0/slaves/loop0/loop/backing_file"};
    char sysfs[] = "/tmp/storvigil-fuzz-XXXXXX";
    REQUIRE(mkdtemp(sysfs), sysfs);
    AUTO_CLOSE int top = open(sysfs, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        REQUIRE(mkdirat(top, directories[i], 0700) == 0, directories[i]);
    REQUIRE(symlinkat("../../dm-0", top, "dev/block/253:0") == 0, sysfs);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_CLOSE int fd = openat(top, files[i], O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        REQUIRE(fd_write_all(fd, parts[i].text, parts[i].length) == 0, files[i]);
    }

    CLEANUP(device_facts_clear) DeviceFacts facts = {.loops_forbidden = parts[COUNT_OF(files)].length > 0};
    Volume *volume = LIST_ADD(&facts.volumes);
    *volume = (Volume){.role = "block", .path = "/dev/dm-0"};
    volume->error = stack_read(sysfs, makedev(253, 0), &volume->stack);
    REQUIRE(nftw(sysfs, remove_entry, COUNT_OF(directories), FTW_DEPTH | FTW_PHYS) == 0, sysfs);
    require_verdict(device_judge(&facts));
    return volume->error == 0;
}

const Parser host_parsers[] = {
    {"host", "process", fuzz_process},
    {"host", "cgroup", fuzz_cgroup},
    {"host", "mounts", fuzz_mounts},
    {"host", "network", fuzz_network},
    {"host", "kernel-log", fuzz_kernel_log},
    {"host", "sysfs", fuzz_sysfs},
    {0},
};
