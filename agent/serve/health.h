/* /livez, /readyz and /healthz, for the node and for one target. */
#pragma once

#include "agent/serve/exchange.h"

void render_agent_live(const View *view, const Request *request, Reply *reply);
void render_node_ready(const View *view, const Request *request, Reply *reply);
void render_node_healthy(const View *view, const Request *request, Reply *reply);

void render_target_live(const View *view, const Request *request, Reply *reply);
void render_target_ready(const View *view, const Request *request, Reply *reply);
void render_target_healthy(const View *view, const Request *request, Reply *reply);
