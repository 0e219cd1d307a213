/*
 * The real TCP sockets behind the guest's, on the host's loopback.
 *
 * A guest can neither bind nor connect one, so it reaches only what we aim it at, and that is always another
 * socket of ours. All have one port, which the supervisor reserves, and each has an address of its own in
 * 127.0.0.0/8. So a sandbox uses up none of the host's ports, and the kernel's lists show whose a socket is.
 *
 * Listeners hear only packets with the highest TTL, so an ordinary client on the host gets no answer. One
 * that insists is told from ours by its address, which nobody else can bind while ours has it: see
 * listener.c.
 *
 * Addresses are in host order, and 0 is none. Each descriptor returned is the caller's.
 */
#pragma once

#include "emulation/net/state.h"

/* Reserved with the port. Nothing listens there. */
#define LOOPBACK_CLOSED_ADDRESS 0x7f000fffU

uint16_t loopback_port(void);
bool loopback_owns(const struct network *network, uint32_t address);
void loopback_destroy(struct network *network);

/* Unbound and blocking. */
int loopback_socket(struct network *network);
/* Gives `fd` an address, unless `*address` says that it has one. */
int loopback_bind(struct network *network, int fd, uint32_t *address);
/* A new socket that is bound and non-blocking. */
int loopback_client(struct network *network, uint32_t *address);
int loopback_listen(int fd, int backlog);
/* Never blocks. EAGAIN if nobody is waiting. */
int loopback_accept(int fd, uint32_t *peer);
struct accept_queue {
	unsigned length, backlog; /* it is full at one more than the backlog */
};
struct accept_queue loopback_queue(int fd);
/* Starts to connect, and does not wait. The handshake is usually over when it returns. */
int loopback_connect(int fd, uint32_t address);
/* TCP_ESTABLISHED or the like. */
int loopback_state(int fd);
/* Whether the kernel lists this socket as one with these two ends. False also if it has no such list. */
bool loopback_is_listed(struct network *network, ino_t inode, uint32_t address, uint32_t peer);

/* For any TCP socket of ours. */
void reset_on_close(int fd, bool resets);

/* A connection to the supervisor that has been begun, and that goes no further until it is joined. */
struct held_connection {
	int gate; /* which swallows its SYN; or -1 */
	uint32_t far_address;
};

/* `fd` must be bound. The caller closes the gate, once `fd` has been joined, shut down or closed. */
int loopback_hold(struct network *network, int fd, struct held_connection *held);
/* Returns the far end, which is non-blocking. `address` is that of `fd`. */
int loopback_join(struct network *network, int fd, uint32_t address, const struct held_connection *held);
/* After a failure, so that it can connect again. */
int loopback_disconnect(int fd);
