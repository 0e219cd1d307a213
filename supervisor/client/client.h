/* The command line's end of the control protocol: one connection, on which it waits for each answer. */
#pragma once

#include "supervisor/control/frames.h"

#define CLIENT_HELLO_ID 1

struct client {
	int fd;
	int descriptors;  /* if above 0: a socket that passes those of large files */
	const char *name; /* the sandbox's, for messages */
	uint64_t last_id;
	uint32_t input_window;
	struct strings write_through; /* where on the host the guests can write */
	int patience_ms;              /* for each response; 0 for no limit */
	Trapbox__Response *response;  /* the last one; good until the next */
	struct buffer frame;
	bool server_has_gone;
};

/* Each reports what fails, an Error from the server included, unless it says otherwise. */

/* Whatever the result, end with client_close(). */
int client_open(struct client *client, const char *name);
/* Says nothing if the sandbox is not being served, and gives ENOTCONN. For a client that will not stay. */
int client_try_open(struct client *client, const char *name);
void client_close(struct client *client);
#define AUTO_CLIENT CLEANUP(client_close)
int client_await_welcome(struct client *client);
/* On a connection that it has already. ENOTCONN, and no word, if the server is ending. */
int client_greet(struct client *client, Trapbox__Hello hello);
/* As client_open(), with the Hello's other fields. ENOENT if it is not being served. */
int client_open_with(struct client *client, const char *name, Trapbox__Hello hello);
/* Returns when the sandbox has ended, and fails if it did not end well. */
int client_stop(struct client *client);
/* Says nothing, and gives up on a supervisor that does not answer. The result points into the client.
 * With none, `server_has_gone` says that the sandbox is not being served. */
const Trapbox__Status *client_peek_status(struct client *client, const char *name);

/* Opens a call. */
int client_begin(struct client *client, Trapbox__Request *request);
/* For the last call that was opened. */
int client_send(struct client *client, Trapbox__Request *request);
/* Puts the next response in `client->response`. */
int client_receive(struct client *client);
int client_expect(const struct client *client, Trapbox__Response__BodyCase body);
/* Opens a call and waits for its first response, whose body must be `body`. */
int client_call(struct client *client, Trapbox__Request *request, Trapbox__Response__BodyCase body);
/* The same, but the Error `expected`, a negative errno, is returned without a word. */
int client_try_call(struct client *client, Trapbox__Request *request, Trapbox__Response__BodyCase body,
		    int expected);

/* Prints lines that the server has escaped already. */
void client_print_lines(const char *lines);
