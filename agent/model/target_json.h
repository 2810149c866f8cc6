/* Targets and their parts as JSON, for the status document and the state file alike. */
#pragma once

#include "common/json.h"
#include "probes/target.h"

typedef enum Audience {
    FOR_STATUS, /* with the measurements */
    FOR_STATE,  /* with the whole place and report */
} Audience;

cJSON *target_to_json(const Target *target, Audience audience);
/* `target` must be empty, and stays so on -EBADMSG. */
int target_from_json(const cJSON *object, Target *target);

/* These write and read the keys "conditions" and "maintenance" of `object`. */
void conditions_add_json(cJSON *object, const Conditions *conditions);
void conditions_from_json(const cJSON *object, Conditions *conditions);
void maintenance_add_json(cJSON *object, const Maintenance *maintenance);
Maintenance maintenance_from_json(const cJSON *object);

cJSON *members_to_json(const Membership *membership); /* an array */
