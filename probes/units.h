/* What systemd has been told to start. */
#pragma once

#include "probes/probe.h"

/* The sorted names of the units that some target wants, for good or until the next boot. */
Strings survey_enabled_units(Survey *survey);
