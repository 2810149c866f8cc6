#define SD_JOURNAL_SUPPRESS_LOCATION
#include "common/log.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "common/file.h"
#include "common/thread.h"

/* The first field of an entry is its MESSAGE. */
typedef LIST(Strings) Entries;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool background;
    bool writing;
    Entries backlog;
    size_t dropped;
} logger = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    AUTO_FREE char *own = xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return text_equal(stream, own);
}

static void write_entry(Strings *entry)
{
    if (stderr_is_journal()) {
        AUTO_FREE struct iovec *fields = xcalloc(entry->count, sizeof(*fields));
        for (size_t i = 0; i < entry->count; i++)
            fields[i] = (struct iovec){entry->items[i], strlen(entry->items[i])};
        sd_journal_sendv(fields, (int)entry->count);
    } else {
        AUTO_FREE char *line = xasprintf("%s\n", text_after(entry->items[0], "MESSAGE="));
        fd_write_all(STDERR_FILENO, line, strlen(line));
    }
    strings_clear(entry);
}

static void *write_backlog(UNUSED void *unused)
{
    for (;;) {
        pthread_mutex_lock(&logger.lock);
        logger.writing = false;
        pthread_cond_broadcast(&logger.changed);
        while (logger.backlog.count == 0)
            pthread_cond_wait(&logger.changed, &logger.lock);
        Entries entries = logger.backlog;
        size_t dropped = logger.dropped;
        logger.backlog = (Entries){0};
        logger.dropped = 0;
        logger.writing = true;
        pthread_mutex_unlock(&logger.lock);

        EACH (entry, &entries)
            write_entry(entry);
        free(entries.items);
        if (dropped > 0)
            log_warning("%zu log lines were dropped while the log was blocked", dropped);
    }
    return NULL;
}

void log_entry(int priority, const Strings *fields, const char *format, ...)
{
    char message[2048] = "MESSAGE=";
    size_t start = strlen(message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + start, sizeof(message) - start, format, arguments);
    va_end(arguments);

    AUTO_STRINGS Strings entry = {0};
    AUTO_FREE char *priority_field = xasprintf("PRIORITY=%d", priority);
    strings_add(&entry, message);
    strings_add(&entry, priority_field);
    strings_add(&entry, "SYSLOG_IDENTIFIER=" PACKAGE_NAME);
    if (fields)
        EACH (field, fields)
            strings_add(&entry, *field);
    EACH (field, &entry)
        text_clean(*field);

    if (!logger.background) {
        write_entry(&entry);
        return;
    }
    pthread_mutex_lock(&logger.lock);
    if (logger.backlog.count < LOG_BACKLOG) {
        *LIST_ADD(&logger.backlog) = entry;
        entry = (Strings){0};
    } else {
        logger.dropped++;
    }
    pthread_cond_broadcast(&logger.changed);
    pthread_mutex_unlock(&logger.lock);
}

void log_start_background(void)
{
    logger.background = thread_start(write_backlog, NULL) == 0;
}

void log_flush(void)
{
    struct timespec deadline = thread_deadline(500 * MILLISECOND);
    pthread_mutex_lock(&logger.lock);
    while ((logger.writing || logger.backlog.count > 0) &&
           pthread_cond_clockwait(&logger.changed, &logger.lock, CLOCK_MONOTONIC, &deadline) == 0)
        ;
    pthread_mutex_unlock(&logger.lock);
}
