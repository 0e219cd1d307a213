/* Whose certificates a server may show. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* For a client: SSL_CERT_FILE and SSL_CERT_DIR, or else the host's store. NULL after it has reported a
 * failure. */
SSL_CTX *trust_new_client(void);
/* Adds each NAME.crt in a folder, if there is one. */
void trust_add_folder(SSL_CTX *context, const char *folder);
/* Reads all of SSL_CERT_DIR now, for a process that will open no file when a certificate is wanted. */
void trust_read_ahead(SSL_CTX *context);
/* Makes a handshake fail unless the certificate is for that name or address. */
bool trust_expect_host(SSL *tls, const char *host);
