#pragma once

#define DEFAULT_SOCKET_PATH "/run/storvigil/agent.sock"
