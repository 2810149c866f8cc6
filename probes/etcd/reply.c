#include "probes/etcd/reply.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/json.h"
#include "probes/etcd/url.h"

#define TOKEN_LIMIT (8 * KIB)

const char *format_etcd_id(char *text, uint64_t id)
{
    snprintf(text, FIGURE_SIZE, "%" PRIx64, id);
    return text;
}

Answer etcd_answer(const HttpReply *reply)
{
    /* Statuses and codes differ between releases, and several causes share one; the words have not changed. */
    static const struct {
        const char *words;
        Answer answer;
    } phrases[] = {
        {"CommonName of client", ANSWER_NO_GATEWAY},
        {"to an HTTPS server", ANSWER_WANTS_TLS},
        {"no leader", ANSWER_NO_LEADER},
        {"leader changed", ANSWER_LEADER_CHANGED},
        {"timed out", ANSWER_TIMED_OUT},
        {"deadline exceeded", ANSWER_TIMED_OUT},
        {"not supported for learner", ANSWER_LEARNER},
        {"authentication is not enabled", ANSWER_AUTH_OFF},
        {"authentication failed", ANSWER_BAD_PASSWORD},
        {"invalid auth token", ANSWER_BAD_TOKEN},
        {"revision of auth store is old", ANSWER_BAD_TOKEN},
        {"revision in header is old", ANSWER_BAD_TOKEN},
        {"user name is empty", ANSWER_DENIED},
        {"user name not found", ANSWER_DENIED},
        {"permission denied", ANSWER_DENIED},
    };
    if (reply->status == 200)
        return ANSWER_OK;
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strstr(reply->body, phrases[i].words))
            return phrases[i].answer;
    switch (reply->status) {
    case 401:
        return ANSWER_BAD_TOKEN;
    case 403:
        return ANSWER_DENIED;
    case 404:
        return ANSWER_NO_GATEWAY;
    case 503:
        return ANSWER_UNAVAILABLE;
    case 408:
    case 504:
        return ANSWER_TIMED_OUT;
    default:
        return ANSWER_OTHER;
    }
}

static void add_alarm(Status *status, const char *name, uint64_t member)
{
    Alarm alarm = {.member = member};
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    if (length == 0 || length >= sizeof(alarm.name) || status->alarm_count == COUNT_OF(status->alarms))
        return;
    memcpy(alarm.name, name, length);
    status->alarms[status->alarm_count++] = alarm;
}

static const char *find_after(const char *text, const char *words)
{
    return text_after(strstr(text, words), words);
}

/* "memberID:2132960513972957892 alarm:NOSPACE ", where some releases leave the member out. */
static void note_error(Status *status, const char *error)
{
    const char *name = find_after(error, "alarm:"), *member = find_after(error, "memberID:");
    if (name)
        add_alarm(status, name + strspn(name, " "), member ? strtoull(member, NULL, 10) : 0);
}

void etcd_parse_health(const char *body, Status *status)
{
    const char *name = find_after(body, "ALARM ");
    if (name)
        add_alarm(status, name, 0);
}

bool etcd_readyz_failed_to_read(const char *body)
{
    return !strstr(body, "[-]data_corruption") || strstr(body, "_read failed");
}

int etcd_parse_status(const char *body, size_t length, Status *ret)
{
    AUTO_JSON cJSON *json = NULL;
    json_parse(body, length, &json);
    const cJSON *header = json_get(json, "header");
    *ret = (Status){
        .cluster = json_get_u64(header, "cluster_id"),
        .member = json_get_u64(header, "member_id"),
        .leader = json_get_u64(json, "leader"),
        .learner = json_get_bool(json, "isLearner"),
        .term = json_get_u64(json, "raftTerm"),
        .applied = json_get_u64(json, "raftAppliedIndex"),
        .db_size = json_get_u64(json, "dbSize"),
        .db_in_use = json_get_u64(json, "dbSizeInUse"),
        .db_quota = json_get_u64(json, "dbSizeQuota"),
    };
    ret->has_leader = ret->leader != 0;
    TEXT_COPY(ret->version, json_get_text(json, "version"));
    AUTO_STRINGS Strings errors = json_get_strings(json, "errors");
    EACH (error, &errors)
        note_error(ret, *error);
    return ret->member && ret->version[0] ? 0 : -EBADMSG;
}

typedef struct Bytes {
    const uint8_t *at, *end;
} Bytes;

static bool take_varint(Bytes *bytes, uint64_t *ret)
{
    *ret = 0;
    for (unsigned shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
        *ret |= (uint64_t)(*bytes->at & 0x7f) << shift;
        if (!(*bytes->at++ & 0x80))
            return true;
    }
    return false;
}

/* The next field of a protobuf message: its number, and its value or its content. False at the end, or on damage. */
static bool take_field(Bytes *message, uint64_t *number, uint64_t *value, Bytes *content)
{
    enum {
        VARINT = 0,
        DELIMITED = 2
    };
    Bytes rest = *message;
    uint64_t tag = 0;
    if (!take_varint(&rest, &tag) || !take_varint(&rest, value))
        return false;
    uint64_t size = (tag & 7) == DELIMITED ? *value : 0;
    if (((tag & 7) != VARINT && (tag & 7) != DELIMITED) || size > (uint64_t)(rest.end - rest.at))
        return false;
    *number = tag >> 3;
    *content = (Bytes){rest.at, rest.at + size};
    message->at = content->end;
    return true;
}

