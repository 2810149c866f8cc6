#include "probes/etcd/credentials.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <string.h>

#include "common/file.h"
#include "probes/etcd/url.h"
#include "probes/files/pem.h"

#define FILE_LIMIT (4 * MIB)

static const PlaceField fields[] = {
    PLACE_URL,      PLACE_CA_FILE, PLACE_SERVER_CERT_FILE, PLACE_SERVER_CA_FILE, PLACE_CERT_FILE,
    PLACE_KEY_FILE, PLACE_USER,    PLACE_PASSWORD_FILE};

typedef struct Reading {
    Place place;
    const char *system_bundle;
    Credentials credentials;
} Reading;

static void credentials_clear(Credentials *credentials)
{
    buffer_clear(&credentials->tls.ca);
    buffer_clear(&credentials->tls.cert);
    pem_wipe(&credentials->tls.key);
    pem_wipe(&credentials->login);
}

static void read_file(Credentials *credentials, const char *setting, const char *path, Buffer *content)
{
    int r = path ? file_read(AT_FDCWD, path, FILE_LIMIT, content) : 0;
    if (r == 0 && path && content->length == 0)
        r = -ENODATA;
    if (r == 0 || credentials->problem.level != LEVEL_OK)
        return;
    if (r == -EACCES || r == -EPERM)
        credentials->problem = verdict_cannot(r, "read %s %s", setting, path);
    else
        credentials->problem = verdict(REASON_PROBE_REJECTED, "cannot read %s %s: %s; put the file there or change %s",
                                       setting, path, errno_text(r), setting);
}

static void read_login(Credentials *credentials, const Place *place)
{
    CLEANUP(pem_wipe) Buffer password = {0};
    read_file(credentials, "password_file", place->at[PLACE_PASSWORD_FILE], &password);
    if (!password.data)
        return;
    password.data[strcspn(password.data, "\r\n")] = '\0';
    AUTO_JSON cJSON *login = cJSON_CreateObject();
    cJSON_AddStringToObject(login, "name", place->at[PLACE_USER]);
    cJSON_AddStringToObject(login, "password", password.data + text_bom_length(password.data));
    AUTO_FREE char *body = json_print(login);
    buffer_puts(&credentials->login, body);
}

static bool has_common_name(const Buffer *certificate)
{
    CLEANUP(bundle_clear) Bundle chain = {0};
    char name[256] = "";
    size_t size = sizeof(name);
    return bundle_parse(certificate, &chain) == 0 &&
           gnutls_x509_crt_get_dn_by_oid(chain.items[0], GNUTLS_OID_X520_COMMON_NAME, 0, 0, name, &size) == 0 && *name;
}

static void read_all(void *data)
{
    Reading *reading = data;
    Credentials *credentials = &reading->credentials;
    char *const *at = reading->place.at;
    EtcdUrl url;
    etcd_url_parse(at[PLACE_URL], &url);

    /* A certificate that etcd itself was started with vouches for itself, and its CA for the other members. */
    const char *anchor = at[PLACE_CA_FILE] ? at[PLACE_CA_FILE] : at[PLACE_SERVER_CERT_FILE];
    read_file(credentials, "ca_file", anchor, &credentials->tls.ca);
    if (!at[PLACE_CA_FILE] && anchor && at[PLACE_SERVER_CA_FILE]) {
        buffer_puts(&credentials->tls.ca, "\n");
        file_read(AT_FDCWD, at[PLACE_SERVER_CA_FILE], FILE_LIMIT, &credentials->tls.ca);
    }
    if (!anchor && url.tls && reading->system_bundle)
        file_read(AT_FDCWD, reading->system_bundle, FILE_LIMIT, &credentials->tls.ca);
    read_file(credentials, "cert_file", at[PLACE_CERT_FILE], &credentials->tls.cert);
    read_file(credentials, "key_file", at[PLACE_KEY_FILE], &credentials->tls.key);
    credentials->nameless = credentials->tls.cert.length > 0 && !has_common_name(&credentials->tls.cert);
    /* On a plain listener these serve only to ask other members. */
    if (!url.tls)
        credentials->problem = (Verdict){0};
    if (at[PLACE_USER])
        read_login(credentials, &reading->place);
}

static void adopt(void *data, void *owner)
{
    Keyring *keyring = owner;
    Credentials *fresh = &((Reading *)data)->credentials, old = keyring->credentials;
    keyring->job = NULL;
    if (keyring->loaded && buffer_equal(&old.tls.ca, &fresh->tls.ca) && buffer_equal(&old.tls.cert, &fresh->tls.cert) &&
        buffer_equal(&old.tls.key, &fresh->tls.key) && buffer_equal(&old.login, &fresh->login) &&
        text_equal(old.problem.message, fresh->problem.message))
        return;
    keyring->credentials = *fresh;
    keyring->loaded = true;
    *fresh = old;
    keyring->changed(keyring->owner);
}

static void reading_free(void *data)
{
    Reading *reading = data;
    place_clear(&reading->place);
    credentials_clear(&reading->credentials);
    free(reading);
}

static const JobType reading_job = {.work = read_all, .done = adopt, .free = reading_free, .urgent = true};

bool keyring_withholds_login(const Keyring *keyring)
{
    const Target *target = keyring->host->target;
    const Entry *entry = settings_entry(keyring->host->settings, target->name);
    if (!entry || !entry->place.at[PLACE_USER] || entry->place.at[PLACE_URL])
        return false;
    EtcdUrl url;
    etcd_url_parse(target->place.at[PLACE_URL], &url);
    return !url.tls || !entry->place.at[PLACE_CA_FILE];
}

void keyring_refresh(Keyring *keyring, Usec age)
{
    if (keyring->job)
        return;
    Place wanted = keyring->host->target->place; /* borrowed */
    if (keyring_withholds_login(keyring))
        wanted.at[PLACE_USER] = NULL;
    char *const *at = wanted.at;
    bool renamed = !keyring->loaded;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!text_equal(keyring->named.at[fields[i]], at[fields[i]])) {
            place_set(&keyring->named, fields[i], at[fields[i]]);
            renamed = true;
        }
    const Credentials *held = &keyring->credentials;
    bool has_files = held->tls.ca.length || at[PLACE_CERT_FILE] || at[PLACE_USER] || held->problem.level != LEVEL_OK;
    Usec now = clock_monotonic();
    if (!renamed && (!has_files || elapsed(now, keyring->read_at) < age))
        return;

    Reading *reading = NEW(Reading);
    place_fill(&reading->place, &keyring->named);
    reading->system_bundle = curl_version_info(CURLVERSION_NOW)->cainfo;
    keyring->read_at = now;
    keyring->job = job_start(keyring->host->jobs, &reading_job, reading, keyring);
}

void keyring_clear(Keyring *keyring)
{
    job_abandon(TAKE(keyring->job));
    place_clear(&keyring->named);
    credentials_clear(&keyring->credentials);
}
