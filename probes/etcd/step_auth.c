/* The steps that find out whether etcd's auth is on, and log in. */
#include "probes/etcd/cycle.h"

/* Counted in intervals. */
#define TEST_PERIOD 5
#define LOGIN_PAUSE 10

/* Where there is a user, the first login tells. The test goes on while auth is off, as it may be switched on. */
bool auth_wants_test(const Prober *prober)
{
    const Session *session = &prober->session;
    return cycle_is_nameless(prober) && !session->auth_test_failed && !session->auth_on &&
           (session->auth_off || prober->keyring.credentials.login.length == 0) &&
           cycle_is_due(prober, session->auth_tested_at, TEST_PERIOD);
}

bool auth_wants_login(const Prober *prober)
{
    return prober->keyring.credentials.login.length > 0 && !prober->token && !prober->session.auth_off &&
           cycle_is_due(prober, prober->session.login_at, LOGIN_PAUSE);
}

void auth_note_off(Session *session)
{
    session->auth_off = true;
    session->auth_on = session->range_logs = session->list_denied = false;
}

void step_on_hello(Prober *prober, UNUSED const HttpReply *reply)
{
    prober->session.greeted = true;
    cycle_send(prober, STEP_AUTH);
}

/* A denial makes etcd log, so the test ends with its first failure. Whatever its cause, the gateway's answers tell. */
void step_on_auth(Prober *prober, const HttpReply *reply)
{
    Session *session = &prober->session;
    session->auth_tested_at = clock_monotonic();
    if (reply->transfer != TRANSFER_TIMED_OUT) {
        /* A call that fails has no message. */
        session->auth_off =
            reply->transfer == TRANSFER_DONE && reply->status == 200 && reply->length > 0 && reply->body[0] == 0;
        session->auth_test_failed = !session->auth_off;
    }
    if (session->auth_test_failed)
        http_free(TAKE(prober->grpc));
    cycle_send(prober, STEP_STATUS);
}

void step_on_login(Prober *prober, const HttpReply *reply)
{
    Answer answer = etcd_answer(reply);

    prober->session.auth_off = answer == ANSWER_AUTH_OFF;
    prober->token = answer == ANSWER_OK ? etcd_parse_token(reply->body, reply->length) : NULL;
    if (prober->token || prober->session.auth_off) {
        prober->session.login_at = clock_monotonic();
        /* What was denied may be allowed now. */
        peers_clear(&prober->peers);
        prober->session.read_disturbs = prober->session.list_denied = false;
        prober->session.status_due = prober->session.listed_at = 0;
        cycle_begin(prober);
    } else if (answer == ANSWER_BAD_PASSWORD) {
        cycle_reject(prober,
                     verdict(REASON_PROBE_REJECTED, "etcd refused the login of %s: correct user or password_file %s",
                             prober_place(prober, PLACE_USER), prober_place(prober, PLACE_PASSWORD_FILE)));
    } else {
        read_failed(prober, reply, "a login");
    }
}
