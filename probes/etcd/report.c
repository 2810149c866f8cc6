/* What the probe learns, written into the target's report. */
#include <string.h>

#include "probes/etcd/watch.h"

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

void report_status(Watch *watch)
{
    Report *report = &watch->host->target->report;
    const Status *status = &watch->facts.status;
    TEXT_COPY(report->version, status->version);
    if (status->cluster) {
        const char *cluster = ETCD_ID(status->cluster);
        if (report->cluster_id[0] && !text_equal(report->cluster_id, cluster) && !watch->host->once) {
            peers_clear(&watch->peers);
            membership_clear(&report->membership);
        }
        TEXT_COPY(report->cluster_id, cluster);
    }
    report->db_size = status->db_size;
    if (status->db_quota)
        report->db_quota = status->db_quota;
    else if (!report->db_quota)
        text_to_u64(watch_place(watch, PLACE_QUOTA), &report->db_quota);

    Measurements *measurements = &report->measurements;
    if (watch->facts.why_metrics)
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
    if (!watch->facts.alarms_unseen)
        measure_alarms(measurements, status);
    measure(measurements, &etcd_metrics[LATENCY], NULL,
            (double)elapsed(clock_monotonic(), watch->cycle.started) / SECOND);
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

void report_members(Watch *watch, bool trusted)
{
    Membership *members = &watch->host->target->report.membership, *listed = &watch->cycle.listed;
    const Status *status = &watch->facts.status;
    bool adopt = listed->count > 0 && (trusted || members->count == 0 || watch->host->once);
    if (adopt) {
        EACH (member, listed)
            carry_over(member, members);
        membership_clear(members);
        *members = *listed;
        *listed = (Membership){0};
        members->listed_at = clock_wall();
    }
    if (adopt || !trusted || (watch->host->once && watch->session.list_given))
        members->stale = !trusted;

    const char *leader = ETCD_ID(status->leader);
    EACH (member, members)
        member->leader = text_equal(member->id, leader);
    if (adopt) {
        peers_poll(&watch->peers, false);
        report_conditions(watch);
    }
}

void report_conditions(Watch *watch)
{
    const ProbeHost *host = watch->host;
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
    watch->conditions_at = clock_monotonic();
    etcd_set_conditions(target, settings_entry(host->settings, target->name), peers_are_asked(host),
                        watch->has_wal || watch->session.answered, wall);
}
