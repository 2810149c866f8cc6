/* Compares what a daemon started with against what a restart would give it. */
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <string.h>
#include <sys/param.h>

#include "common/file.h"
#include "probes/files/drift.h"
#include "probes/files/pem.h"
#include "probes/files/stamp.h"
#include "probes/host/notes.h"

#define DIGEST_BYTES 32
#define DELETED " (deleted)"
/* A start-up script, or k3s, may make its CA after its process began and before etcd reads it. */
#define START_UP_ALLOWANCE (5 * MINUTE)

static const char *const input_keys[] = {"binary", "config", "serverCa", "peerCa"};

static cJSON *renew(cJSON *object, Input input)
{
    return note(object, input_keys[input], cJSON_CreateObject());
}

/* What the memo holds of a file that has not been written since; NULL if it must be read. */
static const char *recall(const cJSON *memo, Input input, const Buffer *stamp)
{
    const cJSON *kept = json_get(memo, input_keys[input]);
    return text_equal(json_get_text(kept, "stamp"), stamp->data) ? json_get_text(kept, "found") : NULL;
}

static const char *remember(cJSON *memo, Input input, const Buffer *stamp, const char *found)
{
    cJSON *kept = renew(memo, input);
    json_add_text(kept, "stamp", stamp->data);
    json_add_text(kept, "found", found);
    return json_get_text(kept, "found");
}

static InputFacts failed(InputFacts facts, int error)
{
    facts.change = error == -ENOENT || error == -ENOTDIR ? CHANGE_REMOVED : CHANGE_UNREADABLE;
    facts.error = error;
    return facts;
}

static bool leads_to(pid_t pid, const char *path, const struct stat *file)
{
    struct stat status;
    AUTO_CLOSE int fd = *path == '/' ? process_open(pid, path, O_PATH) : -1;
    return fd >= 0 && fstat(fd, &status) == 0 && file_same(&status, file);
}

/* The path that a restart would run, as the process names it; NULL for a program that never had one.
 * The name it was started by is best, since an upgrade may move a link and leave the old file alone. */
static char *binary_path(pid_t pid, const struct stat *running)
{
    AUTO_STRINGS Strings arguments = {0};
    if (process_arguments(pid, &arguments) == 0 && arguments.count > 0 && leads_to(pid, arguments.items[0], running))
        return xstrdup(arguments.items[0]);
    AUTO_FREE char *path = NULL;
    if (link_read(AT_FDCWD, PROC_PATH(pid, "exe"), &path) < 0 || text_after(path, "/memfd:"))
        return NULL;
    if (text_ends_with(path, DELETED))
        return xstrndup(path, strlen(path) - strlen(DELETED));
    return leads_to(pid, path, running) ? TAKE(path) : NULL;
}

