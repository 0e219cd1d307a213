/*
 * Waking a reader costs the writer several times what a short write does. So while a guest prints line after
 * line, its relay reads once a millisecond. One that waits for an answer to each line is soon left alone.
 */
#pragma once

#include "base/reactor.h"

struct batching {
	struct timer pause;
	struct reactor *reactor;
	struct io_op *wait;
	unsigned short_reads, vain_pauses;
	size_t last_short_read;
	bool wants_pause;
};

void batching_note_read(struct batching *batching, size_t size);
/* Starts the wait for more to read, now or after a pause. */
void batching_wait(struct batching *batching, struct reactor *reactor, struct io_op *wait);
/* Also cancels `wait`. */
void batching_cancel(struct batching *batching, struct reactor *reactor, struct io_op *wait);
