/* What we present to etcd. It is read off the loop, and again from time to time, so that rotation needs no restart. */
#pragma once

#include "probes/http.h"
#include "probes/probe.h"

typedef struct Credentials {
    HttpIdentity tls;
    bool nameless;   /* there is a certificate, and it has no common name */
    Buffer login;    /* the body of a request for a token; empty without a user */
    Verdict problem; /* at LEVEL_OK unless a file could not be read */
} Credentials;

typedef struct Keyring {
    ProbeHost *host;
    /* After the first reading, and each that differs from the last. The old bytes last until it returns. */
    void (*changed)(void *owner);
    void *owner;
    Credentials credentials;
    bool loaded;
    Place named; /* the files of the last reading */
    Usec read_at;
    Job *job;
} Keyring;

/* Reads the files if the target names others, or the last reading is older than `age`. */
void keyring_refresh(Keyring *keyring, Usec age);
/* Whether there is a user whose password stays unread, because the operator vouches for neither the address nor the
 * server. Anyone can take a port while etcd is down, and a process can name a CA of its own. */
bool keyring_withholds_login(const Keyring *keyring);
void keyring_clear(Keyring *keyring);
