/*
 * The queues of a datagram socket. Its stand-in is one end of a seqpacket pair and we hold the other, so
 * plain reads and writes carry bare datagrams. Where each came from is kept here, in step with the kernel's
 * queue.
 */
#pragma once

#include "emulation/net/unix_names.h"

#define MAX_PASSED_FDS 253

struct envelope {
	struct socket_address source;
	struct endpoint destination;
	uint8_t hop_limit, traffic_class;
	struct ucred credentials;
};

/* It borrows its bytes and descriptors. */
struct datagram {
	struct envelope envelope;
	void *data;
	size_t size;
	int *fds;
	size_t fd_count;
	struct control_copy *control; /* that it is sent with, or NULL */
	bool has_more;                /* MSG_MORE */
	/* When it arrived, as the kernel stamps it if the guest has set that option on the stand-in. */
	int timestamp_type; /* SCM_TIMESTAMP, SCM_TIMESTAMPNS or 0 */
	struct timespec timestamp;
};

struct datagram_queue {
	struct socket *socket;
	int far_end;
	struct ucred credentials;
	struct unix_target peer; /* of a connected Unix socket */
	/* Where the next datagram with descriptors goes. Only the guest itself can send those. */
	struct unix_target next_target;
	bool has_next_target;
	bool is_closed_for_sending;
	struct ip bound_ip; /* of a UDP socket, before connect chose one */
	bool keeps_port;    /* after a disconnect: the guest chose it */
	struct flow *flows;

	/* The start of a UDP datagram, which MSG_MORE or UDP_CORK holds back. */
	bool is_corked;
	struct buffer corked;
	struct endpoint corked_destination;

	bool drops_next_write; /* it is to fail: see watched_calls.c */

	struct io_op readable;
	struct timer stall;
	struct letter *letters;
	size_t letter_count, letter_bytes;
};

/* Takes over `far_end`. */
void datagram_queue_open(struct socket *socket, int far_end, struct ucred credentials);
/* Takes any socket. */
void datagram_queue_close(struct socket *socket);

/* EAGAIN if it is full. */
int datagram_queue_deliver(struct socket *socket, const struct datagram *datagram);
/* Never blocks. The bytes land in the scratch FOR_RECEIVING, and the caller closes the descriptors, in `fds`.
 */
int datagram_queue_take(struct socket *socket, bool peek, struct datagram *datagram, int fds[MAX_PASSED_FDS]);
/* Sends on what the guest has written with no address. False if some of it has to wait. */
bool datagram_queue_flush(struct socket *socket);
/* The same before a call that sends or receives. */
bool datagram_queue_catch_up(struct socket *socket);
/* Whether some of what the guest wrote has yet to be sent on. Takes any socket. */
bool datagram_queue_has_backlog(const struct socket *socket);
void datagram_close_fds(struct datagram *datagram);
