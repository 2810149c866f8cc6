/* etcdadm-controller's conditions, with its wire strings, as one node can know them. */
#include <stdio.h>

#include "common/buffer.h"
#include "probes/etcd/judge.h"

#define INITIALIZED "Initialized"
#define CERTIFICATES "EtcdCertificatesAvailable"
#define RESIZED "EtcdClusterResizeCompleted"
#define UP_TO_DATE "EtcdMachinesSpecUpToDate"
#define NONE_OUTDATED "EtcdClusterHasNoOutdatedMachines"
#define ENDPOINTS "EtcdEndpointsAvailable"
#define ENDPOINTS_FAILING "WaitingForEtcdadmEndpointsToPassHealthcheck"
#define NO_LIST "MembersUnknown"

typedef struct View {
    Target *target;
    const Membership *members;
    const Verdict *daemon;
    const Entry *entry;
    Usec wall;
} View;

PRINTF(5, 6)
static void set(const View *view, const char *type, Truth status, const char *reason, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    condition_set(&view->target->report.conditions, type, status, reason, message, view->wall);
}

static void set_no_list(const View *view, const char *type)
{
    set(view, type, TRUTH_UNKNOWN, NO_LIST, "this member has not given a list of the members");
}

static void set_initialized(const View *view, bool initialized)
{
    const Report *report = &view->target->report;
    const Condition *before = condition_find(&report->conditions, INITIALIZED);
    if (initialized || report->cluster_id[0] || (before && before->status == TRUTH_TRUE))
        set(view, INITIALIZED, TRUTH_TRUE, "Initialized", "the member belongs to a cluster");
    else
        set(view, INITIALIZED, TRUTH_FALSE, "WaitingForEtcdadmInit", "it has not answered, and no log of it was found");
}

static void set_certificates(const View *view)
{
    const Result *result = &view->target->results[CHECK_CERTIFICATES];
    const Verdict *found = &result->verdict;
    Truth status = found->level == LEVEL_UNKNOWN ? TRUTH_UNKNOWN : TRUTH_TRUE;
    if (found->level == LEVEL_CRITICAL || found->reason == REASON_UNREADABLE)
        status = TRUTH_FALSE;
    if (result->present)
        set(view, CERTIFICATES, status, reason_name(found->reason), "%s", found->message);
    else
        set(view, CERTIFICATES, TRUTH_TRUE, "NoCertificates", "no certificate files are in use");
}

static void set_resized(const View *view)
{
    unsigned voters = 0, joining = 0, desired = view->entry->desired_members;
    EACH (member, view->members) {
        voters += member->voter && member->name[0];
        joining += !member->voter || !member->name[0];
    }
    if (view->daemon->reason == REASON_LEARNER)
        set(view, RESIZED, TRUTH_FALSE, "ScalingUp", "this member is a learner");
    else if (view->members->count == 0)
        set_no_list(view, RESIZED);
    else if (joining > 0)
        set(view, RESIZED, TRUTH_FALSE, "ScalingUp", "scaling up: %u voting, %u still to start or be promoted", voters,
            joining);
    else if (desired && voters != desired)
        set(view, RESIZED, TRUTH_FALSE, voters < desired ? "ScalingUp" : "ScalingDown",
            "scaling %s to %u members from %u", voters < desired ? "up" : "down", desired, voters);
    else
        set(view, RESIZED, TRUTH_TRUE, "ResizeCompleted", "%u voting, and none joining", voters);
}

