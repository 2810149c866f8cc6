#include "agent/model/endpoints.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "agent/model/target_json.h"

typedef struct Listing {
    Kind kind;
    const Target *target; /* whose membership it is; NULL before there is one */
    const Membership *membership;
    Strings urls;
    bool stale;
    Usec age;
} Listing;

Strings endpoints_of(const Target *target)
{
    Strings urls = {0};
    EACH (member, &target->report.membership)
        if (target->kind != KIND_ETCD || (member->voter && member->name[0]))
            EACH (url, &member->urls)
                strings_add(&urls, *url);
    strings_sort_unique(&urls);
    return urls;
}

const char *cluster_of(const Target *target)
{
    const char *fsid = target->place.at[PLACE_FSID];
    return target->report.cluster_id[0] || !fsid ? target->report.cluster_id : fsid;
}

static void write_json(const Listing *listing, Buffer *body)
{
    AUTO_JSON cJSON *document = cJSON_CreateObject();
    json_add_strings(document, "urls", &listing->urls);
    json_add_bool(document, "stale", listing->stale);
    if (listing->target) {
        json_add_time(document, "listedAt", listing->membership->listed_at);
        json_add_u64(document, "ageSeconds", listing->age / SECOND);
        json_add_text(document, "target", listing->target->name);
        json_add_text(document, "clusterId", cluster_of(listing->target));
    }
    json_add(document, "members", members_to_json(listing->membership));
    if (listing->kind == KIND_MON) {
        AUTO_STRINGS Strings out = {0};
        EACH (mon, listing->membership)
            if (mon->healthy == TRUTH_FALSE)
                strings_add(&out, mon->name);
        json_add_strings(document, "outOfQuorum", &out);
    }
    json_add_strings(document, "problems", &listing->membership->problems);
    json_print_line(document, body);
}

static void write_list(const Listing *listing, Buffer *body)
{
    EACH (url, &listing->urls)
        buffer_join(body, ",", *url);
    buffer_puts(body, body->length > 0 ? "\n" : "");
}

static void write_fragment(const Listing *listing, const char *section, const char *key, Buffer *body)
{
    AUTO_JSON cJSON *document = cJSON_CreateObject();
    json_add_strings(json_add(document, section, cJSON_CreateObject()), key, &listing->urls);
    json_print_line(document, body);
}

static void write_storage_config(const Listing *listing, Buffer *body)
{
    write_fragment(listing, "storageConfig", "urls", body);
}

static void write_apiserver_arguments(const Listing *listing, Buffer *body)
{
    write_fragment(listing, "apiServerArguments", "etcd-servers", body);
}

/* Rook keeps one address for each mon: that of the older protocol, unless it is switched off. */
static const char *rook_address(const Member *mon)
{
    const char *address = NULL;
    EACH (url, &mon->urls) {
        if (text_after(*url, "v1:"))
            return text_after(*url, "v1:");
        if (!address)
            address = text_after(*url, "v2:");
    }
    return address;
}

static void write_rook(const Listing *listing, Buffer *body)
{
    AUTO_STRINGS Strings items = {0};
    EACH (mon, listing->membership)
        if (rook_address(mon) && !strpbrk(mon->name, ",= "))
            *LIST_ADD(&items) = xasprintf("%s=%s", mon->name, rook_address(mon));
    strings_sort_unique(&items);
    write_list(&(Listing){.urls = items}, body);
}

static void write_ceph_conf(const Listing *listing, Buffer *body)
{
    if (listing->urls.count == 0)
        return;
    buffer_puts(body, "[global]\n");
    if (*cluster_of(listing->target))
        buffer_printf(body, "fsid = %s\n", cluster_of(listing->target));
    buffer_puts(body, "mon_host =");
    EACH (mon, listing->membership) {
        AUTO_BUFFER Buffer addresses = {0};
        EACH (url, &mon->urls)
            buffer_join(&addresses, ",", *url);
        if (addresses.length > 0)
            buffer_printf(body, " [%s]", addresses.data);
    }
    buffer_puts(body, "\n");
}

#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"

typedef struct Format {
    const char *name;
    bool etcd, ceph;
    const char *content_type;
    void (*write)(const Listing *listing, Buffer *body);
} Format;

