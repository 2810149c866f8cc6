#include "probes/files/certificates.h"

#include <sys/param.h>

#include "probes/files/stamp.h"
#include "probes/host/notes.h"
#include "probes/probe.h"

#define NOTICE (30 * DAY)

static const Metric metrics[] = {
    {"certificate_expiry_timestamp_seconds",
     "When the first certificate that is relied on in this role's file expires.", "role"},
};

static const PlaceField files[] = {
    PLACE_SERVER_CERT_FILE, PLACE_SERVER_KEY_FILE, PLACE_SERVER_CA_FILE, PLACE_PEER_CERT_FILE, PLACE_PEER_KEY_FILE,
    PLACE_PEER_CA_FILE,     PLACE_CERT_FILE,       PLACE_KEY_FILE,       PLACE_CA_FILE,
};

static Verdict judge_lifetime(const Lifetime *lifetime, const Place *place, Usec wall)
{
    const char *path = place->at[role_field(lifetime->role)];
    AUTO_FREE char *what = *lifetime->subject ? xasprintf("CA \"%s\" in %s", lifetime->subject, path)
                                              : xasprintf("%s %s", role_title(lifetime->role), path);
    bool loaded_once = lifetime->role == ROLE_SERVER_CA || lifetime->role == ROLE_PEER_CA;
    const char *remedy = loaded_once ? "renew it, then restart etcd" : "renew it";

    if (wall >= lifetime->end)
        return verdict(REASON_EXPIRED, "%s expired at %s: %s", what, TIMESTAMP(lifetime->end), remedy);
    if (wall < lifetime->start)
        return verdict(REASON_NOT_YET_VALID, "%s is not valid until %s: check this node's clock and the issuer's", what,
                       TIMESTAMP(lifetime->start));
    Usec left = lifetime->end - wall;
    if (left < MIN(NOTICE, (lifetime->end - lifetime->start) / 10))
        return verdict(REASON_EXPIRING, "%s expires in %s, at %s: %s", what, DURATION(left), TIMESTAMP(lifetime->end),
                       remedy);
    return verdict(REASON_VALID, "the first to expire is %s, at %s", what, TIMESTAMP(lifetime->end));
}

Verdict certificates_judge(const CertificateFacts *facts, const Place *place, Usec wall)
{
    Verdict worst = facts->fault;
    const Lifetime *culprit = NULL;
    bool faulty = worst.level != LEVEL_OK;
    EACH (lifetime, &facts->lifetimes) {
        Verdict own = judge_lifetime(lifetime, place, wall);
        bool wins = own.reason == worst.reason && culprit ? lifetime->end < culprit->end
                                                          : verdict_worse(own, worst).reason == own.reason;
        if (wins || (!culprit && !faulty)) {
            worst = own;
            culprit = lifetime;
        }
    }
    return worst;
}

static void stamp_files(const Place *place, Buffer *stamp)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = place->at[files[i]];
        struct stat status;
        if (path && stat(path, &status) == 0)
            stamp_add(stamp, &status);
        buffer_printf(stamp, "%s;", path ? path : "");
    }
}

static void add_time(cJSON *object, const char *key, Usec wall)
{
    note_number(object, key, wall / SECOND);
}

static Usec get_time(const cJSON *object, const char *key)
{
    return json_get_u64(object, key) * SECOND;
}

static void remember(cJSON *notes, const char *stamp, const CertificateFacts *facts)
{
    cJSON *kept = json_add(notes, "facts", cJSON_CreateObject());
    note_text(kept, "stamp", stamp);
    add_time(kept, "from", facts->holds_from);
    add_time(kept, "until", facts->holds_until);
    cJSON *lifetimes = json_add(kept, "lifetimes", cJSON_CreateArray());
    EACH (lifetime, &facts->lifetimes) {
        cJSON *item = json_append_object(lifetimes);
        note_number(item, "role", lifetime->role);
        add_time(item, "start", lifetime->start);
        add_time(item, "end", lifetime->end);
        json_add_text(item, "subject", lifetime->subject);
    }
}

static bool recall(const cJSON *notes, const char *stamp, Usec wall, CertificateFacts *facts)
{
    const cJSON *kept = json_get(notes, "facts"), *lifetimes = json_get(kept, "lifetimes"), *item = NULL;
    if (!text_equal(json_get_text(kept, "stamp"), stamp) || wall < get_time(kept, "from") ||
        wall >= get_time(kept, "until"))
        return false;
    cJSON_ArrayForEach (item, lifetimes) {
        Lifetime *lifetime = LIST_ADD(&facts->lifetimes);
        lifetime->role = (Role)json_get_u64(item, "role");
        lifetime->start = get_time(item, "start");
        lifetime->end = get_time(item, "end");
        TEXT_COPY(lifetime->subject, json_get_text(item, "subject"));
    }
    return true;
}

static void measure_expiry(const CertificateFacts *facts, Measurements *measurements)
{
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Usec first = UINT64_MAX;
        EACH (lifetime, &facts->lifetimes)
            if (lifetime->role == role)
                first = MIN(first, lifetime->end);
        if (first != UINT64_MAX)
            measure(measurements, &metrics[0], role_name(role), (double)first / SECOND);
    }
}

static bool applies(const Target *target)
{
    for (Role role = 0; target->kind == KIND_ETCD && role < ROLE_COUNT; role++)
        if (target->place.at[role_field(role)])
            return true;
    return false;
}

static void run(const Subject *subject, Finding *finding)
{
    const Place *place = &subject->target.place;
    Usec wall = clock_wall();
    AUTO_BUFFER Buffer stamp = {0};
    stamp_files(place, &stamp);
    CLEANUP(certificate_facts_clear) CertificateFacts facts = {0};
    if (!recall(finding->notes, stamp.data, wall, &facts)) {
        certificates_gather(place, wall, &facts);
        note(finding->notes, "facts", NULL);
        /* A fault may pass with no change to any file, so it is looked into again each time. */
        if (facts.fault.level == LEVEL_OK)
            remember(finding->notes, stamp.data, &facts);
    }
    finding->verdict = certificates_judge(&facts, place, wall);
    measure_expiry(&facts, &finding->measurements);
}

const Check certificates_check = {
    .applies = applies, .run = run, .metrics = metrics, .metric_count = COUNT_OF(metrics)};
