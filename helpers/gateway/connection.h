/*
 * A guest's connection and the one to its server, which live and die together. A protocol turns what has come
 * in on each wire into what goes out on the other, and makes no system call.
 */
#pragma once

#include "helpers/gateway/reports.h"
#include "helpers/gateway/ruleset.h"
#include "helpers/gateway/wire.h"

struct connection;

struct protocol {
	void *(*start)(struct connection *connection);
	/* Returns whether anything has changed. */
	bool (*step)(void *state);
	/* Nothing has, for PAUSE_MS. Returns whether it has something more to send. */
	bool (*pause)(void *state);
	void (*stop)(void *state);
};

extern const struct protocol http1_protocol, http2_protocol;

/* What all connections share. */
struct gateway {
	SSL_CTX *toward_guests, *toward_servers;
	struct reports reports;
	size_t open_requests;
	uint64_t last_question;
};

struct connection {
	struct gateway *gateway;
	const struct ruleset *ruleset;
	uint64_t id;
	struct host_name host; /* or an address */
	uint16_t port;
	struct wire guest, server;
	enum {
		AWAITING_HELLO,
		GREETING_SERVER,
		GREETING_GUEST,
		SPEAKING,
		ENDING, /* what was queued for the guest is still delivered */
		ENDED,
		CUT,
	} phase;
	bool guest_offers_http1, guest_offers_http2;
	bool is_verified;     /* the server has shown a good certificate for `host` */
	char *server_problem; /* or else why not. Each request then gets a 502 */
	const struct protocol *protocol;
	void *state;
	struct exchange *exchanges; /* which the protocol owns */

	/* The event loop's */
	UT_hash_handle hh;
	struct connection *prev, *next;
	bool is_due;
	struct connection *prev_paused, *next_paused;
	uint64_t pause_ms; /* when it will have paused, or 0 if that does not matter */
};

/* Whether a TLS name, or the host of a request, is the connection's. */
bool connection_is_to(const struct connection *connection, const char *host);
void connection_speak(struct connection *connection, const struct protocol *protocol);
/* Tells the supervisor of something that was no request, and cuts the connection. */
void connection_abort(struct connection *connection, enum gateway_outcome outcome, const char *reason);
/* Closes both wires, and frees all but the connection itself. */
void connection_clear(struct connection *connection);