static const Format formats[] = {
    {"json", true, true, JSON_TYPE, write_json},
    {"list", true, true, TEXT_TYPE, write_list},
    {"storage-config", true, false, JSON_TYPE, write_storage_config},
    {"apiserver-arguments", true, false, JSON_TYPE, write_apiserver_arguments},
    {"rook", false, true, TEXT_TYPE, write_rook},
    {"ceph.conf", false, true, TEXT_TYPE, write_ceph_conf},
};

static const Format *find_format(Kind kind, const char *name, Error *error)
{
    AUTO_BUFFER Buffer known = {0};
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (!(kind == KIND_ETCD ? format->etcd : format->ceph))
            continue;
        if (!name || !*name || strcasecmp(name, format->name) == 0)
            return format;
        buffer_join(&known, ", ", format->name);
    }
    error_set(error, -EINVAL, "no format \"%.64s\": use one of %s", name, buffer_text(&known));
    return NULL;
}

static bool has_fresher_list(const Target *target, const Target *other)
{
    const Membership *list = &target->report.membership, *other_list = &other->report.membership;
    if ((list->count > 0) != (other_list->count > 0))
        return list->count > 0;
    return list->stale != other_list->stale ? !list->stale : list->listed_at > other_list->listed_at;
}

/* The target with the best list of the one cluster that is meant; NULL if there is none. */
static int choose_source(const Snapshot *snapshot, Kind kind, const char *name, const Target **ret, Error *error)
{
    const Target *named = name && *name ? snapshot_find(snapshot, name) : NULL, *best = NULL;
    if (name && *name && (!named || !(kind == KIND_ETCD ? named->kind == kind : kind_is_ceph(named->kind))))
        return error_set(error, -ENOENT, "no %s target \"%.200s\"", kind == KIND_ETCD ? "etcd" : "Ceph", name);

    EACH (item, &snapshot->targets) {
        const Target *target = *item;
        const char *cluster = cluster_of(target);
        bool has_list = target->report.membership.count > 0;
        if (target->kind != kind || (target != named && target_is_dormant(target)))
            continue;
        if (named && target != named && (!*cluster || !text_equal(cluster, cluster_of(named))))
            continue;
        if (has_list && best && best->report.membership.count > 0 && !text_equal(cluster, cluster_of(best)))
            return error_set(error, -EINVAL, "%s and %s belong to different clusters: name a target", best->name,
                             target->name);
        if (!best || has_fresher_list(target, best) || (target == named && !has_fresher_list(best, target)))
            best = target;
    }
    *ret = best;
    return 0;
}

/* A learner refuses most requests, and a list of the local member alone would pass for the cluster's. */
static void add_local_url(const Target *target, Strings *urls)
{
    const char *url = target->place.at[target->place.at[PLACE_GRPC_URL] ? PLACE_GRPC_URL : PLACE_URL];
    if (!url || urls->count == 0 || target->results[CHECK_DAEMON].verdict.reason == REASON_LEARNER)
        return;
    EACH (member, &target->report.membership)
        if (member->self && member->voter)
            *LIST_ADD(urls) = xstrndup(url, strlen(url) - text_ends_with(url, "/"));
    strings_sort_unique(urls);
}

int endpoints_render(const Snapshot *snapshot, const EndpointsQuery *query, EndpointsReply *reply, Error *error)
{
    Kind kind = text_equal(query->family, "etcd") ? KIND_ETCD : KIND_MON;
    if (kind == KIND_MON && !text_equal(query->family, "ceph"))
        return error_set(error, -ENOENT, "no endpoints for \"%.64s\": use etcd or ceph", query->family);
    if (kind == KIND_MON && query->local)
        return error_set(error, -EINVAL, "\"local\" is for etcd only");
    const Format *format = find_format(kind, query->format, error);
    const Target *source = NULL;
    int r = format ? choose_source(snapshot, kind, query->target, &source, error) : -EINVAL;
    if (r < 0)
        return r;

    static const Membership none = {0};
    Listing listing = {.kind = kind, .membership = source ? &source->report.membership : &none, .stale = true};
    if (source && listing.membership->count > 0) {
        listing.target = source;
        listing.urls = endpoints_of(source);
        listing.stale = listing.membership->stale || listing.urls.count == 0;
        listing.age = elapsed(snapshot->observed_at, listing.membership->listed_at);
        if (query->local)
            add_local_url(source, &listing.urls);
    }
    *reply = (EndpointsReply){
        .content_type = format->content_type, .count = listing.urls.count, .stale = listing.stale, .age = listing.age};
    format->write(&listing, &reply->body);
    strings_clear(&listing.urls);
    return 0;
}
