/* Knows a running etcd by its arguments, environment and configuration file, and an embedded one by its database. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "probes/etcd/locate.h"
#include "probes/probe.h"

#define DATABASE "/member/snap/db"

static bool wants(const char *comm)
{
    return text_equal(comm, "etcd") || text_equal(comm, "k3s") || text_equal(comm, "k3s-server");
}

static char *as_written(const void *context, const char *path)
{
    AUTO_FREE char *directory = NULL;
    if (*path == '/')
        return xstrdup(path);
    if (link_read(AT_FDCWD, PROC_PATH(((const Process *)context)->pid, "cwd"), &directory) < 0)
        return NULL;
    return xasprintf("%s/%s", text_equal(directory, "/") ? "" : directory, path);
}

/* An agent that is not root cannot look into the process's mount namespace, and takes it to be the host's. */
static bool is_kept_out(int code)
{
    return (code == -EACCES || code == -EPERM) && geteuid() != 0;
}

static char *on_the_host(const void *context, const char *path)
{
    char *found = NULL;
    return is_kept_out(process_host_path(((const Process *)context)->pid, path, &found)) ? as_written(context, path)
                                                                                         : found;
}

static int read_config(const Process *process, EtcdOptions *options)
{
    const char *path = options->at[ETCD_CONFIG_FILE];
    AUTO_CLOSE int fd = process_open(process->pid, path, O_PATH);
    const char *opened = fd >= 0 ? FD_PATH(fd) : NULL;
    AUTO_BUFFER Buffer text = {0};
    int r = fd;
    if (opened || (is_kept_out(fd) && *path == '/'))
        r = file_read(AT_FDCWD, opened ? opened : path, ETCD_FILE_LIMIT, &text);
    int parsed = etcd_options_read_config(options, buffer_text(&text), r < 0 ? 0 : text.length);
    return r < 0 ? r : parsed;
}

/* The data directory whose database the process holds open, or NULL. */
static char *held_data_dir(Survey *survey, pid_t pid)
{
    CLEANUP(closedirp) DIR *descriptors = opendir(PROC_PATH(pid, "fd"));
    if (!descriptors && survey)
        survey_failed(survey, errno, PROC_PATH(pid, "fd"));
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        AUTO_FREE char *path = NULL;
        if (link_read(dirfd(descriptors), entry->d_name, &path) == 0 && text_ends_with(path, DATABASE))
            return xstrndup(path, strlen(path) - strlen(DATABASE));
    }
    return NULL;
}

/* These two return whether all of the settings could be read, or an error if the process is no etcd server. */
static int read_standalone(Survey *survey, const Process *process, bool trusted, EtcdOptions *options)
{
    AUTO_STRINGS Strings arguments = {0}, environment = {0};
    int r = process_arguments(process->pid, &arguments);
    survey_failed(survey, r, PROC_PATH(process->pid, "cmdline"));
    if (r < 0 || !etcd_arguments_serve(&arguments))
        return -ESRCH;
    bool complete = process_environment(process->pid, &environment) == 0;
    etcd_options_read_command(options, &arguments, &environment);
    if (!options->at[ETCD_CONFIG_FILE])
        return complete;
    if (!trusted) {
        etcd_options_clear(options);
        return false;
    }
    complete = read_config(process, options) == 0;
    if (!complete)
        options->at[ETCD_DATA_DIR] = held_data_dir(NULL, process->pid);
    return complete;
}

static int read_embedded(Survey *survey, const Process *process, bool trusted, EtcdOptions *options)
{
    AUTO_FREE char *data = trusted ? held_data_dir(survey, process->pid) : NULL;
    if (!data)
        return -ESRCH;
    options->at[ETCD_CONFIG_FILE] = xasprintf("%s/config", data);
    bool complete = read_config(process, options) == 0;
    text_replace(&options->at[ETCD_DATA_DIR], data);
    return complete;
}

static void recognize(Survey *survey, const Process *process, const char *comm, bool trusted)
{
    /* Its files may have been edited since; what it runs with has not changed. */
    for (size_t i = 0; survey->previous && i < survey->previous->count; i++) {
        const Sighting *known = &survey->previous->items[i];
        if (known->kind == KIND_ETCD && process_same(&known->process, process) && known->untrusted != trusted &&
            known->place.at[PLACE_URL]) {
            Place *place = &sightings_add_copy(&survey->found, known)->place;
            if (trusted && !place->at[PLACE_CERT_FILE])
                etcd_locate_client(place);
            return;
        }
    }
    if (!process_shares_network(process->pid))
        return;
    CLEANUP(etcd_options_clear) EtcdOptions options = {0};
    int complete = (text_equal(comm, "etcd") ? read_standalone : read_embedded)(survey, process, trusted, &options);
    if (complete < 0)
        return;
    const char *name = options.at[ETCD_NAME] ? options.at[ETCD_NAME] : ETCD_DEFAULT_NAME;
    Place *place = &sightings_add(&survey->found, ORIGIN_PROCESS, KIND_ETCD, name)->place;
    if (!trusted) {
        /* Enough to tell it from other targets, and nothing that a check would open. */
        for (size_t i = 0; i < ETCD_OPTION_COUNT; i++)
            if (i != ETCD_NAME && i != ETCD_DATA_DIR && i != ETCD_CLIENT_URLS && i != ETCD_HTTP_URLS)
                free(TAKE(options.at[i]));
    }
    etcd_locate(place, &options, complete, trusted ? on_the_host : as_written, process);
    if (trusted)
        etcd_locate_client(place);
}

const Recognizer etcd_recognizer = {.wants = wants, .recognize = recognize};
