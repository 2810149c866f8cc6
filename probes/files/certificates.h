/* The facts of the `certificates` check, and its judge. */
#pragma once

#include "probes/target.h"

typedef enum Role {
    ROLE_SERVER,
    ROLE_PEER,
    ROLE_CLIENT,
    ROLE_SERVER_CA,
    ROLE_PEER_CA,
    ROLE_CLIENT_CA,
    ROLE_COUNT
} Role;

/* The validity of one certificate that is relied on. Times are the wall clock's. */
typedef struct Lifetime {
    Role role; /* of the file that holds it */
    Usec start, end;
    char subject[80]; /* empty where the file's name says enough */
} Lifetime;

typedef struct CertificateFacts {
    LIST(Lifetime) lifetimes;
    Verdict fault; /* the worst of KeyMismatch and Unreadable; all zeroes if there is none */
    /* Between these no certificate starts or ends, so the same ones are relied on. */
    Usec holds_from, holds_until;
} CertificateFacts;

/* The place's field for a role's certificates. */
PlaceField role_field(Role role);
const char *role_name(Role role);  /* "server_ca" */
const char *role_title(Role role); /* "peer certificate" */

void certificates_gather(const Place *place, Usec wall, CertificateFacts *facts);
void certificate_facts_clear(CertificateFacts *facts);
Verdict certificates_judge(const CertificateFacts *facts, const Place *place, Usec wall);
