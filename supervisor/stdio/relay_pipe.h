/* The pipe that a guest holds in place of one of the user's streams. */
#pragma once

#include "base/files.h"
#include "supervisor/stdio/user_stream.h"

struct relay_pipe {
	int ours, theirs; /* owned, or -1. `ours` is non-blocking */
	int reader;       /* for a file or peeked input: an end to see what is unread; else -1 */
	struct file_id id;
};

/* Whatever the result, close it. With peeked input, POLLOUT means that the pipe is empty. */
int relay_pipe_open(struct relay_pipe *pipe, bool is_output, struct stream_traits traits);
void relay_pipe_close(struct relay_pipe *pipe);
#define RELAY_PIPE_INIT ((struct relay_pipe){-1, -1, -1, {0, 0}})

/* Empties an input pipe, and returns how much was in it. */
size_t relay_pipe_take_back(const struct relay_pipe *pipe);
/* A new `ours` for an input pipe, also after the last has been closed to end the input. */
int relay_pipe_reopen(const struct relay_pipe *pipe);
size_t unread_bytes(int fd);
