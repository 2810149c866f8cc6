/* Picks out, from chains and bundles, the certificates that connections depend on. */
#include <errno.h>
#include <sys/param.h>

#include "probes/files/certificates.h"
#include "probes/files/pem.h"

#define CHAIN_LIMIT 8

static const struct {
    const char *name, *title;
    PlaceField file, key;
} roles[] = {
    [ROLE_SERVER] = {"server", "server certificate", PLACE_SERVER_CERT_FILE, PLACE_SERVER_KEY_FILE},
    [ROLE_PEER] = {"peer", "peer certificate", PLACE_PEER_CERT_FILE, PLACE_PEER_KEY_FILE},
    [ROLE_CLIENT] = {"client", "client certificate", PLACE_CERT_FILE, PLACE_KEY_FILE},
    [ROLE_SERVER_CA] = {"server_ca", "CA", PLACE_SERVER_CA_FILE, PLACE_COUNT},
    [ROLE_PEER_CA] = {"peer_ca", "peer CA", PLACE_PEER_CA_FILE, PLACE_COUNT},
    [ROLE_CLIENT_CA] = {"client_ca", "CA", PLACE_CA_FILE, PLACE_COUNT},
};

PlaceField role_field(Role role)
{
    return roles[role].file;
}

const char *role_name(Role role)
{
    return roles[role].name;
}

const char *role_title(Role role)
{
    return roles[role].title;
}

typedef struct Gathering {
    Bundle bundles[ROLE_COUNT];
    Usec wall;
    CertificateFacts *facts;
} Gathering;

static bool is_authority(Role role)
{
    return role >= ROLE_SERVER_CA;
}

static void add_fault(CertificateFacts *facts, Verdict fault)
{
    facts->fault = verdict_worse(facts->fault, fault);
}

static Verdict unreadable(int code, const char *path, const char *content)
{
    if (code == -EBADMSG)
        return verdict(REASON_UNREADABLE, "%s holds no %s in PEM form: replace it", path, content);
    if (code == -ENOENT)
        return verdict(REASON_UNREADABLE, "%s does not exist: put the %s there, or correct the path", path, content);
    if (code == -EFBIG)
        return verdict(REASON_UNREADABLE, "%s is larger than %s: is it the right file?", path, BYTES(PEM_FILE_LIMIT));
    Verdict cannot = verdict_cannot(code, "read %s", path);
    cannot.reason = REASON_UNREADABLE;
    return cannot;
}

static bool is_valid_at(gnutls_x509_crt_t certificate, Usec wall)
{
    return certificate_start(certificate) <= wall && wall < certificate_end(certificate);
}

/* A verifier takes any that works: one that is valid now, and of those the one that lasts longest. */
static bool is_better(gnutls_x509_crt_t candidate, gnutls_x509_crt_t best, Usec wall)
{
    if (!best)
        return true;
    if (is_valid_at(candidate, wall) != is_valid_at(best, wall))
        return is_valid_at(candidate, wall);
    return certificate_end(candidate) > certificate_end(best);
}

static void rely_on(Gathering *gathering, Role role, gnutls_x509_crt_t certificate)
{
    const Bundle *bundle = &gathering->bundles[role];
    Lifetime *lifetime = LIST_ADD(&gathering->facts->lifetimes);
    *lifetime = (Lifetime){.role = role, .start = certificate_start(certificate), .end = certificate_end(certificate)};
    bool obvious = is_authority(role) ? bundle->count == 1 : certificate == bundle->items[0];
    gnutls_datum_t subject = {0};
    if (!obvious && gnutls_x509_crt_get_dn3(certificate, &subject, 0) >= 0)
        TEXT_COPY(lifetime->subject, (const char *)subject.data);
    gnutls_free(subject.data);
}

typedef struct Chain {
    Role leaf_role;
    gnutls_x509_crt_t links[CHAIN_LIMIT];
    size_t count;
} Chain;

/* Two CAs may have signed each other. */
static bool is_in_chain(const Chain *chain, gnutls_x509_crt_t certificate)
{
    for (size_t i = 0; i < chain->count; i++)
        if (chain->links[i] == certificate)
            return true;
    return false;
}

