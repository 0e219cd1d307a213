/* One Exec call: its job, and the streams between that and the client. The call owns it. */
#pragma once

#include "emulation/files/stream_files.h"
#include "emulation/process/jobs.h"
#include "emulation/process/leftover_wait.h"
#include "supervisor/audit/denials.h"
#include "supervisor/control/calls.h"
#include "supervisor/stdio/batching.h"
#include "supervisor/stdio/relay_pipe.h"

struct command_input {
	struct command_call *command;
	struct relay_pipe pipe;
	struct io_op wait; /* its descriptor is -1 once stdin is closed */
	struct stream_file file;
	bool is_peeked;
	bool is_within_line; /* of what has been typed on the pty */
	size_t in_pipe;      /* of the call's input, how much is written and not yet credited */
	uint64_t written;    /* in all, less what was taken back unread */
};

struct command_output {
	struct command_call *command;
	struct io_op wait; /* its descriptor is -1 once nothing more is to be sent */
	size_t left;       /* once the command has ended: what it wrote before that, at most */
	struct batching batching;
	struct stream_file file;
	bool holds_request;
	size_t before_request; /* what is still to be sent first */
};

struct command_call {
	struct control_call *call;
	struct job_owner owner;
	struct job *job;
	char *program;
	struct timer deadline;
	uint64_t started_ms, timeout_ms;
	struct denials denials;

	int terminal; /* the pty's master, or -1 */
	struct command_input input;
	struct command_output outputs[2];
	uint64_t output_bytes, max_output;
	unsigned turn;

	/* From the end of the first process, while others have its output open. */
	struct leftover_wait leftovers;
	size_t late_bytes;

	bool has_ended, drops_output;
	const char *end_reason; /* NULL if it ended by itself */
	uint64_t wall_ms, cpu_ms;
	struct command_call *prev, *next;
};

static inline struct reactor *reactor_of_command(const struct command_call *command)
{
	return command->call->server->sandbox->reactor;
}

/* commands.c. The wait for leftovers is over, or there was none. */
void command_note_end(struct command_call *command);

/* command_input.c */
void input_init(struct command_input *input, struct command_call *command);
int input_open_pipe(struct command_input *input, struct stream_traits traits, int *theirs);
void input_feed(struct command_input *input);
void input_take_answer(struct command_input *input, const struct file_answer *answer);
void input_close(struct command_input *input);

/* command_streams.c */
/* Puts the command's ends into `order`. Whatever the result, end with streams_close(). */
int streams_open(struct command_call *command, const Trapbox__Exec *exec, struct job_order *order);
void streams_close(struct command_call *command);
void streams_resize(const struct command_call *command, const Trapbox__TerminalSize *size);
void streams_take_answer(struct command_call *command, const Trapbox__FileAnswer *given);
void streams_close_output(struct command_call *command, unsigned index);
void command_send_file_request(const struct command_call *command, int fd, const struct stream_file *file);
void streams_name_outputs(const struct command_call *command, struct leftover_wait *wait);
/* The command has ended: only what it has written by now is still to be sent. */
void streams_note_end(struct command_call *command);
/* Sends what there is room for, and then the Exit if that is due. So `command` may be gone afterwards. */
void streams_pump(struct command_call *command);
bool streams_have_unsent_output(const struct command_call *command);
void streams_drop_output(struct command_call *command);

/* command_exit.c */
void command_send_progress(struct command_call *command);
/* Ends the call. */
void command_send_exit(struct command_call *command);
