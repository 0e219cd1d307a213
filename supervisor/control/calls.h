/*
 * What the server's own files share: connections, and the calls that are open on them.
 *
 * A connection owns its calls, and is freed only from its own callbacks, so never under a handler. Finishing
 * a call frees it.
 */
#pragma once

#include "supervisor/control/frames.h"
#include "supervisor/control/server.h"
#include "supervisor/door/notes.h"
#include "supervisor/stdio/user_stream.h"

/* In a trapbox inside a sandbox, where the commands and files are the outer supervisor's to serve. */
struct request_relay {
	/* Gets every request but Hello and Stop, from a client that has been greeted. */
	void (*take)(struct connection *connection, const Trapbox__Request *request);
	/* Reports what the outer supervisor refuses. */
	int (*update)(struct request_relay *relay, const Trapbox__PolicyChange *change, bool only_checks);
};

struct control_server {
	struct sandbox *sandbox; /* NULL after control_end() */
	struct view *view;
	struct state *state; /* may be NULL */
	struct connection *connections;
	struct io_op door_wait; /* its descriptor is -1 for a server with no door */
	struct command_call *commands;
	struct background *backgrounds;
	struct folder_watch *folder_watches;
	size_t watched_bytes; /* that those hold */
	struct timer idle_timer;
	uint64_t idle_timeout_ms, last_use_ms;
	struct leftover_pipe *leftovers;
	struct watch_call *watches;
	struct context *contexts;
	unsigned contexts_named;
	unsigned watches_of_allowed;
	bool observer_wanted_allowed;
	const char *end_reason;
	struct request_relay *relay;     /* may be NULL */
	struct apply_owner *child_owner; /* during a diff or an apply, if the store is a child sandbox's */
	char chunk[CHUNK_BYTES];         /* for data on its way into a frame */
};

struct connection {
	struct control_server *server;
	enum connection_role role;
	uint32_t number_at_door; /* or NO_CLIENT */
	struct user_stream in, out;
	int descriptors; /* if above 0: a socket that passes those of large files to and from a Copy's process
			  */
	struct io_op read_wait, write_wait, flush;
	struct buffer incoming, outgoing;
	size_t sent;      /* of `outgoing` */
	uint32_t to_skip; /* of a frame that is too long */
	bool is_greeted, is_backed_up;
	struct control_call *calls;
	struct control_call *awaiting_room;
	struct connection *prev, *next;
};

/* What a call that stays open does. Each may be left out. */
struct call_kind {
	void (*on_input)(struct control_call *call);
	/* After call_await_room(), once call_room() is above 0. */
	void (*on_room)(struct control_call *call);
	/* Any other request for an open call. */
	void (*on_request)(struct control_call *call, const Trapbox__Request *request);
	/* The client has cancelled it or gone. Without this, the call ends with ECANCELED. */
	void (*cancel)(struct control_call *call);
	/* The sandbox has ended. Without this, the call ends with an Error. */
	void (*on_end)(struct control_call *call);
	void (*release)(struct control_call *call);
};

struct control_call {
	uint64_t id;
	struct control_server *server;
	struct connection *connection;
	const struct call_kind *kind;    /* set by a handler that leaves the call open */
	void *data;                      /* the handler's */
	Trapbox__Error__Kind error_kind; /* of the failure that its handler returns */

	bool has_window, wants_room, is_in_line;
	uint64_t credit;

	bool takes_input, input_has_ended;
	struct buffer input;
	size_t input_used;

	struct control_call *prev, *next;
	UT_hash_handle hh;
};

/* connection.c */
void connection_send(struct connection *connection, Trapbox__Response *response);
void connection_fail(struct connection *connection, uint64_t id, Trapbox__Error__Kind kind, int err,
		     const char *message);
/* Whether so much is waiting to be written that streams should pause. */
bool connection_is_full(const struct connection *connection);
void connection_flush_soon(struct connection *connection);
/* Waits until all has been written. */
int connection_flush_now(struct connection *connection);
void connection_leave_reactor(struct connection *connection);
/* Without the reactor: writes what it can until `deadline_ms`, and frees. */
void connection_finish(struct connection *connection, uint64_t deadline_ms);

/* For a connection that has no stream, whose owner hears of responses through `flush`. NULL if there is none.
 */
Trapbox__Response *link_take_response(struct connection *link);
/* Kills what its calls still run. */
void link_close(struct connection *link);

/* calls.c */
struct control_call *call_new(struct connection *connection, uint64_t id);
void call_free(struct control_call *call);
void call_send(struct control_call *call, Trapbox__Response *response);
/* These end the call. The first two return 0, for a handler to return. */
int call_finish(struct control_call *call, Trapbox__Response *response);
int call_done(struct control_call *call);
/* `message` may be NULL. */
void call_fail(struct control_call *call, Trapbox__Error__Kind kind, int err, const char *message);
void call_cancel(struct control_call *call);

void call_set_window(struct control_call *call, uint32_t window);
void call_add_credit(struct control_call *call, uint32_t bytes);
/* How many bytes of Output may be sent now. */
size_t call_room(const struct control_call *call);
void call_await_room(struct control_call *call);
void call_send_output(struct control_call *call, Trapbox__Output__Stream stream, const void *data,
		      size_t size);
/* Gives each call that waits for room one turn. */
void calls_offer_room(struct connection *connection);

void call_add_input(struct control_call *call, const Trapbox__Input *input);
ProtobufCBinaryData call_input(const struct control_call *call);
void call_use_input(struct control_call *call, size_t size);
/* All of it, and with no credit. */
void call_drop_input(struct control_call *call);

/* Ends the call with `finish` once `is_over`, which is asked each millisecond. */
struct call_wait {
	bool (*is_over)(struct control_call *call);
	int (*finish)(struct control_call *call, const struct call_wait *wait);
	uint32_t count; /* for `finish` */
	struct control_call *call;
	struct timer tick;
};
int call_wait_until(struct control_call *call, struct call_wait wait);

/* detached/idle_timeout.c */
void server_note_use(struct control_server *server);

/* requests.c: acts on one frame, whatever is in it. */
void requests_take_frame(struct connection *connection, const uint8_t *bytes, size_t size);
/* The same with no relay. */
void requests_take(struct connection *connection, const Trapbox__Request *request);

/* door_link.c */
/* Gives the stream on which the door's orders come. With NO_CLIENT, it only tidies up. */
int door_offer_hold(struct control_server *server, uint32_t client);
/* The same for the steps of an update. */
int door_offer_update(struct control_server *server, uint32_t client);
/* Has it start the process that carries out that client's Copy, with these sockets. The last may be -1. */
int door_offer_copy(struct control_server *server, uint32_t client, int requests, int outcome,
		    int descriptors);
/* The door passes on nothing that follows a client's Apply, Update or Copy until this. */
void door_end_request(struct control_server *server, uint32_t client);
