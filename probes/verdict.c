#include "probes/verdict.h"

#include <errno.h>
#include <stdio.h>

#include "common/text.h"

static const struct {
    const char *name;
    Level level;
    bool live;
    bool ready;
} reasons[] = {
#define X(id, name, level, live, ready) {name, LEVEL_##level, live, ready},
    REASONS(X)
#undef X
};

static const char *const levels[] = {"ok", "warning", "critical", "unknown"};

PRINTF(3, 0) static Verdict make(Level level, Reason reason, const char *format, va_list arguments)
{
    Verdict made = {.level = level, .reason = reason};
    vsnprintf(made.message, sizeof(made.message), format, arguments);
    text_clean(made.message);
    return made;
}

Verdict verdict(Reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Verdict made = make(reasons[reason].level, reason, format, arguments);
    va_end(arguments);
    return made;
}

Verdict verdict_at(Level level, Reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Verdict made = make(level, reason, format, arguments);
    va_end(arguments);
    return made;
}

Verdict verdict_cannot(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Verdict what = make(LEVEL_UNKNOWN, REASON_UNREADABLE, format, arguments);
    va_end(arguments);
    if (abs(code) == EACCES || abs(code) == EPERM)
        return verdict(REASON_PERMISSION_DENIED, "cannot %s: %s; run storvigil as root", what.message,
                       errno_text(code));
    return verdict(REASON_UNREADABLE, "cannot %s: %s", what.message, errno_text(code));
}

Verdict verdict_worse(Verdict a, Verdict b)
{
    if (a.level != b.level)
        return level_severity(a.level) > level_severity(b.level) ? a : b;
    return a.reason <= b.reason ? a : b;
}

int level_severity(Level level)
{
    static const int severities[] = {[LEVEL_OK] = 0, [LEVEL_WARNING] = 1, [LEVEL_UNKNOWN] = 2, [LEVEL_CRITICAL] = 3};
    return severities[level];
}

const char *level_name(Level level)
{
    return levels[level];
}

int level_parse(const char *name, Level *ret)
{
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (text_equal(name, levels[i])) {
            *ret = (Level)i;
            return 0;
        }
    return -EINVAL;
}

const char *reason_name(Reason reason)
{
    return reasons[reason].name;
}

int reason_parse(const char *name, Reason *ret)
{
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (text_equal(name, reasons[i].name)) {
            *ret = (Reason)i;
            return 0;
        }
    return -EINVAL;
}

bool reason_is_live(Reason reason)
{
    return reasons[reason].live;
}

bool reason_is_ready(Reason reason)
{
    return reasons[reason].ready;
}

bool reason_is_progress(Reason reason)
{
    return reason == REASON_STARTING || reason == REASON_RECOVERING || reason == REASON_DEFRAGMENTING;
}
