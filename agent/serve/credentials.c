#include "agent/serve/credentials.h"

#include <fcntl.h>
#include <string.h>

#include "common/file.h"
#include "probes/files/pem.h"

struct Credentials {
    unsigned references;
    gnutls_certificate_credentials_t certificates;
    bool verifies;
    gnutls_typed_vdata_st purpose; /* sessions point at it */
};

static const char *const settings[TLS_PARTS] = {"tls.cert_file", "tls.key_file", "tls.client_ca_file"};

int tls_bundle_read(char *const paths[TLS_PARTS], Buffer *bundle, Error *error)
{
    for (size_t part = 0; part < TLS_PARTS; part++) {
        size_t start = bundle->length;
        int r = paths[part] ? file_read(AT_FDCWD, paths[part], PEM_FILE_LIMIT, bundle) : 0;
        if (r < 0)
            return error_set(error, r, "%s: cannot read %s: %s", settings[part], paths[part], errno_text(r));
        const char *text = buffer_text(bundle) + start;
        /* An empty CA file must not pass for none, which would let every client in. */
        if (paths[part] && (strlen(text) != bundle->length - start || !strstr(text, "-----BEGIN ")))
            return error_set(error, -EINVAL, "%s: %s is not in PEM format", settings[part], paths[part]);
        buffer_append(bundle, "", 1);
    }
    return 0;
}

/* Asked beforehand, since GnuTLS leaks a broken certificate that it is given along with a key. */
static bool holds_certificates(const gnutls_datum_t *part)
{
    CLEANUP(bundle_clear) Bundle certificates = {0};
    return bundle_parse(&(Buffer){.data = (char *)part->data, .length = part->size}, &certificates) == 0;
}

int credentials_new(const Buffer *bundle, Credentials **ret, Error *error)
{
    gnutls_datum_t parts[TLS_PARTS];
    char *text = bundle->data;
    for (size_t part = 0; part < TLS_PARTS; text += parts[part++].size + 1)
        parts[part] = (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
    for (size_t part = 0; part < TLS_PARTS; part++)
        if (part != TLS_KEY && parts[part].size > 0 && !holds_certificates(&parts[part]))
            return error_set(error, -EINVAL, "%s holds no certificate, or a broken one", settings[part]);

    CLEANUP(credentials_unrefp) Credentials *credentials = NEW(Credentials);
    credentials->references = 1;
    credentials->verifies = parts[TLS_CLIENT_CA].size > 0;
    credentials->purpose =
        (gnutls_typed_vdata_st){.type = GNUTLS_DT_KEY_PURPOSE_OID, .data = (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT};
    if (gnutls_certificate_allocate_credentials(&credentials->certificates) < 0)
        abort();
    int r = gnutls_certificate_set_x509_key_mem(credentials->certificates, &parts[TLS_CERT], &parts[TLS_KEY],
                                                GNUTLS_X509_FMT_PEM);
    if (r < 0)
        return error_set(error, -EINVAL, "%s must hold the unencrypted key of %s: %s", settings[TLS_KEY],
                         settings[TLS_CERT], gnutls_strerror(r));
    if (credentials->verifies)
        gnutls_certificate_set_x509_trust_mem(credentials->certificates, &parts[TLS_CLIENT_CA], GNUTLS_X509_FMT_PEM);
    *ret = TAKE(credentials);
    return 0;
}

Credentials *credentials_ref(Credentials *credentials)
{
    if (credentials)
        credentials->references++;
    return credentials;
}

void credentials_unref(Credentials *credentials)
{
    if (!credentials || --credentials->references > 0)
        return;
    gnutls_certificate_free_credentials(credentials->certificates);
    free(credentials);
}

int credentials_apply(Credentials *credentials, gnutls_session_t session)
{
    /* libmicrohttpd's own trust option asks for a certificate and verifies nothing. */
    if (credentials->verifies) {
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
        gnutls_session_set_verify_cert2(session, &credentials->purpose, 1, 0);
    }
    return gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials->certificates) < 0 ? -ENOMEM : 0;
}
