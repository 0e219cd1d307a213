/* The stdin, stdout and stderr of `trapbox exec`, which it relays to and from the command. */
#pragma once

#include "supervisor/client/client.h"
#include "supervisor/stdio/user_file.h"
#include "supervisor/stdio/user_terminal.h"

struct exec_streams {
	struct client *client;
	struct user_terminal keyboard; /* its stream is stdin, terminal or not */
	struct user_stream outputs[2];
	struct stream_traits traits[3];
	struct user_file files[3];
	Trapbox__Stream descriptions[3]; /* that the Exec points to */
	bool has_pty, reads_input, is_raw, saw_interrupt_key;
	size_t input_room;
	uint64_t input_sent;
	/* Of the client's last response, what is still to be written. Until it is, no other is read. */
	ProtobufCBinaryData pending;
	unsigned pending_stream;
	bool has_lost_reader[2];
};

/* Each reports what fails. */

/* Describes the streams in `exec`. Whatever the result, close them. */
int exec_streams_open(struct exec_streams *streams, struct client *client, Trapbox__Exec *exec);
void exec_streams_close(struct exec_streams *streams);

/* Once the call is open, and again when we have been continued. */
int exec_streams_take_terminal(struct exec_streams *streams);
bool exec_streams_want_input(const struct exec_streams *streams);
int exec_streams_send_input(struct exec_streams *streams);
int exec_streams_write_pending(struct exec_streams *streams);
int exec_streams_take_response(struct exec_streams *streams, const Trapbox__Response *response);
