/*
 * Reads and writes that never wait, on a descriptor that the user's other programs share with us. Its
 * O_NONBLOCK flag is theirs too, so it is not ours to leave set.
 */
#pragma once

#include "base/base.h"

struct user_stream {
	int fd; /* owned; -1 once closed */
	enum {
		STREAM_DIRECT, /* a regular file, or a description of our own that is non-blocking */
		STREAM_SOCKET,
		STREAM_BORROWED, /* could not be reopened: non-blocking only for the length of each call */
	} kind;
};

/* Takes a descriptor of its own for the file behind `fd`. */
int user_stream_open(struct user_stream *stream, int fd, int access_mode);
void user_stream_close(struct user_stream *stream);
/* These return a count of bytes or a negative errno. */
int user_stream_read(const struct user_stream *stream, void *data, size_t size);
int user_stream_write(const struct user_stream *stream, const void *data, size_t size);

/* A close-on-exec copy that cannot be mistaken for stdin, stdout or stderr. */
int copy_above_stdio(int fd);
/* The number of the terminal behind `fd`, also through /dev/tty; 0 if it is none, or is a pty's master. */
unsigned terminal_number(int fd);
