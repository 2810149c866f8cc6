#include "agent/model/control.h"

#include <fcntl.h>
#include <gnutls/crypto.h>
#include <string.h>
#include <sys/file.h>

#include "common/file.h"
#include "common/json.h"

#define FORMAT_VERSION 1
#define REQUEST_SIZE_LIMIT (16 * KIB)

#define MAINTENANCE "maintenance"
#define FORGET "forget"

static char *directory_of(const char *state_dir)
{
    return xasprintf("%s/" CONTROL_DIRECTORY, state_dir);
}

/* A target's name may hold any character, and be too long for a file's once it is escaped. */
static char *file_name(const char *request, const char *target)
{
    unsigned char digest[32] = {0};
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, target, strlen(target), digest) < 0)
        abort();
    Buffer name = {0};
    buffer_printf(&name, "%s-", request);
    for (size_t i = 0; i < sizeof(digest) / 2; i++)
        buffer_printf(&name, "%02x", digest[i]);
    return name.data;
}

static int read_request(const char *directory, const char *name, Control *control)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    AUTO_BUFFER Buffer content = {0};
    AUTO_JSON cJSON *document = NULL;
    int r = file_read(AT_FDCWD, path, REQUEST_SIZE_LIMIT, &content);
    if (r == 0)
        r = json_parse(buffer_text(&content), content.length, &document);
    if (r < 0)
        return r;

    const char *request = json_get_text(document, "request"), *target = json_get_text(document, "target");
    if (json_get_u64(document, "version") != FORMAT_VERSION)
        return -EPROTONOSUPPORT;
    if (!request || !target)
        return -EBADMSG;
    /* No command could withdraw a copy under another name. */
    AUTO_FREE char *proper_name = file_name(request, target);
    if (!text_equal(name, proper_name))
        return -EBADMSG;

    if (text_equal(request, FORGET)) {
        strings_add(&control->forgotten, target);
    } else if (text_equal(request, MAINTENANCE)) {
        Hold *hold = LIST_ADD(&control->holds);
        TEXT_COPY(hold->target, target);
        hold->maintenance = (Maintenance){
            .on = true, .since = json_get_u64(document, "sinceUsec"), .until = json_get_u64(document, "untilUsec")};
        TEXT_COPY(hold->maintenance.reason, json_get_text(document, "reason"));
    } else {
        return -EPROTONOSUPPORT;
    }
    return 0;
}

int control_read(const char *state_dir, Control *control)
{
    AUTO_FREE char *directory = directory_of(state_dir);
    AUTO_STRINGS Strings names = {0};
    int r = directory_list(AT_FDCWD, directory, CONTROL_LIMIT, &names);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    EACH (name, &names) {
        r = (*name)[0] == '.' ? 0 : read_request(directory, *name, control);
        if (r < 0 && r != -ENOENT && !control->problem.text[0])
            error_set(&control->problem, r, "%s/%s is passed over (%s): remove it and repeat the command that wrote it",
                      directory, *name, r == -EPROTONOSUPPORT ? "not in this version's format" : errno_text(r));
    }
    return 0;
}

Maintenance control_own_maintenance(const Control *control, const char *target, Usec wall)
{
    EACH (hold, &control->holds)
        if (text_equal(hold->target, target) && (hold->maintenance.until == 0 || wall < hold->maintenance.until))
            return hold->maintenance;
    return (Maintenance){0};
}

Maintenance control_maintenance(const Control *control, const char *target, Usec wall)
{
    Maintenance own = control_own_maintenance(control, target ? target : "", wall);
    return own.on ? own : control_own_maintenance(control, "", wall);
}

static int withdraw(const char *state_dir, const char *request, const char *target)
{
    AUTO_FREE char *directory = directory_of(state_dir), *name = file_name(request, target);
    AUTO_CLOSE int dirfd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dirfd < 0 || unlinkat(dirfd, name, 0) < 0 || fsync(dirfd) < 0)
        return errno == ENOENT ? 0 : -errno;
    return 0;
}

/* Adds what every request has to `document`, and writes it. */
static int submit(const char *state_dir, const char *request, const char *target, cJSON *document)
{
    json_add_u64(document, "version", FORMAT_VERSION);
    json_add_text(document, "request", request);
    json_add_text(document, "target", target);
    AUTO_FREE char *directory = directory_of(state_dir), *name = file_name(request, target);
    AUTO_FREE char *text = json_print(document);
    int r = directory_make(state_dir, 0700);
    if (r == 0)
        r = directory_make(directory, 0700);
    if (r < 0)
        return r;
    /* Two writers of one file would share its draft. */
    AUTO_CLOSE int lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return -errno;
    return file_replace(directory, name, text, strlen(text));
}

int control_set_maintenance(const char *state_dir, const char *target, const Maintenance *maintenance)
{
    if (!maintenance->on)
        return withdraw(state_dir, MAINTENANCE, target);
    AUTO_JSON cJSON *document = cJSON_CreateObject();
    json_add_text(document, "reason", maintenance->reason);
    json_add_u64(document, "sinceUsec", maintenance->since);
    json_add_u64(document, "untilUsec", maintenance->until);
    return submit(state_dir, MAINTENANCE, target, document);
}

int control_forget(const char *state_dir, const char *target)
{
    AUTO_JSON cJSON *document = cJSON_CreateObject();
    int r = submit(state_dir, FORGET, target, document);
    return r < 0 ? r : withdraw(state_dir, MAINTENANCE, target);
}

int control_acknowledge_forget(const char *state_dir, const char *target)
{
    return withdraw(state_dir, FORGET, target);
}

void control_clear(Control *control)
{
    free(control->holds.items);
    strings_clear(&control->forgotten);
    *control = (Control){0};
}
