/* What the parts of one sandbox's network share. Each list is owned here and kept by the file named. */
#pragma once

#include "emulation/core/sandbox.h"
#include "emulation/net/network.h"

/* Holds any one datagram. */
#define NETWORK_SCRATCH_SIZE (256 << 10)

struct socket_scan {
	struct timer timer;
	uint64_t period_ms;
	size_t new_sockets; /* since the last sweep */
	size_t freed_sockets;
	bool looks_for_messages; /* while a socket that was passed may be in one */
	bool found_messages;     /* with descriptors, unread */
	size_t cost;             /* descriptors that the last one looked at */
};

struct drain {
	uint64_t began_ms, progress_ms;
	uint64_t progress;
};

struct network {
	struct sandbox *sandbox;
	struct reactor *reactor;
	int descriptor_limit;

	struct socket *sockets; /* socket_records.c */
	size_t socket_count;
	struct socket_scan scan;  /* socket_scan.c */
	struct binding *bindings; /* bindings.c */
	unsigned next_port, next_name;
	size_t arrival_count;        /* listener.c */
	size_t letter_count;         /* datagram_queue.c */
	size_t returned_count;       /* datagram_errors.c */
	struct entrance *rendezvous; /* stand_in.c */
	struct fetch *fetches;       /* fetch.c */
	uint16_t *blocks;            /* loopback.c */
	size_t block_count;
	uint64_t address_walk;
	int diag;

	struct egress_config egress;
	struct sites *sites;   /* sites.c; NULL without a gateway */
	uint64_t next_turn_us; /* egress.c */
	struct ip *host_addresses;
	size_t host_address_count;
	uint64_t host_addresses_due_ms;
	struct names *names;           /* names.c */
	struct lookup *lookups;        /* dns/lookups.c */
	struct dns_query *dns_queries; /* dns/service.c */
	size_t dns_query_count;
	struct dns_stream *dns_streams;
	struct relay *relays; /* relay.c */
	size_t relay_bytes;
	int relay_pipe[2];
	struct io_op relay_events;
	uint64_t last_relay_id;
	struct published_port *published; /* publish.c */
	struct drain drain;               /* drain.c */
};

/* NULL until its first use, which is by network_of(). */
SANDBOX_STATE(network_if_any, network, network_part)
struct network *network_of(struct sandbox *sandbox);

/*
 * Passes on the result of a call that makes a descriptor, as a negative errno if it failed. The supervisor's
 * last few descriptors are kept for files, so a guest that asks for too many sockets gets ENFILE.
 */
int network_descriptor(const struct network *network, int result);

/* The thread's own room for one request or callback. Sending can set off receiving, so there are two. */
enum scratch_use {
	FOR_SENDING,
	FOR_RECEIVING,
};
uint8_t *network_scratch(enum scratch_use use);
