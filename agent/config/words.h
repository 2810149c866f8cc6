/* The kinds of value. An error repeats the word only where it cannot be a secret. */
#pragma once

#include "agent/config/keys.h"

WordParser word_text, word_flag, word_duration, word_members, word_retries, word_version;
WordParser word_path, word_socket;
WordParser word_tree; /* a directory that repair may walk */
WordParser word_owner, word_user;
WordParser word_name, word_target, word_pattern;
WordParser word_listener, word_etcd_url, word_metrics_url;

/* The file behind a canonical unix:// or unixs:// URL; NULL for any other. */
const char *url_socket(const char *url);
