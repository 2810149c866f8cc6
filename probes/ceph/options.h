/* A daemon's settings as it reads them from its arguments, CEPH_ARGS and ceph.conf. No I/O. */
#pragma once

#include "common/buffer.h"
#include "common/text.h"

typedef struct CephOption {
    char *key; /* with underscores */
    char *value;
    int rank; /* the highest wins, then the last */
} CephOption;

typedef struct CephOptions {
    LIST(CephOption) values;
    char *type, *id; /* "client" and "rgw.r"; `id` is NULL if the arguments name no daemon */
    bool passing;    /* it was asked to do one thing and exit */
} CephOptions;

/* `type` is the program's own: "osd", or "client" for a gateway. `ceph_args` may be NULL. */
void ceph_options_read_arguments(CephOptions *options, const char *type, const Strings *arguments,
                                 const char *ceph_args);
/* After the arguments, which say whose sections count. It cuts `text` up. */
void ceph_options_read_conf(CephOptions *options, char *text);
/* What holds unless something else sets the option. */
void ceph_options_set_default(CephOptions *options, const char *key, const char *value);

/* The value with its variables, such as $cluster, filled in; those that are not known stay as they are.
 * NULL if it is unset, empty or endless. The caller frees it. */
char *ceph_option(const CephOptions *options, const char *key);

void ceph_options_clear(CephOptions *options);
