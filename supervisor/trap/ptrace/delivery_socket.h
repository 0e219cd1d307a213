/*
 * The hatch: the socket over which descriptors reach a guest when there is no listener to install them.
 *
 * Every process inherits it, and cannot close it, because nothing could bring it back. Whoever holds it may
 * take what is sent over it, so a process that gives up rights gets a new one. Processes own it together.
 */
#pragma once

#include "emulation/core/call.h"

/* Above the guest's other hidden sockets, where the descriptor limit allows. */
#define HATCH_USUAL_NUMBER 1040
/* When a program wants that number, the hatch moves up by a multiple of this. The filter watches them all. */
#define HATCH_STRIDE 1024

struct hatch {
	unsigned references;
	int sender, receiver; /* the guests have copies of `receiver` */
	struct file_id id;
};

struct process_hatch {
	struct hatch *hatch; /* only with --trap ptrace */
	int number;
};

PROCESS_STATE(process_hatch, process_hatch, hatch_part)

/* The number for the hatches of guests that start with our own descriptor limit. */
int hatch_choose_number(void);
int hatch_open(struct hatch **hatch);
/* Both take NULL. */
struct hatch *hatch_share(struct hatch *hatch);
void hatch_drop(struct hatch *hatch);

/* Takes back whatever has not been received. */
void hatch_clear(const struct hatch *hatch);

/*
 * Gives the caller's process a hatch of its own in place of the one that it shares. Those who hold the old
 * one could take the new one on its way, so they must have no fewer rights. Gives 0 if it has no hatch.
 */
int hatch_renew(const struct call *call);

static inline bool is_hatch(const struct task *task, int fd)
{
	return process_hatch(task->process)->hatch && process_hatch(task->process)->number == fd;
}
