/*
 * Copies one stream to another on the reactor. It holds one buffer, so a slow destination slows the source
 * down. It owns both ends and closes them when either ends: a writer then gets EPIPE, a reader end of file.
 */
#pragma once

#include "supervisor/stdio/batching.h"
#include "supervisor/stdio/user_stream.h"

#define PUMP_BUFFER_SIZE (64 * 1024)

struct pump {
	struct reactor *reactor;
	struct user_stream from, to;
	/* Optional. May change what was read in place, and returns how much of it is to be written. */
	size_t (*filter)(void *owner, char *data, size_t size);
	/* Optional. Runs once, when the pump has closed its ends by itself. */
	void (*ended)(void *owner);
	void *owner;

	int error; /* why data was lost, other than that its reader left */
	struct io_op wait;
	struct batching batching;
	char *data;
	size_t start, end;
	uint64_t read_bytes;
};

void pump_start(struct pump *pump);
/* Until it is started again. */
void pump_pause(struct pump *pump);
/*
 * Writes out all that the source holds by now. Gives up when `stop_fd` is readable, or when the destination
 * has taken nothing for `patience_ms`, which may be -1. False if it gave up.
 */
bool pump_drain(struct pump *pump, int stop_fd, int patience_ms);
/* Writes out what the source, a pipe, holds just now, to a destination that is never full. Gives `error`. */
int pump_flush(struct pump *pump);
/* Returns how much it had read and not yet written. */
size_t pump_drop_held(struct pump *pump);
void pump_close(struct pump *pump);
