/* What the files of the supervisor's side share. child.c makes and frees it. */
#pragma once

#include "supervisor/nesting/child_observer.h"

struct child {
	struct sandbox sandbox;
	Trapbox__ChildRequest *request;
	struct lender lender;
	struct view view;
	struct state state; /* only what view_mount() and the control server read */
	struct child_observer watch;
	struct control_server *server; /* only of a long-lived one, until it has finished */
	struct news_writer news;
	struct lent_stream {
		struct stream_file file;
		struct child *child;
	} streams[3];
	struct strings messages;
	int loader, news_reader; /* until the guest has them */
	struct io_op ending;
	struct timer farewell;
	uint64_t farewell_ms;
	enum {
		CHILD_UNBUILT,
		CHILD_LIVE,
		CHILD_FINISHED
	} stage;
};

static inline struct child *child_of(struct sandbox *sandbox)
{
	return CONTAINER_OF(sandbox, struct child, sandbox);
}

/* child_streams.c */
int child_streams_take_order(const struct call *call, struct child *child);
void child_streams_close(struct child *child);

/* child_server.c. All but the first do nothing, or give EINVAL, for a child that is not long-lived. */
void child_server_open(struct child *child);
int child_server_take_order(const struct call *call, struct child *child);
/* What it holds for its clients. */
size_t child_server_bytes(const struct child *child);
bool child_server_is_writing(const struct child *child);
void child_server_close(struct child *child);
