#pragma once

#include "agent/hook/answer.h"
#include "common/clock.h"

/* GETs ROUTE/TARGET from the agent. -ETIMEDOUT if the whole exchange takes longer than `timeout`. */
int ask_agent(const char *socket_path, const char *route, const char *target, Usec timeout, Answer *ret);
