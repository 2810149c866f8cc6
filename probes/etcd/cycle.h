/* One cycle of requests, none of which but a login writes to raft: the status, now and then the members, and a
 * linearizable read. Each step's handler sends the next step or ends the cycle. */
#pragma once

#include "probes/etcd/prober.h"

typedef void StepHandler(Prober *prober, const HttpReply *reply);

/* cycle.c */
void cycle_begin(Prober *prober);
/* False if this cycle has begun again before. */
bool cycle_restart_once(Prober *prober);
void cycle_send(Prober *prober, Step step);
bool cycle_is_due(const Prober *prober, Usec last, unsigned intervals);
bool cycle_is_nameless(const Prober *prober);
/* These three end it. */
void cycle_finish(Prober *prober);
void cycle_reject(Prober *prober, Verdict why);
void cycle_bad_reply(Prober *prober, const HttpReply *reply, const char *what);

/* step_auth.c */
StepHandler step_on_hello, step_on_auth, step_on_login;
bool auth_wants_test(const Prober *prober);
bool auth_wants_login(const Prober *prober);
void auth_note_off(Session *session);

/* step_status.c */
StepHandler step_on_status, step_on_version, step_on_metrics, step_on_members;

/* step_read.c */
StepHandler step_on_range, step_on_readyz, step_on_health;
void read_begin(Prober *prober);
void read_finish(Prober *prober, Read read);
void read_failed(Prober *prober, const HttpReply *reply, const char *what);
