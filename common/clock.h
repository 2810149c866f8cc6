/* Time, in microseconds: the two clocks, text forms, and timers on the event loop. */
#pragma once

#include <stdint.h>
#include <systemd/sd-event.h>
#include <time.h>

#include "common/text.h"

typedef uint64_t Usec;
#define MILLISECOND UINT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

Usec clock_monotonic(void); /* for every decision */
Usec clock_wall(void);      /* for what people and other hosts read */

/* `now - then`, or 0 if a clock went back. */
static inline Usec elapsed(Usec now, Usec then)
{
    return now > then ? now - then : 0;
}

static inline Usec usec_of(struct timespec time)
{
    return (Usec)time.tv_sec * SECOND + (Usec)time.tv_nsec / 1000;
}

static inline struct timespec timespec_of(Usec time)
{
    return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND * 1000)};
}

/* "800ms", "1.5s", "5m", "1h30m", "2d", in either letter case. A bare number, 0 aside, is -EINVAL. */
int duration_parse(const char *text, Usec *ret);
/* Rounded down to its largest unit: "4m". The macros' results live to the end of the enclosing block. */
const char *format_duration(char *text, Usec duration);
#define DURATION(duration) format_duration((char[FIGURE_SIZE]){0}, duration)

/* RFC 3339 in UTC, to the second. */
int timestamp_parse(const char *text, Usec *ret);
const char *format_timestamp(char *text, Usec wall);
#define TIMESTAMP(wall) format_timestamp((char[FIGURE_SIZE]){0}, wall)

/* A monotonic timer that is exact to the millisecond and starts disarmed. Free it with sd_event_source_unref(). */
sd_event_source *timer_new(sd_event *loop, sd_event_time_handler_t handler, void *userdata);
void timer_arm(sd_event_source *timer, Usec delay);
/* The same, unless it is already due sooner. */
void timer_arm_within(sd_event_source *timer, Usec delay);
void timer_disarm(sd_event_source *timer);
