/* Certificates and keys in PEM files. */
#pragma once

#include <gnutls/x509.h>

#include "common/buffer.h"
#include "common/clock.h"

#define PEM_FILE_LIMIT MIB

/* Any such file may hold a key, so its text is read into one place, and wiped. */
int pem_read(const char *path, Buffer *text);
void pem_wipe(Buffer *text);

typedef struct Bundle {
    gnutls_x509_crt_t *items;
    unsigned count;
} Bundle;

/* -EBADMSG unless the text holds at least one certificate, and no broken one. */
int bundle_parse(const Buffer *text, Bundle *ret);
int bundle_read(const char *path, Bundle *ret);
void bundle_clear(Bundle *bundle);

/* Wall clock. */
Usec certificate_start(gnutls_x509_crt_t certificate);
Usec certificate_end(gnutls_x509_crt_t certificate);

/* 1 if the file holds this certificate's private key, 0 if another; -EBADMSG if none that opens without a password.
 * The key is wiped before this returns. */
int key_file_matches(const char *path, gnutls_x509_crt_t certificate);
