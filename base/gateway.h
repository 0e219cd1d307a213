/*
 * What the supervisor and the gateway say to each other. The gateway ends TLS for the hosts that have a
 * secret or an HTTP rule. It is the program that base/fetching.h describes, run with GATEWAY_PROGRAM for
 * argv[0], no arguments, and a seqpacket socket for its stdin. It ends, with every connection, when that
 * socket is closed.
 *
 * Each message is one of the structures below, followed by its text, which has no final NUL. The gateway
 * never blocks on the socket. While reports wait to be read it takes no new requests from guests, so none is
 * lost. Orders are carried out in turn, so there is no need to wait for an answer before the next. Neither a
 * secret's value nor a CA's key is ever sent back.
 */
#pragma once

#include "base/base.h"

#define GATEWAY_PROGRAM "trapbox-gateway"
#define MAX_GATEWAY_TEXT (64 << 10)
/* A shorter value would turn up in responses by chance. Stand-ins have the same bounds. */
#define MIN_SECRET_BYTES 8
#define MAX_SECRET_BYTES 8192
#define MAX_GATEWAY_CONNECTIONS 4096

enum gateway_order_kind {
	/*
	 * Gives a sandbox's secret its value, from the next GATEWAY_RULES on. The text is its NAME. The value
	 * is all of the memfd that comes with the order or, with none, $NAME in the gateway's own
	 * environment, which only a sandbox with no parent may use. It has no answer: a bad value makes that
	 * GATEWAY_RULES fail.
	 */
	GATEWAY_VALUE = 1,
	/*
	 * Makes a sandbox, or replaces all of its rules and secrets, which open connections then obey from
	 *their next request on. One that is under way, such as a WebSocket, is cut if the new rules refuse
	 *it. The text is lines:
	 *
	 *	allow METHOD HOST[:PORT]/GLOB
	 *	deny METHOD HOST[:PORT]/GLOB
	 *	secret NAME@HOST[:PORT] STAND_IN
	 *
	 * A secret that was there before keeps its value unless it has been given another. If each stand-in
	 *is as long as its value, responses keep their Content-Length. Otherwise they are sent in chunks.
	 *
	 * A request must pass its own sandbox's rules and each ancestor's. Stand-ins are replaced from the
	 *inside out, so a child's value may be its parent's stand-in. The answer is GATEWAY_READY or
	 *GATEWAY_FAILED.
	 */
	GATEWAY_RULES,
	/* Forgets a sandbox and its descendants, and cuts their connections. */
	GATEWAY_FORGET,
	/*
	 * Comes with two stream sockets: the guest's, of which nothing has been read, and one that is
	 * connected to the server, through the host's proxy if there is one. The text is the name that the
	 * guest looked up, or the address if it used none. The guest may speak TLS or cleartext HTTP/1;
	 * anything else is cut. The TLS name and each request's host must be that name. Its end is reported
	 * by GATEWAY_CLOSED.
	 */
	GATEWAY_CONNECTION,
	/* Resets the connection `id`, if it is still there. */
	GATEWAY_CUT,
	/* To the GATEWAY_QUESTION with that `id`. The gateway does not remember it. */
	GATEWAY_ANSWER,
};

struct gateway_order {
	uint32_t kind;
	uint32_t sandbox; /* any number but 0 */
	uint32_t parent;  /* VALUE, RULES: 0, or a sandbox that the gateway has. It cannot change */
	uint16_t port;    /* CONNECTION */
	bool asks; /* RULES: a request that only lacks an `allow` line here is a question, not a refusal */
	bool reports_all; /* RULES: requests that pass are reported too, also those of descendants */
	uint64_t id;      /* CONNECTION, CUT: the supervisor's number for it. ANSWER: the question's */
	bool is_allowed;  /* ANSWER */
};

enum gateway_report_kind {
	/*
	 * The text is the certificate of the sandbox's CA, in PEM, constrained to the hosts that its own
	 * rules have named so far. It is empty if there are none. A guest must trust its own sandbox's and
	 * each ancestor's, because the outermost sandbox that names a host signs for it.
	 *
	 * When new rules add a host, the certificate is made again with the same key and subject. Programs
	 * that have read the old one go on trusting the old hosts, and refuse the new host until they read
	 * the new one.
	 */
	GATEWAY_READY = 1,
	/* The text says why. The sandbox's rules are as they were. */
	GATEWAY_FAILED,
	/*
	 * Sent when the status is known, or the request has ended with none. The text is four lines with no
	 * final newline: the method, the host, the path without its query, and the reason. They hold only
	 * printable ASCII. When TLS fails there has been no request, and the method and path are empty.
	 */
	GATEWAY_REQUEST,
	/* The same text. The request waits for GATEWAY_ANSWER, and is then reported as any other. */
	GATEWAY_QUESTION,
	GATEWAY_CLOSED,
};

enum gateway_outcome {
	GATEWAY_PASSED,    /* the reason is the `allow` rule, or empty if it needed none */
	GATEWAY_DENIED,    /* 403: the reason is the `deny` rule */
	GATEWAY_UNLISTED,  /* 403: no `allow` rule matches */
	GATEWAY_AMBIGUOUS, /* 400, 421 or 431: the reason says how */
	GATEWAY_BROKEN,    /* 502 or none: the reason says how, such as a certificate that is not trusted */
};

struct gateway_report {
	uint32_t kind;
	uint32_t sandbox;
	uint32_t judge;  /* REQUEST, QUESTION: the sandbox whose rules decided, which may be an ancestor */
	uint16_t port;   /* REQUEST, QUESTION */
	uint16_t status; /* REQUEST: as the guest got it, or 0 */
	uint64_t id;     /* QUESTION: its number. REQUEST, CLOSED: the connection's */
	uint8_t outcome; /* REQUEST */
	bool carried_secret; /* REQUEST: a stand-in was replaced */
};
