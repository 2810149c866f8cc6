#include "common/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static const struct {
    const char *name;
    Usec length;
} units[] = {{"d", DAY}, {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}, {"ms", MILLISECOND}};

static Usec read_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return usec_of(now);
}

Usec clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

Usec clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

static Usec unit_length(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(name, units[i].name, length) == 0)
            return units[i].length;
    return 0;
}

int duration_parse(const char *text, Usec *ret)
{
    double total = 0;
    if (!*text)
        return -EINVAL;
    for (const char *at = text_equal(text, "0") ? "" : text; *at;) {
        char *end = NULL;
        double count = strtod(at, &end);
        if (end == at || end != at + strspn(at, "0123456789."))
            return -EINVAL;
        at = end + strspn(end, " ");
        size_t length = strcspn(at, "0123456789. ");
        Usec unit = unit_length(at, length);
        if (unit == 0)
            return -EINVAL;
        total += count * (double)unit;
        at += length + strspn(at + length, " ");
    }
    if (total > (double)(36500 * DAY))
        return -ERANGE;
    *ret = (Usec)total;
    return 0;
}

const char *format_duration(char *text, Usec duration)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && duration < units[i].length)
        i++;
    snprintf(text, FIGURE_SIZE, "%" PRIu64 "%s", duration / units[i].length, duration ? units[i].name : "s");
    return text;
}

int timestamp_parse(const char *text, Usec *ret)
{
    struct tm parts = {0};
    const char *end = text ? strptime(text, "%Y-%m-%dT%H:%M:%SZ", &parts) : NULL;
    if (!end || *end || parts.tm_year < 70 || parts.tm_sec > 59)
        return -EINVAL;
    *ret = (Usec)timegm(&parts) * SECOND;
    return 0;
}

const char *format_timestamp(char *text, Usec wall)
{
    time_t seconds = (time_t)(wall / SECOND);
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    strftime(text, FIGURE_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return text;
}

sd_event_source *timer_new(sd_event *loop, sd_event_time_handler_t handler, void *userdata)
{
    sd_event_source *timer = NULL;
    /* An accuracy of 0 would mean 250 ms. After a loop's first timer this can fail only for want of memory. */
    if (sd_event_add_time(loop, &timer, CLOCK_MONOTONIC, UINT64_MAX, 1, handler, userdata) < 0)
        abort();
    timer_disarm(timer);
    return timer;
}

void timer_arm(sd_event_source *timer, Usec delay)
{
    sd_event_source_set_time(timer, clock_monotonic() + delay);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

void timer_arm_within(sd_event_source *timer, Usec delay)
{
    Usec due = 0;
    if (sd_event_source_get_enabled(timer, NULL) <= 0 || sd_event_source_get_time(timer, &due) < 0 ||
        due > clock_monotonic() + delay)
        timer_arm(timer, delay);
}

void timer_disarm(sd_event_source *timer)
{
    sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}
