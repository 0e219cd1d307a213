#include "supervisor/stdio/batching.h"

#define SHORT_READ_BYTES 256
#define FULL_PIPE_BYTES (56 << 10)
/* It doubles with each pause that has gathered nothing. */
#define SHORT_READS_BEFORE_PAUSE 16U
#define MAX_DOUBLINGS 7

void batching_note_read(struct batching *batching, size_t size)
{
	if (batching->wants_pause) {
		const bool has_gathered = size >= 4 * batching->last_short_read;
		batching->vain_pauses = has_gathered ? 0 : MIN(batching->vain_pauses + 1, MAX_DOUBLINGS);
		batching->wants_pause = has_gathered && size < FULL_PIPE_BYTES;
		batching->short_reads = 0;
	} else if (size <= SHORT_READ_BYTES) {
		batching->last_short_read = size;
		batching->wants_pause = ++batching->short_reads >= SHORT_READS_BEFORE_PAUSE
									   << batching->vain_pauses;
	} else if (size >= FULL_PIPE_BYTES) {
		batching->short_reads = 0;
	}
}

static void after_pause(struct timer *timer)
{
	struct batching *batching = CONTAINER_OF(timer, struct batching, pause);
	reactor_start(batching->reactor, batching->wait);
}

void batching_wait(struct batching *batching, struct reactor *reactor, struct io_op *wait)
{
	batching->reactor = reactor;
	batching->wait = wait;
	batching->pause.fire = after_pause;
	if (batching->wants_pause)
		timer_arm(reactor, &batching->pause, 1);
	else
		reactor_start(reactor, wait);
}

void batching_cancel(struct batching *batching, struct reactor *reactor, struct io_op *wait)
{
	timer_disarm(reactor, &batching->pause);
	reactor_cancel(reactor, wait);
}
