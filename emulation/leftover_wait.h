/*
 * The bounded wait, after a command's first process has ended, for those that it left. They may still be at
 * work on its output. It lasts longer while one of them reads a pipe from another, as `tee` does in `exec >
 * >(tee log)`.
 */
#pragma once

#include "base/files.h"
#include "base/reactor.h"

#define FILTER_WAIT_MS 3000

struct leftover_wait {
	struct sandbox *sandbox;
	const struct job *job; /* NULL for the whole sandbox */
	struct file_id input;  /* the job's own stdin */
	void (*over)(struct leftover_wait *wait);

	struct timer timer; /* disarm it to give up */
	uint64_t last_ms;
};

/* The command has ended in time, so `timeout` is disarmed, and only bounds the wait. */
void leftover_wait_start(struct leftover_wait *wait, uint64_t least_ms, struct timer *timeout);
bool leftovers_have_filter(const struct leftover_wait *wait);
