/* The pipe from the supervisor to the trapbox that has asked for a child. Neither end ever waits on it. */
#pragma once

#include "emulation/core/events.h"
#include "supervisor/nesting/protocol.h"

#define MAX_NEWS_BACKLOG_BYTES (16 << 20)

struct news_writer {
	struct reactor *reactor;
	struct io_op room; /* its `fd` is the pipe, and is owned */
	struct timer batch;
	struct buffer backlog;
	void (*drained)(struct news_writer *writer); /* after a wait, when all is written or nobody reads */
};

/* Gives the end to read from. */
int news_writer_open(struct news_writer *writer, struct reactor *reactor);
/* False, with nothing sent, if the reader is too far behind. An outcome is always taken. */
bool news_send(struct news_writer *writer, const Trapbox__ChildNews *news, bool is_urgent);
void news_writer_close(struct news_writer *writer);

/* Takes the first whole message out of `bytes`, from `*offset` on. NULL if there is none. */
Trapbox__ChildNews *news_take(const struct buffer *bytes, size_t *offset);

/* Each result borrows the strings of the argument. */
Trapbox__ChildEvent news_from_event(const struct event *event);
struct event news_to_event(const Trapbox__ChildEvent *event);
