#include "probes/files/pem.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"

DEFINE_CLEANUP(gnutls_x509_privkey_t, gnutls_x509_privkey_deinit)

void pem_wipe(Buffer *text)
{
    if (text->data)
        explicit_bzero(text->data, text->length);
    buffer_clear(text);
}

int pem_read(const char *path, Buffer *text)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if ((uint64_t)status.st_size > PEM_FILE_LIMIT)
        return -EFBIG;
    /* A buffer that had to grow would leave a copy behind. */
    buffer_reserve(text, 2 * (size_t)status.st_size + 8 * KIB);
    return file_read(AT_FDCWD, path, PEM_FILE_LIMIT, text);
}

static gnutls_datum_t datum_of(const Buffer *text)
{
    return (gnutls_datum_t){(unsigned char *)text->data, (unsigned)text->length};
}

int bundle_parse(const Buffer *text, Bundle *ret)
{
    gnutls_datum_t datum = datum_of(text);
    Bundle bundle = {0};
    if (datum.size == 0 ||
        gnutls_x509_crt_list_import2(&bundle.items, &bundle.count, &datum, GNUTLS_X509_FMT_PEM, 0) < 0)
        return -EBADMSG;
    *ret = bundle;
    return bundle.count > 0 ? 0 : -EBADMSG;
}

int bundle_read(const char *path, Bundle *ret)
{
    CLEANUP(pem_wipe) Buffer text = {0};
    int r = pem_read(path, &text);
    return r < 0 ? r : bundle_parse(&text, ret);
}

void bundle_clear(Bundle *bundle)
{
    for (unsigned i = 0; i < bundle->count; i++)
        gnutls_x509_crt_deinit(bundle->items[i]);
    gnutls_free(bundle->items);
    *bundle = (Bundle){0};
}

static Usec from_time(time_t time)
{
    return time > 0 ? (Usec)time * SECOND : 0;
}

Usec certificate_start(gnutls_x509_crt_t certificate)
{
    return from_time(gnutls_x509_crt_get_activation_time(certificate));
}

Usec certificate_end(gnutls_x509_crt_t certificate)
{
    return from_time(gnutls_x509_crt_get_expiration_time(certificate));
}

int key_file_matches(const char *path, gnutls_x509_crt_t certificate)
{
    CLEANUP(pem_wipe) Buffer text = {0};
    int r = pem_read(path, &text);
    if (r < 0)
        return r;
    CLEANUP(gnutls_x509_privkey_deinitp) gnutls_x509_privkey_t key = NULL;
    gnutls_datum_t datum = datum_of(&text);
    unsigned char own[32], wanted[32];
    size_t own_size = sizeof(own), wanted_size = sizeof(wanted);
    if (gnutls_x509_privkey_init(&key) < 0 || gnutls_x509_privkey_import(key, &datum, GNUTLS_X509_FMT_PEM) < 0 ||
        gnutls_x509_privkey_get_key_id(key, GNUTLS_KEYID_USE_SHA256, own, &own_size) < 0 ||
        gnutls_x509_crt_get_key_id(certificate, GNUTLS_KEYID_USE_SHA256, wanted, &wanted_size) < 0)
        return -EBADMSG;
    return memcmp(own, wanted, sizeof(own)) == 0;
}
