/* What etcd's replies say. Everything here is a function of a buffer. */
#pragma once

#include "probes/http.h"
#include "probes/target.h"

#define STATUS_PATH "/v3/maintenance/status"
#define METRICS_PATH "/metrics"
#define REPLY_LIMIT (256 * KIB)
#define METRICS_LIMIT (8 * MIB)
#define MEMBER_LIMIT 64
#define MEMBER_URL_LIMIT 16

/* What a finished call to /v3 came to. */
typedef enum Answer {
    ANSWER_OK,
    ANSWER_NO_GATEWAY, /* it is off, or refuses our certificate's common name */
    ANSWER_WANTS_TLS,
    ANSWER_NO_LEADER,
    ANSWER_LEADER_CHANGED,
    ANSWER_TIMED_OUT,
    ANSWER_LEARNER,
    ANSWER_AUTH_OFF,
    ANSWER_BAD_PASSWORD,
    ANSWER_BAD_TOKEN,
    ANSWER_DENIED,
    ANSWER_UNAVAILABLE, /* the gateway cannot reach the server behind it */
    ANSWER_OTHER,
} Answer;
Answer etcd_answer(const HttpReply *reply);

typedef struct Alarm {
    char name[24];
    uint64_t member; /* 0 if etcd does not say */
} Alarm;

/* A member's account of itself. */
typedef struct Status {
    char version[VERSION_SIZE];
    uint64_t cluster, member;
    bool has_leader, learner, defragmenting;
    uint64_t leader; /* /metrics names it only on the leader itself */
    uint64_t term, applied;
    uint64_t db_size, db_in_use, db_quota;
    Alarm alarms[8];
    size_t alarm_count;
} Status;

/* Each is -EBADMSG unless the reply is etcd's. */
int etcd_parse_status(const char *body, size_t length, Status *ret);
int etcd_parse_grpc_status(const char *body, size_t length, Status *ret);
int etcd_parse_metrics(const char *body, Status *ret);
/* Whether a failure of /readyz is one of its reads, and not only an alarm. */
bool etcd_readyz_failed_to_read(const char *body);
/* Adds the alarm that a failure of /health names, if any. */
void etcd_parse_health(const char *body, Status *status);
/* Names, IDs, URLs, roles and problems; `ret` must be empty. -E2BIG past MEMBER_LIMIT. */
int etcd_parse_members(const char *body, size_t length, Membership *ret);
/* NULL unless it is fit for a header; the caller frees it. */
char *etcd_parse_token(const char *body, size_t length);

/* In hexadecimal, as etcdctl prints it. The macro's result lives to the end of the enclosing block. */
const char *format_etcd_id(char *text, uint64_t id);
#define ETCD_ID(id) format_etcd_id((char[FIGURE_SIZE]){0}, id)
