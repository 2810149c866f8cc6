#include "agent/cli/nagios.h"

#include "agent/cli/report.h"

/* Apart from every status that a command has otherwise. Nagios numbers its states as we do our levels. */
#define FIRST_STATUS 64

/* What follows a bar would be read as performance data. */
static void put_text(Buffer *output, const char *text)
{
    for (; *text; text++)
        buffer_append(output, *text == '|' ? "/" : text, 1);
}

int nagios_report(const Snapshot *snapshot, const Target *only, Buffer *output)
{
    static const char *const states[] = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};
    Assessment assessment = report_assess(snapshot, only);
    buffer_printf(output, "STORVIGIL %s - ", states[assessment.level]);
    put_text(output, assessment.summary);
    if (assessment.cause[0]) {
        buffer_puts(output, "; ");
        put_text(output, assessment.cause);
    }

    size_t counts[COUNT_OF(states)] = {0};
    AUTO_BUFFER Buffer details = {0};
    AUTO_FREE Target **targets = snapshot_worst_first(snapshot);
    for (size_t i = 0; i < snapshot->targets.count; i++)
        for (CheckId check = 0; check < CHECK_COUNT; check++) {
            const Verdict *found = &targets[i]->results[check].verdict;
            if (!report_counts(targets[i], check, only))
                continue;
            counts[found->level]++;
            if (found->level != LEVEL_OK)
                buffer_printf(&details, "%s: %s %s %s: %s\n", states[found->level], targets[i]->name, check_name(check),
                              reason_name(found->reason), found->message);
        }
    buffer_printf(output, " | targets=%zu;;;0 not_ready=%zu;;;0 warning=%zu;;;0 critical=%zu;;;0 unknown=%zu;;;0\n",
                  assessment.targets, assessment.not_ready, counts[LEVEL_WARNING], counts[LEVEL_CRITICAL],
                  counts[LEVEL_UNKNOWN]);
    put_text(output, buffer_text(&details));
    return FIRST_STATUS + (int)assessment.level;
}

int nagios_exit_status(int command_status)
{
    return command_status >= FIRST_STATUS ? command_status - FIRST_STATUS : LEVEL_UNKNOWN;
}
