#include "probes/units.h"

#define ENTRY_LIMIT 65536

Strings survey_enabled_units(Survey *survey)
{
    static const char *const directories[] = {"/etc/systemd/system", "/run/systemd/system"};
    Strings units = {0};
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        AUTO_STRINGS Strings entries = {0};
        survey_list(survey, directories[i], ENTRY_LIMIT, &entries);
        EACH (entry, &entries) {
            if (!text_ends_with(*entry, ".target.wants"))
                continue;
            AUTO_FREE char *wants = xasprintf("%s/%s", directories[i], *entry);
            survey_list(survey, wants, ENTRY_LIMIT, &units);
        }
    }
    return units;
}
