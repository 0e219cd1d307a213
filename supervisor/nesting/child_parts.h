/* What the files of the supervisor's side share. child.c makes and frees it. */
#pragma once

#include "supervisor/nesting/child_observer.h"

struct child {
	struct sandbox sandbox;
	Trapbox__ChildRequest *request;
	struct parent_view parent_view;
	struct view view;
	struct state state; /* only what view_mount() and the control server read */
	struct child_observer watch;
	struct control_server *server; /* only of a long-lived one, until it has finished */
	struct news_writer news;
	struct child_stream {
		struct stream_file file;
		struct child *child;
	} streams[3];
	struct strings messages;
	struct vfs_node *first_folder; /* referenced */
	int loader, news_reader;       /* until the guest has them */
	struct io_op ending; /* is posted once it has ended, and again as its tasks and children go */
	struct timer drain;
	uint64_t drain_ms;
	enum {
		CHILD_UNBUILT,
		CHILD_LIVE,
		CHILD_FINISHED,
		CHILD_GOING,

	} stage;
};

static inline struct child *child_of(struct sandbox *sandbox)
{
	return CONTAINER_OF(sandbox, struct child, sandbox);
}

struct nest {
	bool is_forbidden;
	unsigned last_number; /* the outermost's: that of the newest child in the tree */
};

struct entering {
	unsigned number; /* of the child whose loader the task is about to run */
	int loader_fd;
};

SANDBOX_STATE(nest_of, nest, nesting_part)
TASK_STATE(entering_of, entering, nesting_part)

/* tree.c. The depth is 1 for the outermost. */
unsigned sandbox_depth(const struct sandbox *sandbox);
/* Reports why `parent` can have no more children. */
int nest_check_room(struct sandbox *parent);
void nest_join(struct sandbox *child, struct sandbox *parent, pid_t owner);
/* When the child has neither tasks nor children. Its CPU time and its zombies become the parent's. */
void nest_leave(struct sandbox *child);
struct sandbox *nest_find_child(const struct sandbox *parent, uint64_t number);
void nest_note_change(struct sandbox *sandbox);
void nest_note_process_end(struct process *process);

/* entry.c: an execveat with AT_ENTER_CHILD. */
struct verdict enter_child(struct call *call);

/* child.c. What only the parent's own doing makes large, so that the child cannot end the parent with it. */
uint64_t child_held_bytes(struct sandbox *sandbox);

/* child_streams.c */
int child_streams_take_order(const struct call *call, struct child *child);
void child_streams_close(struct child *child);

/* child_update.c */
int child_update(const struct call *call, struct child *child);

/* child_server.c. All but the first do nothing, or give EINVAL, for a child that is not long-lived. */
void child_server_open(struct child *child);
int child_server_take_order(const struct call *call, struct child *child);
/* What it holds for its clients. */
size_t child_server_bytes(const struct child *child);
bool child_server_is_writing(const struct child *child);
void child_server_close(struct child *child);