/* Of the last link, or NULL. The CA files come first, so that they win a tie with the leaf's own. */
static gnutls_x509_crt_t find_issuer(const Gathering *gathering, const Chain *chain, Role *ret_role)
{
    gnutls_x509_crt_t issuer = NULL;
    for (Role role = ROLE_COUNT; role-- > 0;) {
        const Bundle *bundle = &gathering->bundles[role];
        for (unsigned i = 0; (is_authority(role) || role == chain->leaf_role) && i < bundle->count; i++)
            if (is_better(bundle->items[i], issuer, gathering->wall) && !is_in_chain(chain, bundle->items[i]) &&
                gnutls_x509_crt_check_issuer(chain->links[chain->count - 1], bundle->items[i])) {
                issuer = bundle->items[i];
                *ret_role = role;
            }
    }
    return issuer;
}

/* Climbs from the leaf through its own file and the CA files. A root that a chain carries along is passed over,
 * since verifiers use their own copy. */
static void follow_chain(Gathering *gathering, const Place *place, Role leaf_role)
{
    Chain chain = {.leaf_role = leaf_role};
    Role role = leaf_role;
    for (gnutls_x509_crt_t link = gathering->bundles[role].items[0]; link;
         link = find_issuer(gathering, &chain, &role)) {
        if (chain.count == CHAIN_LIMIT) {
            add_fault(gathering->facts, verdict(REASON_UNREADABLE, "the chain of %s has more than %d links: shorten it",
                                                place->at[roles[leaf_role].file], CHAIN_LIMIT));
            return;
        }
        bool root = gnutls_x509_crt_check_issuer(link, link);
        if (!root || chain.count == 0 || is_authority(role))
            rely_on(gathering, role, link);
        if (root || is_authority(role))
            return;
        chain.links[chain.count++] = link;
    }
}

static void pick_authority(Gathering *gathering, Role role)
{
    const Bundle *bundle = &gathering->bundles[role];
    gnutls_x509_crt_t best = NULL;
    for (unsigned i = 0; i < bundle->count; i++)
        if (is_better(bundle->items[i], best, gathering->wall))
            best = bundle->items[i];
    rely_on(gathering, role, best);
}

static void check_key(Gathering *gathering, const Place *place, Role role)
{
    const char *key = place->at[roles[role].key];
    int r = key ? key_file_matches(key, gathering->bundles[role].items[0]) : 1;
    if (r < 0)
        add_fault(gathering->facts, unreadable(r, key, "unencrypted private key"));
    else if (r == 0)
        add_fault(gathering->facts,
                  verdict(REASON_KEY_MISMATCH, "%s is not the key of the %s %s: install the two from the same issue",
                          key, roles[role].title, place->at[roles[role].file]));
}

static void note_boundary(CertificateFacts *facts, Usec boundary, Usec wall)
{
    if (boundary <= wall)
        facts->holds_from = MAX(facts->holds_from, boundary);
    else
        facts->holds_until = MIN(facts->holds_until, boundary);
}

void certificates_gather(const Place *place, Usec wall, CertificateFacts *facts)
{
    Gathering gathering = {.wall = wall, .facts = facts};
    facts->holds_until = UINT64_MAX;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const char *path = place->at[roles[role].file];
        Bundle *bundle = &gathering.bundles[role];
        int r = path ? bundle_read(path, bundle) : 0;
        if (r < 0)
            add_fault(facts, unreadable(r, path, "certificate"));
        for (unsigned i = 0; i < bundle->count; i++) {
            note_boundary(facts, certificate_start(bundle->items[i]), wall);
            note_boundary(facts, certificate_end(bundle->items[i]), wall);
        }
    }
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (gathering.bundles[role].count == 0)
            continue;
        if (is_authority(role)) {
            pick_authority(&gathering, role);
        } else {
            follow_chain(&gathering, place, role);
            check_key(&gathering, place, role);
        }
    }
    for (Role role = 0; role < ROLE_COUNT; role++)
        bundle_clear(&gathering.bundles[role]);
}

void certificate_facts_clear(CertificateFacts *facts)
{
    free(facts->lifetimes.items);
    *facts = (CertificateFacts){0};
}
