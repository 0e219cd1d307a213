/* One Exec call: its job, and the streams between that and the client. The call owns it. */
#pragma once

#include "emulation/jobs.h"
#include "supervisor/control/calls.h"
#include "supervisor/oversight/denials.h"

struct command_output {
	struct command_call *command;
	struct io_op wait; /* its descriptor is -1 once nothing more is to be sent */
	size_t left;       /* once the command has ended: what it wrote before that, at most */
};

struct command_call {
	struct control_call *call;
	struct job_owner owner;
	struct job *job;
	char *program;
	struct timer deadline;
	uint64_t started_ms, timeout_ms;
	struct denials denials;

	int terminal;            /* the pty's master, or -1 */
	struct io_op input_wait; /* its descriptor is -1 once stdin is closed */
	bool is_within_line;     /* of what has been typed on the pty */
	struct command_output outputs[2];
	uint64_t output_bytes, max_output;
	unsigned turn;

	bool has_ended;
	const char *end_reason; /* NULL if it ended by itself */
	uint64_t wall_ms, cpu_ms;
	struct command_call *prev, *next;
};

/* command_streams.c */
/* Puts the command's ends into `order`. Whatever the result, end with streams_close(). */
int streams_open(struct command_call *command, const Trapbox__Exec *exec, struct job_order *order);
void streams_close(struct command_call *command);
void streams_resize(const struct command_call *command, const Trapbox__TerminalSize *size);
void streams_feed(struct command_call *command);
/* The command has ended: only what it has written by now is still to be sent. */
void streams_note_end(struct command_call *command);
/* Sends what there is room for, and then the Exit if that is due. So `command` may be gone afterwards. */
void streams_pump(struct command_call *command);
void streams_drop_output(struct command_call *command);

/* command_exit.c */
void command_send_progress(struct command_call *command);
/* Ends the call. */
void command_send_exit(struct command_call *command);
