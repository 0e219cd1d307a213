/*
 * Lines about a guest, on their way to a file or a pipe of the user's. Writing never blocks. None is dropped:
 * if they cannot be written, the sandbox is ended.
 */
#pragma once

#include "emulation/core/sandbox.h"
#include "supervisor/stdio/user_stream.h"

struct line_log {
	const char *option, *path; /* for messages; the first has no dashes */
	struct user_stream stream;
	struct sandbox *sandbox; /* without one, only urgent lines and full batches go at once */
	struct buffer backlog;   /* the owner adds each line here, and then calls line_log_added() */
	uint64_t written;
	struct timer batch_timer;
	int error;
};

/* All of these report their errors. */
int line_log_open(struct line_log *log, int fd, const char *option, const char *path);
/* False once the log has failed. */
bool line_log_added(struct line_log *log, bool is_urgent);
/* Waits for a reader that is behind. Gives the first error that the log has had. */
int line_log_close(struct line_log *log);
