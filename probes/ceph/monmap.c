#include "probes/ceph/monmap.h"

#include <string.h>

#include "common/address.h"

#define MON_LIMIT 256

static void add_address(Member *member, const char *type, const char *text)
{
    Address address;
    AUTO_FREE char *without_nonce = text ? xstrndup(text, strcspn(text, "/")) : NULL;
    if (!without_nonce || !(text_equal(type, "v1") || text_equal(type, "v2")) ||
        !address_parse(without_nonce, 0, &address) || address.port == 0 || address_is_any(&address))
        return;
    AUTO_FREE char *url = xasprintf("%s:%s:%u", type, address.host, address.port);
    strings_add(&member->urls, url);
}

static bool holds_rank(const cJSON *quorum, const cJSON *rank)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, quorum)
        if (cJSON_Compare(item, rank, true))
            return true;
    return false;
}

static void set_health(Member *member, Truth healthy, Usec wall)
{
    member->healthy = healthy;
    if (healthy == TRUTH_TRUE)
        member->unhealthy_since = 0;
    else if (healthy == TRUTH_FALSE && member->unhealthy_since == 0)
        member->unhealthy_since = wall;
}

static void add_mon(Membership *fresh, const Membership *old, const cJSON *status, const cJSON *mon, Usec wall)
{
    Member member = {.voter = true};
    TEXT_COPY(member.name, json_get_text(mon, "name"));
    const cJSON *addresses = json_get(json_get(mon, "public_addrs"), "addrvec"), *address = NULL;
    cJSON_ArrayForEach (address, addresses)
        add_address(&member, json_get_text(address, "type"), json_get_text(address, "addr"));
    if (!addresses)
        add_address(&member, "v1", json_get_text(mon, "addr"));
    if (member.urls.count == 0 || !member.name[0]) {
        AUTO_FREE char *problem = xasprintf("mon \"%s\" has no usable name or address", member.name);
        strings_add(&fresh->problems, problem);
        strings_clear(&member.urls);
        return;
    }
    EACH (before, old)
        if (text_equal(before->name, member.name))
            member.unhealthy_since = before->unhealthy_since;
    set_health(&member, holds_rank(json_get(status, "quorum"), json_get(mon, "rank")) ? TRUTH_TRUE : TRUTH_FALSE, wall);
    member.self = text_equal(member.name, json_get_text(status, "name"));
    /* A peon's reply does not name its leader. */
    member.leader = member.self && text_equal(json_get_text(status, "state"), "leader");
    *LIST_ADD(fresh) = member;
}

void ceph_update_membership(Membership *membership, const cJSON *mon_status, bool in_quorum, Usec wall)
{
    const cJSON *mons = json_get(json_get(mon_status, "monmap"), "mons"), *mon = NULL;
    Membership fresh = {.listed_at = wall};
    bool crowded =
        cJSON_GetArraySize(mons) > MON_LIMIT || cJSON_GetArraySize(json_get(mon_status, "quorum")) > MON_LIMIT;
    if (crowded) {
        strings_clear(&membership->problems);
        *LIST_ADD(&membership->problems) = xasprintf("a map or quorum of more than %d mons was passed over", MON_LIMIT);
    } else if (in_quorum || membership->count == 0) {
        cJSON_ArrayForEach (mon, mons)
            add_mon(&fresh, membership, mon_status, mon, wall);
    }
    if (fresh.count == 0) {
        membership_clear(&fresh);
        membership->stale = true;
    } else {
        /* Out of quorum it has no news of the others, whatever its empty quorum says. */
        EACH (member, &fresh)
            member->unhealthy_since = in_quorum ? member->unhealthy_since : 0;
        membership_clear(membership);
        *membership = fresh;
    }
    if (!in_quorum)
        ceph_doubt_membership(membership, TRUTH_FALSE, wall);
}

void ceph_doubt_membership(Membership *membership, Truth own_health, Usec wall)
{
    membership->stale = true;
    EACH (member, membership) {
        member->leader = false;
        /* One that was out stays so, for all we know, and keeps its time. */
        set_health(member,
                   member->unhealthy_since != 0 ? TRUTH_FALSE
                   : member->self               ? own_health
                                                : TRUTH_UNKNOWN,
                   wall);
    }
}
