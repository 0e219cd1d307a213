/*
 * The bounded wait, after a command's first process has ended, for those that it left. They may still be at
 * work on its output. It lasts longer while one of them reads a pipe from another, as `tee` does in `exec >
 * >(tee log)`, or handles a signal from the user. Time that they spend on the user's slow reader is not
 * counted.
 */
#pragma once

#include "base/files.h"
#include "base/reactor.h"

struct job;

struct leftover_wait {
	struct sandbox *sandbox;
	const struct job *job;            /* NULL for the whole sandbox */
	struct file_id input, outputs[2]; /* the job's own pipes */
	dev_t terminal;                   /* the pty that leads to the user, or 0 */
	void (*over)(struct leftover_wait *wait);

	struct timer timer; /* disarm it to give up */
	bool is_hurried;    /* then a slow reader is not waited for */
	bool was_held;      /* by one, at the last look */
	uint64_t least_ms, last_ms, looked_ms, counted_ms, held_cpu_ns;
};

/* The command has ended in time, so `timeout` is disarmed, and only bounds the wait. */
void leftover_wait_start(struct leftover_wait *wait, uint64_t least_ms, struct timer *timeout);
/* Before the user's signal is sent to `group`. False if it is not one that asks for an end. */
bool leftovers_note_signal(const struct sandbox *sandbox, pid_t group, int signal);
bool leftovers_have_filter(const struct leftover_wait *wait);
