/* The bodies that an admin socket sends. No I/O. Each takes text that has a NUL at `length`. */
#pragma once

#include "common/json.h"

/* For states and settings, and for what grows with the load: counters and lists of operations. */
#define CEPH_REPLY_LIMIT MIB
#define CEPH_LIST_LIMIT (8 * MIB)

/* A JSON object, with null for any bare nan or inf. With `exact`, numbers come as strings, digit for digit.
 * -EOPNOTSUPP if the daemon does not know the command, -EREMOTEIO for its other errors, else as json_parse(). */
int ceph_reply_parse(const char *text, size_t length, bool exact, cJSON **ret);
/* Says what is wrong with a reply that gave this code, here or in asok_ask(). */
void ceph_reply_explain(int code, const char *text, Error *error);

/* The count in a reply to dump_blocked_ops or dump_blocked_ops_count, found without parsing the list before it. */
int ceph_reply_blocked_ops(const char *text, uint64_t *ret);

/* Rook's label for a version: "16.2.10-94.el8cp" gives "16.2.10-94", "18.2.7" "18.2.7-0", and "Development" "". */
void ceph_version_label(const char *version, char *label, size_t size);
