/* The kernel's text: /proc, cgroups, sysfs and its log. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "probes/ceph/address.h"
#include "probes/host/crashes.h"
#include "probes/host/device.h"
#include "probes/host/memory.h"
#include "probes/mounts.h"
#include "probes/ownership/glance.h"
#include "tests/fuzz/fuzz.h"

/* As an untrusted one, for which no path is followed and no directory searched. */
static void recognize(const Recognizer *recognizer, const Process *process, const char *comm)
{
    Survey survey = {.settings = &(Settings){.discover = true},
                     .previous = &(Sightings){0},
                     .absent = &(Sightings){0},
                     .inotify = -1};
    if (recognizer->wants(comm))
        recognizer->recognize(&survey, process, comm, false);
    require_survey(&survey);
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

/* statm, then other files, for the whole memory check. */
static bool fuzz_memory(Part *parts)
{
    Subject subject = {.target = {.name = "osd.0", .kind = KIND_OSD}, .settings = &(Settings){0}};
    AUTO_JSON cJSON *notes = cJSON_CreateObject(), *saved = cJSON_CreateObject();
    Finding finding = {.notes = notes, .saved = saved};
    pretend_files(parts);
    if (process_read(NO_PID, &subject.target.process) < 0)
        return false;
    memory_check.run(&subject, &finding);
    require_verdict(finding.verdict);

    bool bounded = false;
    double used = 0;
    EACH (item, &finding.measurements) {
        bounded |=
            text_equal(item->metric->name, "memory_limit_bytes") || text_equal(item->metric->name, "memory_high_bytes");
        used = text_equal(item->metric->name, "memory_working_set_bytes") ? item->value : used;
    }
    measurements_clear(&finding.measurements);
    const char *statm = text_after(parts[0].text, "/proc/PID/statm\n");
    char pages[11] = "";
    if (bounded || !statm || sscanf(statm, "%*[0-9]%*[ ]%10[0-9]", pages) != 1 || strlen(pages) > 9)
        return false;
    REQUIRE(used == strtod(pages, NULL) * (double)sysconf(_SC_PAGESIZE), statm);
    return used > 0;
}

/* The names in a crash directory, as files below ".". */
static bool fuzz_crashes(Part *parts)
{
    uint64_t recent = 0, all = 0;
    pretend_files(parts);
    REQUIRE(crashes_count(-1, SOME_TIME, &recent) == 0 && crashes_count(-1, 0, &all) == 0, parts[0].text);
    REQUIRE(recent <= all && all <= PART_LIMIT, "a longer time never has fewer reports");
    return recent > 0 && recent < all;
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

static bool holds_number(const char *text, unsigned long number)
{
    for (char *end = NULL; text && (text = strpbrk(text, "0123456789")); text = end)
        if (strtoul(text, &end, 10) == number)
            return true;
    return false;
}

/* The status of an OSD whose device is open to it only through a supplementary group, for which GID stands. */
static bool fuzz_groups(Part *parts)
{
    char data[] = "/tmp/storvigil-fuzz-XXXXXX";
    REQUIRE(mkdtemp(data), data);
    AUTO_FREE char *block = xasprintf("%s/block", data);
    REQUIRE(mkfifo(block, 0) == 0 && chmod(block, 0060) == 0, block);
    AUTO_FREE char *status = xasprintf("/proc/PID/status\n%s", parts[0].text);
    char *mark = strstr(status, "GID");
    AUTO_FREE char *file =
        mark ? xasprintf("%.*s%u%s", (int)(mark - status), status, getegid(), mark + 3) : TAKE(status);
    Part files[PART_LIMIT] = {{file, strlen(file)}};
    pretend_files(files);
    Target osd = {.name = "osd.0", .kind = KIND_OSD, .place.at[PLACE_DATA_DIR] = data, .process.pid = NO_PID};
    Verdict found = glance(&osd, &(Plan){.owner = {geteuid() + 1, getegid() + 1}});
    REQUIRE(unlink(block) == 0 && rmdir(data) == 0, data);
    require_verdict(found);
    REQUIRE(found.level != LEVEL_OK || holds_number(strstr(file, "Groups:"), getegid()), file);
    return found.level == LEVEL_OK;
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
    {"host", "process", fuzz_process}, {"host", "cgroup", fuzz_cgroup},
    {"host", "memory", fuzz_memory},   {"host", "crashes", fuzz_crashes},
    {"host", "groups", fuzz_groups},   {"host", "mounts", fuzz_mounts},
    {"host", "network", fuzz_network}, {"host", "kernel-log", fuzz_kernel_log},
    {"host", "sysfs", fuzz_sysfs},     {0},
};
