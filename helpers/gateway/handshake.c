#include "helpers/gateway/handshake.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include "helpers/gateway/bounds.h"
#include "helpers/tls/trust.h"

#define RECORD_HANDSHAKE 22
/* As ALPN spells them. */
#define HTTP2 "\002h2"
#define HTTP1 "\010http/1.1"

static bool offers(const uint8_t *list, size_t size, const char *protocol)
{
	for (size_t at = 0; at < size; at += 1 + list[at])
		if (size - at >= strlen(protocol) && memcmp(list + at, protocol, strlen(protocol)) == 0)
			return true;
	return false;
}

static int read_hello(SSL *tls, UNUSED int *alert, UNUSED void *context)
{
	struct connection *connection = SSL_get_app_data(tls);
	const uint8_t *list;
	size_t size;
	if (connection->phase != AWAITING_HELLO)
		return SSL_CLIENT_HELLO_SUCCESS;
	if (SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_application_layer_protocol_negotiation, &list,
				      &size) &&
	    size >= 2) {
		connection->guest_offers_http1 = offers(list + 2, size - 2, HTTP1);
		connection->guest_offers_http2 = offers(list + 2, size - 2, HTTP2);
	}
	return SSL_CLIENT_HELLO_RETRY;
}

static int check_name(SSL *tls, int *alert, UNUSED void *context)
{
	struct connection *connection = SSL_get_app_data(tls);
	const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
	if (!name || connection_is_to(connection, name))
		return SSL_TLSEXT_ERR_OK;
	connection_abort(connection, GATEWAY_AMBIGUOUS, "the TLS name is not the host that was connected to");
	*alert = SSL_AD_UNRECOGNIZED_NAME;
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool chose_http2(const SSL *tls)
{
	const uint8_t *name = NULL;
	unsigned length = 0;
	if (tls)
		SSL_get0_alpn_selected(tls, &name, &length);
	return length == 2 && memcmp(name, "h2", length) == 0;
}

static int choose_protocol(SSL *tls, const uint8_t **name, uint8_t *length, UNUSED const uint8_t *list,
			   UNUSED unsigned size, UNUSED void *context)
{
	const struct connection *connection = SSL_get_app_data(tls);
	const bool is_http2 = chose_http2(connection->server.tls) ||
			      (connection->server_problem && !connection->guest_offers_http1);
	if (!(is_http2 ? connection->guest_offers_http2 : connection->guest_offers_http1))
		return SSL_TLSEXT_ERR_NOACK;
	const uint8_t *chosen = (const uint8_t *)(is_http2 ? HTTP2 : HTTP1);
	*length = chosen[0];
	*name = chosen + 1;
	return SSL_TLSEXT_ERR_OK;
}

static void tune(SSL_CTX *context)
{
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_read_ahead(context, true);
	SSL_CTX_set_default_read_buffer_len(context, BATCH_BYTES);
}

bool handshake_prepare(struct gateway *gateway)
{
	gateway->toward_servers = trust_new_client();
	if (!gateway->toward_servers)
		return false;
	trust_read_ahead(gateway->toward_servers);
	SSL_CTX *context = gateway->toward_guests = SSL_CTX_new(TLS_server_method());
	if (!context)
		out_of_memory();
	tune(gateway->toward_servers);
	tune(context);
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_num_tickets(context, 0);
	/* This side never leaves the machine, so the quickest cipher comes first. */
	SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
	SSL_CTX_set_ciphersuites(
		context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
	SSL_CTX_set_client_hello_cb(context, read_hello, NULL);
	SSL_CTX_set_tlsext_servername_callback(context, check_name);
	SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
	ERR_clear_error();
	return true;
}

/* Gives an SSL_ERROR_*. */
static int shake(struct wire *wire, const char **problem)
{
	const int error = SSL_get_error(wire->tls, SSL_do_handshake(wire->tls));
	*problem = ERR_reason_error_string(ERR_peek_error()) ?: "the connection was closed";
	ERR_clear_error();
	return error;
}

static void start_server(struct connection *connection)
{
	const char *list = connection->guest_offers_http2
				   ? (connection->guest_offers_http1 ? HTTP2 HTTP1 : HTTP2)
				   : (connection->guest_offers_http1 ? HTTP1 : "");
	wire_start_tls(&connection->server, connection->gateway->toward_servers);
	SSL *tls = connection->server.tls;
	SSL_set_connect_state(tls);
	connection->phase = GREETING_SERVER;
	if (!trust_expect_host(tls, connection->host.text) ||
	    SSL_set_alpn_protos(tls, (const uint8_t *)list, strlen(list)))
		connection_abort(connection, GATEWAY_BROKEN, "TLS cannot be set up for this host");
}

static bool greet_server(struct connection *connection)
{
	SSL *tls = connection->server.tls;
	const char *problem;
	const int error = shake(&connection->server, &problem);
	if (error == SSL_ERROR_WANT_READ)
		return false;
	const long verdict = SSL_get_verify_result(tls);
	connection->is_verified = !error && verdict == X509_V_OK && SSL_get0_peer_certificate(tls);
	if (!connection->is_verified) {
		connection->server_problem = verdict == X509_V_OK
						     ? xprintf("TLS with the server failed: %s", problem)
						     : xprintf("the server's certificate is not trusted: %s",
							       X509_verify_cert_error_string(verdict));
		wire_send(&connection->server);
		wire_close(&connection->server, false);
	}
	connection->phase = GREETING_GUEST;
	return true;
}

static bool greet_guest(struct connection *connection)
{
	const char *problem;
	const int error = shake(&connection->guest, &problem);
	if (error == SSL_ERROR_WANT_READ)
		return false;
	if (error == SSL_ERROR_WANT_CLIENT_HELLO_CB) {
		start_server(connection);
	} else if (error) {
		AUTO_FREE char *reason = xprintf("TLS with the guest failed: %s", problem);
		wire_send(&connection->guest);
		connection_abort(connection, GATEWAY_BROKEN, reason);
	} else {
		connection_speak(connection,
				 chose_http2(connection->guest.tls) ? &http2_protocol : &http1_protocol);
	}
	return true;
}

static bool see_first_byte(struct connection *connection)
{
	struct wire *guest = &connection->guest;
	uint8_t first = 0;
	const int got = or_errno(recv(guest->fd, &first, 1, MSG_PEEK));
	if (got == -EAGAIN)
		return false;
	guest->is_readable = true;
	if (got <= 0) {
		connection->phase = ENDED;
	} else if (first != RECORD_HANDSHAKE) {
		connection_speak(connection, &http1_protocol);
	} else {
		struct authority *authority =
			ruleset_authority_for(connection->ruleset, connection->host.text);
		wire_start_tls(guest, connection->gateway->toward_guests);
		SSL_set_app_data(guest->tls, connection);
		SSL_set_accept_state(guest->tls);
		if (!authority || !authority_vouch(authority, connection->host.text, guest->tls))
			connection_abort(connection, GATEWAY_BROKEN,
					 "the gateway has no certificate for this host");
	}
	return true;
}

bool handshake_step(struct connection *connection)
{
	if (!connection->guest.tls)
		return see_first_byte(connection);
	if (connection->phase != GREETING_SERVER)
		return greet_guest(connection);
	if (greet_server(connection))
		return true;
	/* Or a server that says nothing would hold the connection for ever. */
	if (connection->guest.has_hung_up)
		connection->phase = ENDED;
	return false;
}
