/*
 * The delivery socket: the socket over which descriptors reach a guest when there is no listener to install
 * them.
 *
 * Every process inherits it, and cannot close it, because nothing could bring it back. Whoever holds it may
 * take what is sent over it, so a process that gives up rights gets a new one. Processes own it together.
 */
#pragma once

#include "emulation/core/call.h"

/* Above the guest's other hidden sockets, where the descriptor limit allows. */
#define DELIVERY_SOCKET_USUAL_NUMBER 1040
/* When a program wants that number, the delivery socket moves up by a multiple of this. The filter watches
 * them all. */
#define DELIVERY_SOCKET_STRIDE 1024

struct delivery_socket {
	unsigned references;
	int sender, receiver; /* the guests have copies of `receiver` */
	struct file_id id;
};

struct process_delivery {
	struct delivery_socket *delivery; /* only with --trap ptrace */
	int number;
};

PROCESS_STATE(process_delivery, process_delivery, delivery_socket_part)

/* The number for the delivery sockets of guests that start with our own descriptor limit. */
int delivery_socket_choose_number(void);
int delivery_socket_open(struct delivery_socket **delivery);
/* Both take NULL. */
struct delivery_socket *delivery_socket_share(struct delivery_socket *delivery);
void delivery_socket_drop(struct delivery_socket *delivery);

/* Takes back whatever has not been received. */
void delivery_socket_clear(const struct delivery_socket *delivery);

/*
 * Gives the caller's process a delivery socket of its own in place of the one that it shares. Those who hold
 * the old one could take the new one on its way, so they must have no fewer rights. Gives 0 if it has no
 * delivery socket.
 */
int delivery_socket_renew(const struct call *call);

static inline bool is_delivery_socket(const struct task *task, int fd)
{
	return process_delivery(task->process)->delivery && process_delivery(task->process)->number == fd;
}
