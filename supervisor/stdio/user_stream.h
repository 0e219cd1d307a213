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
	/* Then a read takes from the source only what the read before it has shown. */
	bool peeks;
	size_t shown;
};

/* What a stream is, as far as the pipe that a guest gets for it has to be like it. */
struct stream_traits {
	bool is_file, appends;
	bool is_peeked;    /* input that is taken from its source only once the guest has read it */
	uint32_t capacity; /* of output: what it takes before a writer has to wait; or 0 */
};

/* Takes a descriptor of its own for the file behind `fd`. */
int user_stream_open(struct user_stream *stream, int fd, int access_mode);
/* The same for one that is to be relayed. Input from a pipe or a socket is peeked at. */
int user_stream_open_for_guest(struct user_stream *stream, int fd, bool is_output,
			       struct stream_traits *traits);
void user_stream_close(struct user_stream *stream);
/* These return a count of bytes or a negative errno. */
int user_stream_read(struct user_stream *stream, void *data, size_t size);
int user_stream_write(const struct user_stream *stream, const void *data, size_t size);
/* Drops up to `size` bytes of input, and returns how many. */
size_t user_stream_skip(const struct user_stream *stream, size_t size);
/* Takes what the last read has shown, but for `unread` bytes at its end. */
void user_stream_stop_peeking(struct user_stream *stream, size_t unread);

/* A close-on-exec copy that cannot be mistaken for stdin, stdout or stderr. */
int copy_above_stdio(int fd);
/* The number of the terminal behind `fd`, also through /dev/tty; 0 if it is none, or is a pty's master. */
unsigned terminal_number(int fd);
