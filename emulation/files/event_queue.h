/*
 * The unread events of one inotify instance. The first few are also in a pipe, one to a packet, so that the
 * guest can poll and read its end with no trap. The pipe also tells when the guest has closed its last copy.
 */
#pragma once

#include <sys/inotify.h>

#include "base/buffer.h"
#include "base/reactor.h"
#include "emulation/core/call.h"

#define MAX_QUEUED_EVENTS 16384
#define MAX_EVENT_BYTES (sizeof(struct inotify_event) + NAME_MAX + 1)

/* Its owner embeds it, and sets the first three fields. */
struct event_queue {
	struct reactor *reactor;
	size_t *shared_bytes; /* counts the events of all queues that share a limit */
	void (*on_closed)(struct event_queue *queue);

	struct io_op pipe;
	struct buffer events;
	size_t first, unsent, newest; /* offsets */
	unsigned count;
	bool has_overflow;
};

/* Gives the guest's end. */
int event_queue_open(struct event_queue *queue);
void event_queue_close(struct event_queue *queue);
void event_queue_add(struct event_queue *queue, int watch, uint32_t mask, uint32_t cookie, const char *name);
size_t event_queue_size(struct event_queue *queue);
/* As many as fit. EAGAIN if there is none, and EINVAL if the first does not fit. */
long event_queue_read(struct event_queue *queue, const struct call *call, uint64_t address, size_t room);