/* 1 if two regular files of one size differ. `installed` is an O_PATH descriptor. */
static int binaries_differ(pid_t pid, int installed)
{
    AUTO_FREE char *chunks = xcalloc(2, 64 * KIB);
    AUTO_CLOSE int old = open(PROC_PATH(pid, "exe"), O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int new = old < 0 ? -1 : open(FD_PATH(installed), O_RDONLY | O_CLOEXEC);
    if (new < 0)
        return -errno;
    for (;;) {
        ssize_t got = read(old, chunks, 64 * KIB), other = read(new, chunks + 64 * KIB, 64 * KIB);
        if (got < 0 || other < 0)
            return -errno;
        if (got != other || memcmp(chunks, chunks + 64 * KIB, (size_t)got) != 0)
            return 1;
        if (got == 0)
            return 0;
    }
}

InputFacts drift_of_binary(const Process *process, cJSON *baseline, cJSON *memo)
{
    InputFacts facts = {0};
    struct stat running, installed;
    TEXT_COPY(facts.path, PROC_PATH(process->pid, "exe"));
    if (stat(facts.path, &running) < 0)
        return failed(facts, errno == ENOENT ? -ESRCH : -errno);

    /* The process may have been a wrapper at the first look, and have run the daemon in its own place since. */
    AUTO_FREE char *inode = xasprintf("%ju", (uintmax_t)running.st_ino);
    const cJSON *first = json_get(baseline, input_keys[INPUT_BINARY]);
    if (!text_equal(json_get_text(first, "inode"), inode)) {
        AUTO_FREE char *found = binary_path(process->pid, &running);
        if (!found)
            return (InputFacts){0};
        cJSON *made = renew(baseline, INPUT_BINARY);
        json_add_text(made, "inode", inode);
        note_text(made, "path", found);
        first = made;
    }
    const char *path = json_get_text(first, "path");
    TEXT_COPY(facts.path, path);

    AUTO_CLOSE int fd = path ? process_open(process->pid, path, O_PATH) : -EINVAL;
    if (fd < 0 || fstat(fd, &installed) < 0)
        return failed(facts, fd < 0 ? fd : -errno);
    if (file_same(&running, &installed))
        return facts;

    AUTO_BUFFER Buffer stamp = {0};
    stamp_add(&stamp, &running);
    stamp_add(&stamp, &installed);
    const char *found = recall(memo, INPUT_BINARY, &stamp);
    if (!found) {
        int r =
            !S_ISREG(installed.st_mode) || installed.st_size != running.st_size ? 1 : binaries_differ(process->pid, fd);
        if (r < 0)
            return failed(facts, r);
        found = remember(memo, INPUT_BINARY, &stamp, r ? "other" : "same");
    }
    facts.change = text_equal(found, "same") ? CHANGE_NONE : CHANGE_CONTENT;
    return facts;
}

static void add_digest(Strings *digests, const void *data, size_t size)
{
    unsigned char digest[DIGEST_BYTES] = {0};
    char text[2 * DIGEST_BYTES + 1] = "";
    gnutls_hash_fast(GNUTLS_DIG_SHA256, data, size, digest);
    gnutls_hex_encode(&(gnutls_datum_t){digest, sizeof(digest)}, text, &(size_t){sizeof(text)});
    strings_add(digests, text);
}

/* A bundle is the set of its certificates, whatever their order and the text between them.
 * `*newest` becomes the latest start among those that are already valid at `written`. */
static int digest_file(const char *path, bool is_bundle, Usec written, char **ret, Usec *newest)
{
    CLEANUP(pem_wipe) Buffer text = {0};
    int r = pem_read(path, &text);
    if (r < 0)
        return r;
    CLEANUP(bundle_clear) Bundle bundle = {0};
    AUTO_STRINGS Strings parts = {0}, whole = {0};
    if (is_bundle && bundle_parse(&text, &bundle) == 0) {
        for (unsigned i = 0; i < bundle.count; i++) {
            gnutls_datum_t der = {0};
            gnutls_x509_crt_export2(bundle.items[i], GNUTLS_X509_FMT_DER, &der);
            add_digest(&parts, der.data, der.size);
            gnutls_free(der.data);
            Usec start = certificate_start(bundle.items[i]);
            *newest = start <= written ? MAX(*newest, start) : *newest;
        }
        strings_sort_unique(&parts);
        pem_wipe(&text);
        EACH (part, &parts)
            buffer_puts(&text, *part);
    }
    add_digest(&whole, buffer_text(&text), text.length);
    *ret = xstrdup(whole.items[0]);
    return 0;
}

InputFacts drift_of_file(Input input, const char *path, Usec started, cJSON *baseline, cJSON *memo)
{
    InputFacts facts = {0};
    if (!path)
        return facts;
    TEXT_COPY(facts.path, path);
    const cJSON *first = json_get(baseline, input_keys[input]);
    if (!text_equal(json_get_text(first, "path"), path) || !json_get_text(first, "digest"))
        first = NULL;

    struct stat status;
    if (stat(path, &status) < 0) /* a file that was never seen may never have been there */
        return errno == ENOENT && !first ? facts : failed(facts, -errno);
    facts.time = file_changed_at(&status);
    AUTO_BUFFER Buffer stamp = {0};
    stamp_add(&stamp, &status);
    const char *digest = first ? recall(memo, input, &stamp) : NULL;
    Usec newest = 0;
    if (!digest) {
        AUTO_FREE char *found = NULL;
        int r = digest_file(path, input != INPUT_CONFIG, facts.time, &found, &newest);
        if (r < 0)
            return failed(facts, r);
        digest = remember(memo, input, &stamp, found);
    }

    if (!first) {
        /* The daemon cannot have read a CA that was made after it started. */
        if (newest > started + START_UP_ALLOWANCE) {
            facts.change = CHANGE_CONTENT;
            return facts;
        }
        cJSON *made = renew(baseline, input);
        note_text(made, "path", path);
        json_add_text(made, "digest", digest);
        json_add_time(made, "writtenLate", facts.time > started ? facts.time : 0);
        first = made;
    }
    if (!text_equal(json_get_text(first, "digest"), digest)) {
        facts.change = CHANGE_CONTENT;
    } else if (json_get(first, "writtenLate")) {
        facts.change = CHANGE_UNSEEN;
        facts.time = json_get_time(first, "writtenLate");
    }
    return facts;
}