int etcd_parse_grpc_status(const char *body, size_t length, Status *ret)
{
    /* etcdserverpb.StatusResponse and its header, after gRPC's flag byte and length. */
    enum {
        FRAME = 5,
        HEADER = 1,
        VERSION_FIELD = 2,
        LEADER = 4,
        APPLIED = 7,
        LEARNER = 10,
        CLUSTER = 1,
        MEMBER = 2
    };
    *ret = (Status){0};
    if (length < FRAME || body[0] != 0)
        return -EBADMSG;
    Bytes message = {(const uint8_t *)body + FRAME, (const uint8_t *)body + length}, content, unused;
    for (uint64_t number = 0, value = 0; take_field(&message, &number, &value, &content);) {
        if (number == HEADER) {
            while (take_field(&content, &number, &value, &unused))
                if (number == CLUSTER || number == MEMBER)
                    *(number == CLUSTER ? &ret->cluster : &ret->member) = value;
        } else if (number == VERSION_FIELD) {
            AUTO_FREE char *version = xstrndup((const char *)content.at, (size_t)(content.end - content.at));
            TEXT_COPY(ret->version, version);
        } else if (number == LEADER || number == APPLIED) {
            *(number == LEADER ? &ret->leader : &ret->applied) = value;
        } else if (number == LEARNER) {
            ret->learner = value != 0;
        }
    }
    ret->has_leader = ret->leader != 0;
    return message.at == message.end && ret->member && ret->version[0] ? 0 : -EBADMSG;
}

static uint64_t sample(const char *body, const char *name)
{
    const char *text = text_field(body, name);
    double value = text ? strtod(text, NULL) : 0;
    return value >= 0 && value < 0x1p64 ? (uint64_t)value : 0;
}

int etcd_parse_metrics(const char *body, Status *ret)
{
    *ret = (Status){0};
    if (!text_field(body, "etcd_server_has_leader"))
        return -EBADMSG;
    const char *id = find_after(body, "etcd_server_id{server_id=\"");
    *ret = (Status){
        .member = id ? strtoull(id, NULL, 16) : 0,
        .has_leader = sample(body, "etcd_server_has_leader") != 0,
        .learner = sample(body, "etcd_server_is_learner") != 0,
        .defragmenting = sample(body, "etcd_disk_defrag_inflight") != 0,
        .applied = sample(body, "etcd_server_proposals_applied_total"),
        .db_size = sample(body, "etcd_mvcc_db_total_size_in_bytes"),
        .db_in_use = sample(body, "etcd_mvcc_db_total_size_in_use_in_bytes"),
        .db_quota = sample(body, "etcd_server_quota_backend_bytes"),
    };
    ret->leader = sample(body, "etcd_server_is_leader") ? ret->member : 0;
    TEXT_COPY(ret->version, find_after(body, "etcd_server_version{server_version=\""));
    ret->version[strcspn(ret->version, "\"")] = '\0';
    return 0;
}

static void add_url(Membership *membership, Member *member, const char *text)
{
    EtcdUrl url;
    const char *why = NULL;
    if (etcd_url_parse(text, &url) < 0)
        why = "is not a client URL";
    else if (url.wildcard)
        why = "is a wildcard address";
    else if (url.placeholder)
        why = "is in a range reserved for documentation";
    else if (member->urls.count == MEMBER_URL_LIMIT)
        why = "is one URL too many";
    if (!why) {
        strings_add(&member->urls, url.text);
    } else if (membership->problems.count < MEMBER_LIMIT) {
        /* What comes before an "@" is a password. */
        const char *at_sign = strrchr(text, '@');
        Error problem;
        error_set(&problem, 0, "skipped \"%.200s\" of member %s, which %s: correct its --advertise-client-urls",
                  at_sign ? at_sign : text, member->name[0] ? member->name : member->id, why);
        strings_add(&membership->problems, problem.text);
    }
}

int etcd_parse_members(const char *body, size_t length, Membership *ret)
{
    AUTO_JSON cJSON *json = NULL;
    json_parse(body, length, &json);
    const cJSON *members = json_get(json, "members"), *item = NULL;
    if (!cJSON_IsArray(members) || !members->child)
        return -EBADMSG;
    if (cJSON_GetArraySize(members) > MEMBER_LIMIT)
        return -E2BIG;
    uint64_t self = json_get_u64(json_get(json, "header"), "member_id");
    cJSON_ArrayForEach (item, members) {
        uint64_t id = json_get_u64(item, "ID");
        if (id == 0) {
            membership_clear(ret);
            return -EBADMSG;
        }
        Member *member = LIST_ADD(ret);
        TEXT_COPY(member->id, ETCD_ID(id));
        TEXT_COPY(member->name, json_get_text(item, "name"));
        member->self = id == self;
        member->voter = !json_get_bool(item, "isLearner");
        AUTO_STRINGS Strings urls = json_get_strings(item, "clientURLs");
        EACH (url, &urls)
            add_url(ret, member, *url);
        strings_sort_unique(&member->urls);
    }
    return 0;
}

char *etcd_parse_token(const char *body, size_t length)
{
    AUTO_JSON cJSON *json = NULL;
    json_parse(body, length, &json);
    const char *token = json_get_text(json, "token");
    if (!token || !*token || strlen(token) > TOKEN_LIMIT)
        return NULL;
    for (const char *at = token; *at; at++)
        if (*at <= ' ' || *at > '~')
            return NULL;
    return xstrdup(token);
}