static void set_versions(const View *view)
{
    const char *desired = view->entry->desired_version;
    if (!desired) {
        set(view, UP_TO_DATE, TRUTH_TRUE, "NoDesiredVersion", "desired_version is not set");
        set(view, NONE_OUTDATED, TRUTH_TRUE, "NoDesiredVersion", "desired_version is not set");
        return;
    }
    desired += *desired == 'v';
    AUTO_BUFFER Buffer outdated = {0}, unread = {0};
    size_t count = 0, wanted = view->entry->desired_members;
    EACH (member, view->members)
        if (member->version[0] && !text_equal(member->version, desired)) {
            buffer_join(&outdated, ", ", member->name);
            buffer_printf(&outdated, " runs %s", member->version);
            count++;
        } else if (!member->version[0] && member->name[0]) {
            buffer_join(&unread, ", ", member->name);
        }
    const char *own = view->target->report.version;
    if (view->members->count == 0 && own[0] && !text_equal(own, desired)) {
        buffer_printf(&outdated, "this member runs %s", own);
        count++;
    }

    static const char *const types[] = {UP_TO_DATE, NONE_OUTDATED};
    static const char *const reasons[] = {"EtcdRollingUpdateInProgress", "EtcdClusterHasOutdatedMachines"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (count > 0)
            set(view, types[i], TRUTH_FALSE, reasons[i], "%zu not on %s: %s", count, desired, outdated.data);
        else if (view->members->count == 0)
            set_no_list(view, types[i]);
        else if (unread.length > 0)
            set(view, types[i], TRUTH_UNKNOWN, "VersionUnknown", "the version of %s is not known", unread.data);
        else
            set(view, types[i], TRUTH_TRUE, "UpToDate", "every member runs %s", desired);
    if (count > 0 && wanted && view->members->count > count + wanted)
        set(view, UP_TO_DATE, TRUTH_FALSE, "MaxNumberOfEtcdMachinesReached",
            "%zu members are more than the %zu outdated and %zu desired: remove one before going on",
            view->members->count, count, wanted);
}

static void set_endpoints(const View *view, bool asks_others)
{
    AUTO_BUFFER Buffer failing = {0}, untold = {0};
    EACH (member, view->members)
        if (asks_others && !member->self && member->voter && member->name[0] && member->healthy != TRUTH_TRUE)
            buffer_join(member->healthy == TRUTH_FALSE ? &failing : &untold, ", ", member->name);
    Reason own = view->daemon->reason;
    if (view->daemon->level == LEVEL_UNKNOWN)
        buffer_join(&untold, ", ", "this member");
    else if (!reason_is_ready(own) && own != REASON_LEARNER) {
        buffer_join(&failing, ", ", "this member");
        buffer_printf(&failing, " (%s)", reason_name(own));
    }

    if (failing.length > 0)
        set(view, ENDPOINTS, TRUTH_FALSE, ENDPOINTS_FAILING, "not healthy: %s", failing.data);
    else if (untold.length > 0)
        set(view, ENDPOINTS, TRUTH_UNKNOWN, "HealthUnknown", "could not ask %s", untold.data);
    else if (!asks_others)
        set(view, ENDPOINTS, TRUTH_TRUE, "ChecksOff", "this member is healthy; retries is 0, so no other is asked");
    else if (view->members->count == 0)
        set_no_list(view, ENDPOINTS);
    else
        set(view, ENDPOINTS, TRUTH_TRUE, "EndpointsAvailable", "every started voter is healthy");
}

/* As Cluster API sums up: False before Unknown, and of those the ones that upstream calls warnings first. */
static void set_ready(const View *view)
{
    static const char *const types[] = {CERTIFICATES, UP_TO_DATE, RESIZED, INITIALIZED, ENDPOINTS, NONE_OUTDATED};
    Condition worst = {.status = TRUTH_TRUE, .reason = "Ready", .message = "every etcdadm condition holds"};
    for (size_t i = 0; i < COUNT_OF(types) && worst.status != TRUTH_FALSE; i++) {
        const Condition *condition = condition_find(&view->target->report.conditions, types[i]);
        if (condition->status == TRUTH_FALSE || (condition->status == TRUTH_UNKNOWN && worst.status == TRUTH_TRUE))
            worst = *condition;
    }
    set(view, "Ready", worst.status, worst.reason, "%s", worst.message);
}

void etcd_set_conditions(Target *target, const Entry *entry, bool asks_others, bool initialized, Usec wall)
{
    const Entry none = {0};
    View view = {target, &target->report.membership, &target->results[CHECK_DAEMON].verdict, entry ? entry : &none,
                 wall};
    set_initialized(&view, initialized);
    set_certificates(&view);
    set_resized(&view);
    set_versions(&view);
    set_endpoints(&view, asks_others);
    set_ready(&view);
}
