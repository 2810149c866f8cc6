/* The server's certificate, its key and the clients' CA. They travel as a bundle: three PEM texts, each ended by a
 * NUL, of which the last may be empty. */
#pragma once

#include <gnutls/gnutls.h>

#include "common/buffer.h"
#include "common/text.h"

enum {
    TLS_CERT,
    TLS_KEY,
    TLS_CLIENT_CA,
    TLS_PARTS
};

/* Appends the bundle of these files; the CA's path may be NULL. It can block. */
int tls_bundle_read(char *const paths[TLS_PARTS], Buffer *bundle, Error *error);

/* Counted: a connection keeps the credentials that it began with. */
typedef struct Credentials Credentials;

int credentials_new(const Buffer *bundle, Credentials **ret, Error *error);
Credentials *credentials_ref(Credentials *credentials); /* both take NULL */
void credentials_unref(Credentials *credentials);
DEFINE_CLEANUP(Credentials *, credentials_unref)
/* Before the handshake. With a CA, the client must then show a valid certificate of that CA, fit for a client. */
int credentials_apply(Credentials *credentials, gnutls_session_t session);
