/* Helper processes, and the sockets over which descriptors are passed. */
#pragma once

#include <sys/uio.h>

#include "base/files.h"

#define MAX_HELPER_FDS 32

struct helper {
	pid_t pid; /* 0 unless it runs */
	int socket;
};

/*
 * Forks a process that has only its end of a seqpacket socket. No signal but SIGKILL reaches it, not even one
 * for our group, so `serve` should return when the socket is closed.
 */
int helper_start(struct helper *helper, const char *name, void (*serve)(int socket));
/* The same, but `serve` has all our descriptors, and must close those that it does not need. */
int helper_fork(struct helper *helper, const char *name, void (*serve)(int socket));
/* Waits until it has gone. Does nothing unless it runs. */
void helper_stop(struct helper *helper);
/* The same for one that may be stopped, and has nothing to finish. */
void helper_kill(struct helper *helper);
/* Ends the process if that fails. */
void helper_drop_capabilities(void);

struct helper_message {
	const struct iovec *parts;
	size_t part_count;
	const int *fds;
	size_t fd_count;
	uint64_t spin_ns; /* before it sleeps for the answer */
};

/* To wake an idle core costs more than most requests do. With one core, it returns at once. */
void spin_for_message(int socket, uint64_t patience_ns);

/* Waits for helper_answer(). `given` may be NULL, and gets -1 if no descriptor came. EPIPE if the helper has
 * gone. */
int helper_ask(const struct helper *helper, struct helper_message request, int *result, int *given);
/* Takes over `given`, unless that is negative. */
int helper_answer(int socket, int result, int given);

/* Nothing can be sent the sender's way. Neither end blocks. */
int one_way_socket(int *sender, int *receiver, struct file_id *receiver_id);
/* `count` may be 0. */
int send_fds(int socket, struct iovec bytes, const int *fds, size_t count);
/*
 * Gives the number of bytes. `*count` comes in as the room in `fds`, and goes out as how many came, or as
 * ENFILE if there was no number for the first.
 */
int receive_fds(int socket, struct iovec bytes, int *fds, int *count);
