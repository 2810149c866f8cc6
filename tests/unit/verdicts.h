/* cmocka, and what the tests of judges share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "probes/verdict.h"

#define assert_verdict(made, wanted_reason, wanted_level, part)        \
    do {                                                               \
        Verdict made_ = (made);                                        \
        assert_string_equal(reason_name(made_.reason), wanted_reason); \
        assert_int_equal(made_.level, LEVEL_##wanted_level);           \
        if (!strstr(made_.message, part))                              \
            fail_msg("\"%s\" is not in \"%s\"", part, made_.message);  \
    } while (0)

#define PROPERTY_ROUNDS 5000

static inline unsigned roll(unsigned *seed, unsigned sides)
{
    return (unsigned)rand_r(seed) / 16 % sides;
}

/* Of a verdict that must be whole: it has a message, whose end is not cut off. 0 is ok. */
static inline int severity_of(Verdict found)
{
    assert_in_range(strlen(found.message), 1, MESSAGE_SIZE - 2);
    return level_severity(found.level);
}
