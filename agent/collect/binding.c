/* Ties a target to its process, and notices at once when that ends. */
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "agent/collect/collector.h"
#include "common/file.h"

void binding_forget_paths(Place *place)
{
    for (PlaceField field = 0; field < PLACE_COUNT; field++)
        if (text_after(place->at[field], "/proc/"))
            place_set(place, field, NULL);
}

void binding_forget(Watch *watch, const Process *ended)
{
    watch->last_pid = ended->pid;
    for (CheckId check = 0; ended->pid != 0 && check < CHECK_COUNT; check++)
        watch->runs[check].exited = *ended;
    binding_forget_paths(&watch->learned);
    watch_locate(watch);
}

void binding_release(Watch *watch)
{
    Process process = watch->target.process;
    if (process.pid == 0)
        return;
    if (watch->contacts.answered)
        watch->proven_start_ticks = process.start_ticks;
    watch->target.process = (Process){0};
    watch->exit_source = sd_event_source_disable_unref(watch->exit_source);
    watch->contacts = (Contacts){0};
    watch->probe_outdated = true;
    watch->gone_at = collector_now(watch->collector);
    binding_forget(watch, process_is_running(&process) ? &(Process){0} : &process);
    checks_request(watch);
    state_touch(watch->collector);
}

static void notice_exit(Watch *watch)
{
    binding_release(watch);
    /* A successor may be there already. */
    discovery_request(watch->collector, SOURCE_PROCESSES);
    discovery_request(watch->collector, SOURCE_SOCKETS);
}

static int on_process_exit(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *userdata)
{
    notice_exit(userdata);
    return 0;
}

/* Where this fails, as with no free descriptor, binding_tick() looks at every interval instead. */
static void watch_for_exit(Watch *watch)
{
    const Process *process = &watch->target.process;
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (pidfd < 0 || !process_is_running(process) ||
        sd_event_add_io(watch->collector->loop, &watch->exit_source, pidfd, EPOLLIN, on_process_exit, watch) < 0)
        return;
    sd_event_source_set_io_fd_own(watch->exit_source, true);
    take_fd(&pidfd);
}

bool binding_set(Watch *watch, const Process *process)
{
    Target *target = &watch->target;
    if (process_same(&target->process, process))
        return true;
    Process now = *process; /* a failure to look is no sign of death */
    if (process_read(process->pid, &now) == -ESRCH || !process_same(&now, process))
        return false;

    binding_release(watch);
    /* A refusal from before this process says nothing about it. */
    if (watch->contacts.heard && watch->contacts.outcome.contact == CONTACT_REFUSED) {
        watch->contacts = (Contacts){0};
        watch->poll_due = true;
    }
    target->process = now;
    watch->peer_invisible = watch->vetting_tried = false;
    watch_for_exit(watch);
    checks_request(watch);
    state_touch(watch->collector);
    return true;
}

void binding_tick(Watch *watch)
{
    /* A process that is stuck in its exit, as on a dead disk, never wakes its pidfd. */
    bool must_look = watch->exit_suspected || !watch->exit_source;
    watch->exit_suspected = false;
    if (watch->target.process.pid == 0 || !must_look)
        return;
    if (!process_is_running(&watch->target.process))
        notice_exit(watch);
    else if (!watch->exit_source)
        watch_for_exit(watch);
}

void binding_refresh(Watch *watch)
{
    Process *process = &watch->target.process, now = {0};
    if (process->pid == 0 || process_read(process->pid, &now) < 0 || !process_same(&now, process))
        return;
    if (now.owner.uid != process->owner.uid)
        checks_request(watch);
    *process = now;
    watch->vetting_tried = false;
    binding_note_account(watch);
}

typedef struct VettingJob {
    Settings *settings;
    Process process;
    char *data_dir;
    bool passed;
} VettingJob;

static void vetting_work(void *data)
{
    VettingJob *job = data;
    struct stat status;
    job->passed = process_is_trusted(&job->process, job->settings) ||
                  (job->data_dir && stat(job->data_dir, &status) == 0 && status.st_uid == job->process.owner.uid);
}

static void vetting_done(void *data, void *owner)
{
    const VettingJob *job = data;
    Watch *watch = owner;
    watch->vetting_job = NULL;
    if (job->passed)
        watch->vetted = job->process;
    binding_note_account(watch);
    watch_touch(watch);
}

static void vetting_free(void *data)
{
    VettingJob *job = data;
    settings_unref(job->settings);
    free(job->data_dir);
    free(job);
}

static const JobType vetting_job = {vetting_work, vetting_done, vetting_free, .urgent = true};

/* Whoever can make a socket can be its peer, and must not be given a daemon's data for that. */
static bool is_vetted(Watch *watch)
{
    const Process *process = &watch->target.process;
    if (process->owner.uid == 0 ||
        (process_same(&watch->vetted, process) && watch->vetted.owner.uid == process->owner.uid))
        return true;
    if (!watch->vetting_tried && !watch->vetting_job) {
        VettingJob *job = NEW(VettingJob);
        *job = (VettingJob){settings_ref(watch->host.settings), *process,
                            xstrdup(watch->target.place.at[PLACE_DATA_DIR]), false};
        watch->vetting_tried = true;
        watch->vetting_job = job_start(watch->collector->jobs, &vetting_job, job, watch);
    }
    return false;
}

/* Repair goes by this. Root proves nothing, as Ceph starts as root; nor does a start that fails under a wrong user. */
void binding_note_account(Watch *watch)
{
    const Process *process = &watch->target.process;
    const char *known = watch->learned.at[PLACE_RAN_AS];
    if (process->pid == 0 || !watch->seen_running)
        return;
    const char *owner = OWNER_TEXT(process->owner.uid == 0 ? (Owner){0} : process->owner);
    if (known && (text_equal(known, owner) || process->owner.uid == 0 ||
                  (!watch->contacts.answered && !text_equal(known, OWNER_TEXT((Owner){0})))))
        return;
    if (!is_vetted(watch))
        return;
    place_set(&watch->learned, PLACE_RAN_AS, owner);
    watch_locate(watch);
}
