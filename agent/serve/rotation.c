#include "agent/serve/rotation.h"

#include "common/log.h"

/* Reading again follows links, mounts and Kubernetes' swapped directories, all of which a watch would miss. */
#define LOOK_INTERVAL (2 * SECOND)

typedef struct Files {
    char *paths[TLS_PARTS];
    Buffer bundle;
} Files;

struct Rotation {
    Jobs *jobs;
    void (*rotated)(void *owner);
    void *owner;
    Files files;
    Usec interval;
    sd_event_source *timer;
    Job *job;
    unsigned failures; /* running */
};

typedef struct Look {
    Files known;
    Buffer found;
    int result;
    Error error;
} Look;

static void files_clear(Files *files)
{
    for (size_t part = 0; part < TLS_PARTS; part++)
        free(TAKE(files->paths[part]));
    buffer_clear(&files->bundle);
}

static void files_set(Files *files, char *const paths[TLS_PARTS], const Buffer *bundle)
{
    files_clear(files);
    for (size_t part = 0; part < TLS_PARTS; part++)
        files->paths[part] = xstrdup(paths[part]);
    buffer_append(&files->bundle, bundle->data, bundle->length);
}

/* Checks what it finds, unless that is the `known` bundle. */
static int read_checked(char *const paths[TLS_PARTS], const Buffer *known, Buffer *found, Error *error)
{
    CLEANUP(credentials_unrefp) Credentials *credentials = NULL;
    int r = tls_bundle_read(paths, found, error);
    return r < 0 || buffer_equal(found, known) ? r : credentials_new(found, &credentials, error);
}

#define PATHS_OF(config) ((char *[]){(config)->tls.cert_file, (config)->tls.key_file, (config)->tls.client_ca_file})

int server_prepare(const Config *config, Buffer *credentials, Error *error)
{
    return config->tls.cert_file ? read_checked(PATHS_OF(config), &(Buffer){0}, credentials, error) : 0;
}

static void look_work(void *data)
{
    Look *look = data;
    look->result = read_checked(look->known.paths, &look->known.bundle, &look->found, &look->error);
}

static void look_done(void *data, void *owner)
{
    Look *look = data;
    Rotation *rotation = owner;
    rotation->job = NULL;
    timer_arm(rotation->timer, rotation->interval);
    if (look->result < 0) {
        /* One look may fall between the writing of a certificate and of its key. */
        if (++rotation->failures == 2)
            log_warning("still serving with the old TLS files: %s", look->error.text);
        return;
    }
    rotation->failures = 0;
    if (!buffer_equal(&look->found, &rotation->files.bundle)) {
        files_set(&rotation->files, look->known.paths, &look->found);
        rotation->rotated(rotation->owner);
        log_info("the TLS files changed: serving with the new ones");
    }
}

static void look_free(void *data)
{
    Look *look = data;
    files_clear(&look->known);
    buffer_clear(&look->found);
    free(look);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    static const JobType type = {.work = look_work, .done = look_done, .free = look_free};
    Rotation *rotation = userdata;
    Look *look = NEW(Look);
    files_set(&look->known, rotation->files.paths, &rotation->files.bundle);
    rotation->job = job_start(rotation->jobs, &type, look, rotation);
    return 0;
}

Rotation *rotation_new(sd_event *loop, Jobs *jobs, void (*rotated)(void *owner), void *owner)
{
    Rotation *rotation = NEW(Rotation);
    *rotation =
        (Rotation){.jobs = jobs, .rotated = rotated, .owner = owner, .timer = timer_new(loop, on_timer, rotation)};
    return rotation;
}

void rotation_free(Rotation *rotation)
{
    if (!rotation)
        return;
    job_abandon(rotation->job);
    sd_event_source_unref(rotation->timer);
    files_clear(&rotation->files);
    free(rotation);
}

void rotation_follow(Rotation *rotation, const Config *config, const Buffer *bundle)
{
    job_abandon(TAKE(rotation->job));
    files_set(&rotation->files, PATHS_OF(config), bundle);
    rotation->failures = 0;
    rotation->interval =
        config->settings->host_interval < LOOK_INTERVAL ? config->settings->host_interval : LOOK_INTERVAL;
    if (bundle->length > 0)
        timer_arm(rotation->timer, rotation->interval);
    else
        timer_disarm(rotation->timer);
}

const Buffer *rotation_bundle(const Rotation *rotation)
{
    return &rotation->files.bundle;
}
