/* What the probe learns, written into the target's report. */
#include <string.h>

#include "probes/etcd/prober.h"

enum {
    HAS_LEADER,
    IS_LEADER,
    IS_LEARNER,
    TERM,
    APPLIED,
    DB_SIZE,
    DB_IN_USE,
    DB_QUOTA,
    ALARM,
    LATENCY
};

const Metric etcd_metrics[ETCD_METRIC_COUNT] = {
    [HAS_LEADER] = {"etcd_has_leader", "Whether the member knows a leader.", NULL},
    [IS_LEADER] = {"etcd_is_leader", "Whether the member is the leader.", NULL},
    [IS_LEARNER] = {"etcd_is_learner", "Whether the member is a learner.", NULL},
    [TERM] = {"etcd_raft_term", "The raft term of the last entry that the member applied.", NULL},
    [APPLIED] = {"etcd_raft_applied_index", "The index of the last entry that the member applied.", NULL},
    [DB_SIZE] = {"etcd_db_size_bytes", "The size of the database file.", NULL},
    [DB_IN_USE] = {"etcd_db_in_use_bytes", "What would be left of the database after a defragmentation.", NULL},
    [DB_QUOTA] = {"etcd_db_quota_bytes", "The size at which the database stops taking writes.", NULL},
    [ALARM] = {"etcd_alarm", "Whether the alarm is raised on any member of the cluster.", "alarm"},
    [LATENCY] = {"etcd_probe_duration_seconds", "How long the last cycle of requests took.", NULL},
};

static void measure_alarms(Measurements *measurements, const Status *status)
{
    static const char *const names[] = {"NOSPACE", "CORRUPT"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        bool raised = false;
        for (size_t i = 0; i < status->alarm_count; i++)
            raised = raised || text_equal(status->alarms[i].name, names[n]);
        measure(measurements, &etcd_metrics[ALARM], names[n], raised);
    }
}

void prober_report_status(Prober *prober)
{
    Report *report = &prober->host->target->report;
    const Status *status = &prober->facts.status;
    TEXT_COPY(report->version, status->version);
    if (status->cluster) {
        const char *cluster = ETCD_ID(status->cluster);
        if (report->cluster_id[0] && !text_equal(report->cluster_id, cluster) && !prober->host->once) {
            peers_clear(&prober->peers);
            membership_clear(&report->membership);
        }
        TEXT_COPY(report->cluster_id, cluster);
    }
    report->db_size = status->db_size;
    if (status->db_quota)
        report->db_quota = status->db_quota;
    else if (!report->db_quota)
        text_to_u64(prober_place(prober, PLACE_QUOTA), &report->db_quota);

    Measurements *measurements = &report->measurements;
    if (prober->facts.why_metrics)
        measurements_clear(measurements);
    const double values[] = {
        [HAS_LEADER] = status->has_leader,       [IS_LEADER] = status->leader && status->leader == status->member,
        [IS_LEARNER] = status->learner,          [TERM] = (double)status->term,
        [APPLIED] = (double)status->applied,     [DB_SIZE] = (double)status->db_size,
        [DB_IN_USE] = (double)status->db_in_use, [DB_QUOTA] = (double)report->db_quota,
    };
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (i <= IS_LEARNER || values[i] > 0)
            measure(measurements, &etcd_metrics[i], NULL, values[i]);
    if (!prober->facts.alarms_unseen)
        measure_alarms(measurements, status);
    measure(measurements, &etcd_metrics[LATENCY], NULL,
            (double)elapsed(clock_monotonic(), prober->cycle.started) / SECOND);
}

static void carry_over(Member *member, const Membership *before)
{
    EACH (old, before)
        if (text_equal(old->id, member->id) && text_equal(old->name, member->name)) {
            member->healthy = old->healthy;
            member->unhealthy_since = old->unhealthy_since;
            memcpy(member->version, old->version, sizeof(member->version));
        }
}

static bool has_endpoints(const Membership *members)
{
    EACH (member, members)
        if (member->voter && member->urls.count > 0)
            return true;
    return false;
}

void prober_report_members(Prober *prober, bool trusted)
{
    Membership *members = &prober->host->target->report.membership, *listed = &prober->cycle.listed;
    const Status *status = &prober->facts.status;
    bool adopt = listed->count > 0 && (trusted || members->count == 0 || prober->host->once);
    if (adopt && !has_endpoints(listed) && has_endpoints(members)) {
        /* An empty list would leave clients with nowhere to go. */
        strings_clear(&members->problems);
        members->problems = strings_copy(&listed->problems);
        adopt = trusted = prober->session.list_given = false;
    }
    if (adopt) {
        EACH (member, listed)
            carry_over(member, members);
        membership_clear(members);
        *members = *listed;
        *listed = (Membership){0};
        members->listed_at = clock_wall();
    }
    trusted = trusted && !prober->session.list_denied;
    if (adopt || !trusted || (prober->host->once && prober->session.list_given))
        members->stale = !trusted;

    const char *leader = ETCD_ID(status->leader);
    EACH (member, members)
        member->leader = text_equal(member->id, leader);
    if (adopt) {
        peers_poll(&prober->peers, false);
        prober_report_conditions(prober);
    }
}

void prober_report_conditions(Prober *prober)
{
    const ProbeHost *host = prober->host;
    Target *target = host->target;
    const Verdict *daemon = &target->results[CHECK_DAEMON].verdict;
    Reason reason = daemon->reason;
    /* An alarm is the whole cluster's, and the member still votes. */
    bool well = reason_is_ready(reason) || reason == REASON_ALARM || reason == REASON_LEARNER;
    Truth healthy = well ? TRUTH_TRUE : TRUTH_FALSE;
    if (daemon->level == LEVEL_UNKNOWN)
        healthy = TRUTH_UNKNOWN;
    Usec wall = clock_wall();
    EACH (member, &target->report.membership)
        if (member->self) {
            if (member->healthy != healthy)
                member->unhealthy_since = healthy == TRUTH_FALSE ? wall : 0;
            member->healthy = healthy;
            TEXT_COPY(member->version, target->report.version);
        }
    prober->conditions_at = clock_monotonic();
    etcd_set_conditions(target, settings_entry(host->settings, target->name), peers_are_asked(host),
                        prober->has_wal || prober->session.answered, wall);
}
