/*
 * A sandbox's certificate authority. Its keys are made here and are never written anywhere. It signs only for
 * the hosts that it has been given, and its certificate says so, so trusting it costs a guest nothing
 * elsewhere.
 */
#pragma once

#include <openssl/ssl.h>

#include "helpers/gateway/rules.h"

struct authority;

struct authority *authority_new(void);
void authority_free(struct authority *authority);
void authority_add_site(struct authority *authority, const struct net_rule *site);
bool authority_signs_for(const struct authority *authority, const char *host);
/* In PEM, or empty if it has no site. The caller frees it. */
char *authority_certificate(struct authority *authority);
/* Gives a server's side of TLS a certificate for the host. */
bool authority_vouch(struct authority *authority, const char *host, SSL *tls);
