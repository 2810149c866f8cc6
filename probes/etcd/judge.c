#include "probes/etcd/judge.h"

#include "common/buffer.h"
#include "probes/etcd/url.h"

static Verdict judge_leaderless(bool just_started, const char *what)
{
    if (just_started)
        return verdict(REASON_STARTING, "it has just started and is waiting for a leader");
    return verdict(REASON_NO_QUORUM, "%s: start or reconnect the other members; restarting this one will not help",
                   what);
}

static Verdict judge_defragmenting(void)
{
    return verdict(REASON_DEFRAGMENTING,
                   "it is defragmenting its database and serves nothing meanwhile: let it finish");
}

static Verdict judge_alarms(const Status *status)
{
    AUTO_BUFFER Buffer list = {0};
    bool only_space = true;
    for (size_t i = 0; i < status->alarm_count; i++) {
        const Alarm *alarm = &status->alarms[i];
        buffer_join(&list, ", ", alarm->name);
        if (alarm->member)
            buffer_printf(&list, " on member %s", ETCD_ID(alarm->member));
        only_space = only_space && text_equal(alarm->name, "NOSPACE");
    }
    return verdict(
        REASON_ALARM, "the cluster refuses writes for alarm %s: %s, then run etcdctl alarm disarm", list.data,
        only_space ? "compact and defragment, or raise --quota-backend-bytes" : "replace the damaged member");
}

static Verdict judge_healthy(const EtcdFacts *facts)
{
    const Status *status = &facts->status;
    AUTO_BUFFER Buffer text = {0};
    buffer_puts(&text, status->leader && status->leader == status->member ? "leader" : "follower");
    if (facts->read == READ_DONE)
        buffer_puts(&text, ", serving linearizable reads");
    if (facts->why_metrics)
        buffer_printf(&text, "; judged from /metrics, as %s", facts->why_metrics);
    if (facts->read != READ_DONE)
        buffer_printf(&text, "; a stalled disk%s cannot be seen%s", facts->alarms_unseen ? " and alarms" : "",
                      facts->why_metrics || facts->login_withheld ? "" : " without user and password_file");
    else if (facts->alarms_unseen)
        buffer_puts(&text, "; alarms cannot be seen");
    if (facts->login_withheld)
        buffer_puts(&text, "; the password is not sent to an address that only a process names: set url");
    return verdict(REASON_HEALTHY, "%s", text.data);
}

Verdict etcd_judge(const EtcdFacts *facts)
{
    const Status *status = &facts->status;
    if (status->defragmenting)
        return judge_defragmenting();
    if (!status->has_leader || facts->read == READ_NO_LEADER)
        return judge_leaderless(facts->just_started, "it has no leader");
    if (facts->read == READ_TIMED_OUT && facts->quorum_gone)
        return judge_leaderless(false, "reads time out, and it has lost its leader or half of the voters");
    if (facts->read == READ_TIMED_OUT)
        return verdict(REASON_STALLED,
                       "it has a leader, but a linearizable read took over %s: look at the fsync times here and on "
                       "the leader, and at the link between them",
                       DURATION(facts->deadline));
    if (status->alarm_count > 0)
        return judge_alarms(status);
    if (status->learner)
        return verdict(REASON_LEARNER, "it is a learner, and serves clients after etcdctl member promote %s",
                       ETCD_ID(status->member));
    return judge_healthy(facts);
}

bool etcd_judge_silence(const Status *metrics, bool just_started, Verdict *ret)
{
    if (metrics->defragmenting)
        *ret = judge_defragmenting();
    else if (!metrics->has_leader)
        *ret = judge_leaderless(just_started, "it has no leader, and keeps clients waiting until there is a quorum");
    return metrics->defragmenting || !metrics->has_leader;
}

static Verdict judge_client_certificate(const HttpReply *reply, const Place *place)
{
    if (!place->at[PLACE_CERT_FILE])
        return verdict(REASON_PROBE_REJECTED, "%s wants a client certificate: set cert_file and key_file (%s)",
                       place->at[PLACE_URL], reply->error);
    return verdict(REASON_PROBE_REJECTED,
                   "the client certificate %s was not accepted: renew it, or set cert_file and key_file to a pair "
                   "that etcd trusts (%s)",
                   place->at[PLACE_CERT_FILE], reply->error);
}

Verdict etcd_judge_transfer(const HttpReply *reply, const Place *place)
{
    const char *url = place->at[PLACE_URL], *ca = place->at[PLACE_CA_FILE];
    EtcdUrl parsed;
    etcd_url_parse(url, &parsed);
    switch (reply->transfer) {
    case TRANSFER_FORBIDDEN:
        return verdict(REASON_PERMISSION_DENIED, "this host forbids connecting to %s: run storvigil as root", url);
    case TRANSFER_NOT_SENT:
        return verdict(REASON_PROBE_REJECTED, "cannot dial %s: check url (%s)", url, reply->error);
    case TRANSFER_PATH_STUCK:
        return verdict(REASON_STALE, "looking up %s is stuck: look for a frozen disk or mount", url);
    case TRANSFER_SERVER_UNTRUSTED:
        return verdict(REASON_PROBE_REJECTED,
                       "cannot verify %s%s%s: set ca_file to the CA that signed its certificate, and url to a name "
                       "in it (%s)",
                       url, ca ? " with " : "", ca ? ca : "", reply->error);
    case TRANSFER_CLIENT_UNTRUSTED:
        return judge_client_certificate(reply, place);
    case TRANSFER_NOT_TLS:
        return verdict(REASON_PROBE_REJECTED, "%s does not speak TLS: change url to http://", url);
    case TRANSFER_NOT_HTTP:
        return verdict(REASON_PROBE_REJECTED,
                       "%s does not speak HTTP: if it serves only gRPC, set url to its --listen-client-http-urls", url);
    case TRANSFER_TOO_LARGE:
        return verdict(REASON_BAD_REPLY, "%s sent far more than etcd does: check that url is etcd's", url);
    case TRANSFER_CLOSED:
        return verdict(REASON_PROBE_REJECTED,
                       "%s closes the connection without a reply: %s; if it serves only gRPC, set url to its "
                       "--listen-client-http-urls",
                       url, parsed.tls ? "check cert_file and key_file" : "if it expects TLS, change url to https://");
    default:
        return verdict(REASON_BAD_REPLY, "the reply of %s broke off: check that url is etcd's (%s)", url, reply->error);
    }
}

bool etcd_should_hold(const Verdict *last, const Verdict *next, Usec troubled_for, const Settings *settings)
{
    bool was_working = last->reason == REASON_HEALTHY || last->reason == REASON_LEARNER || last->reason == REASON_ALARM;
    bool may_pass = next->reason == REASON_NO_QUORUM || next->reason == REASON_BAD_REPLY;
    /* The next poll, which may come a little late, must still be in time. */
    return was_working && may_pass && troubled_for + settings->interval * 11 / 10 < settings->timeout;
}
