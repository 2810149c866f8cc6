/* What a check concludes: a level, a stable reason, and a message that says what to do. */
#pragma once

#include <stdbool.h>

#include "common/memory.h"

/* The numbers are those of the level metric. */
typedef enum Level {
    LEVEL_OK,
    LEVEL_WARNING,
    LEVEL_CRITICAL,
    LEVEL_UNKNOWN,
} Level;

/* Identifier, name, usual level, and for the daemon check whether the target is live and ready.
 * Between two verdicts of one level, the reason that comes first here wins. */
#define REASONS(X)                                                        \
    /* daemon */                                                          \
    X(DORMANT, "Dormant", WARNING, true, false)                           \
    X(DOWN, "Down", CRITICAL, false, false)                               \
    X(HUNG, "Hung", CRITICAL, false, false)                               \
    X(PERMISSION_DENIED, "PermissionDenied", UNKNOWN, true, false)        \
    X(PROBE_REJECTED, "ProbeRejected", UNKNOWN, true, false)              \
    X(SOCKET_MISSING, "SocketMissing", UNKNOWN, true, false)              \
    X(BAD_REPLY, "BadReply", UNKNOWN, true, false)                        \
    X(STALE, "Stale", UNKNOWN, true, false)                               \
    X(PENDING, "Pending", UNKNOWN, true, false)                           \
    X(STARTING, "Starting", WARNING, true, false)                         \
    X(RECOVERING, "Recovering", WARNING, true, false)                     \
    X(DEFRAGMENTING, "Defragmenting", WARNING, true, false)               \
    X(UNRESPONSIVE, "Unresponsive", CRITICAL, true, false)                \
    X(NO_QUORUM, "NoQuorum", CRITICAL, true, false)                       \
    X(STALLED, "Stalled", CRITICAL, true, false)                          \
    X(ALARM, "Alarm", CRITICAL, true, false)                              \
    X(STUCK_WORKERS, "StuckWorkers", CRITICAL, true, false)               \
    X(NOT_SERVING, "NotServing", CRITICAL, true, false)                   \
    X(LEARNER, "Learner", OK, true, false)                                \
    X(SLOW_OPS, "SlowOps", WARNING, true, true)                           \
    X(HEALTHY, "Healthy", OK, true, true)                                 \
    X(STANDBY, "Standby", OK, true, true)                                 \
    /* ownership */                                                       \
    X(CORRECT, "Correct", OK, true, true)                                 \
    X(UNSAFE_MODE, "UnsafeMode", WARNING, true, true)                     \
    X(REPAIRING, "Repairing", WARNING, true, true)                        \
    X(WRONG_OWNER, "WrongOwner", CRITICAL, true, true)                    \
    X(DEVICE_WRONG_OWNER, "DeviceWrongOwner", CRITICAL, true, true)       \
    X(REPAIR_FAILED, "RepairFailed", CRITICAL, true, true)                \
    X(PATH_MISSING, "PathMissing", CRITICAL, true, true)                  \
    X(OWNER_UNKNOWN, "OwnerUnknown", UNKNOWN, true, true)                 \
    /* device */                                                          \
    X(PRESENT, "Present", OK, true, true)                                 \
    X(LOOP_BACKED, "LoopBacked", OK, true, true)                          \
    X(LOOP_NOT_ALLOWED, "LoopNotAllowed", WARNING, true, true)            \
    X(BACKING_OVERCOMMITTED, "BackingOvercommitted", WARNING, true, true) \
    X(DEVICE_MISSING, "DeviceMissing", CRITICAL, true, true)              \
    X(BACKING_FILE_DELETED, "BackingFileDeleted", CRITICAL, true, true)   \
    X(DEVICE_READ_ONLY, "DeviceReadOnly", CRITICAL, true, true)           \
    /* memory */                                                          \
    X(UNLIMITED, "Unlimited", OK, true, true)                             \
    X(SUFFICIENT, "Sufficient", OK, true, true)                           \
    X(BELOW_MINIMUM, "BelowMinimum", WARNING, true, true)                 \
    X(TIGHT_FOR_TARGET, "TightForTarget", WARNING, true, true)            \
    X(NEAR_LIMIT, "NearLimit", WARNING, true, true)                       \
    X(THROTTLED, "Throttled", WARNING, true, true)                        \
    X(BELOW_TARGET, "BelowTarget", CRITICAL, true, true)                  \
    X(BELOW_REQUEST, "BelowRequest", CRITICAL, true, true)                \
    X(OOM_KILLED, "OomKilled", CRITICAL, true, true)                      \
    X(NODE_OVERCOMMITTED, "NodeOvercommitted", WARNING, true, true)       \
    /* space */                                                           \
    X(LOW_SPACE, "LowSpace", WARNING, true, true)                         \
    X(NEAR_QUOTA, "NearQuota", WARNING, true, true)                       \
    X(READ_ONLY, "ReadOnly", CRITICAL, true, true)                        \
    /* certificates */                                                    \
    X(VALID, "Valid", OK, true, true)                                     \
    X(EXPIRING, "Expiring", WARNING, true, true)                          \
    X(EXPIRED, "Expired", CRITICAL, true, true)                           \
    X(KEY_MISMATCH, "KeyMismatch", CRITICAL, true, true)                  \
    X(NOT_YET_VALID, "NotYetValid", CRITICAL, true, true)                 \
    /* drift */                                                           \
    X(CURRENT, "Current", OK, true, true)                                 \
    X(RESTART_PENDING, "RestartPending", WARNING, true, true)             \
    X(VERSION_SKEW, "VersionSkew", WARNING, true, true)                   \
    /* any check */                                                       \
    X(UNREADABLE, "Unreadable", UNKNOWN, true, false)

typedef enum Reason {
#define X(id, name, level, live, ready) REASON_##id,
    REASONS(X)
#undef X
    REASON_COUNT
} Reason;

#define MESSAGE_SIZE 512

typedef struct Verdict {
    Level level;
    Reason reason;
    char message[MESSAGE_SIZE]; /* one clean line that does not repeat the target's name */
} Verdict;

/* At the reason's usual level, or at another. */
Verdict verdict(Reason reason, const char *format, ...) PRINTF(2, 3);
Verdict verdict_at(Level level, Reason reason, const char *format, ...) PRINTF(3, 4);
/* "cannot WHAT: errno text", as PermissionDenied or Unreadable. */
Verdict verdict_cannot(int code, const char *format, ...) PRINTF(2, 3);
/* The worse level, then the first reason listed, then `a`. */
Verdict verdict_worse(Verdict a, Verdict b);

/* Orders ok, warning, unknown, critical. */
int level_severity(Level level);
const char *level_name(Level level);
int level_parse(const char *name, Level *ret);

const char *reason_name(Reason reason);
int reason_parse(const char *name, Reason *ret);
bool reason_is_live(Reason reason);
bool reason_is_ready(Reason reason);
/* Starting, Recovering or Defragmenting. */
bool reason_is_progress(Reason reason);
