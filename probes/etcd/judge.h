/* From what a member said to the daemon check's verdict, and to the etcdadm conditions. All of it is pure. */
#pragma once

#include "probes/etcd/reply.h"

/* How the linearizable read went: it alone proves a quorum and a working disk. */
typedef enum Read {
    READ_NOT_MADE,
    READ_DONE,
    READ_NO_LEADER,
    READ_TIMED_OUT,
} Read;

typedef struct EtcdFacts {
    Status status;
    const char *why_metrics; /* why the status comes from /metrics, or NULL */
    bool alarms_unseen;
    Read read;
    Usec deadline;    /* the read's */
    bool quorum_gone; /* during the read the leader changed, or it or half of the voters stopped answering us */
    bool just_started;
    bool login_withheld; /* auth is on and there is a user, but the address is not one for a password */
} EtcdFacts;

Verdict etcd_judge(const EtcdFacts *facts);
/* Whether /metrics explains why the client port is silent, and how. */
bool etcd_judge_silence(const Status *metrics, bool just_started, Verdict *ret);
/* For a transfer that failed although something listens. */
Verdict etcd_judge_transfer(const HttpReply *reply, const Place *place);
/* Whether to repeat `last` instead of `next` for now: an election is over in a moment, and so is a shutdown. */
bool etcd_should_hold(const Verdict *last, const Verdict *next, Usec troubled_for, const Settings *settings);

/* `entry` may be NULL. `initialized` is a sign of that besides what the report holds. */
void etcd_set_conditions(Target *target, const Entry *entry, bool asks_others, bool initialized, Usec wall);
