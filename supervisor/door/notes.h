/* What the supervisor and the door say to each other. */
#pragma once

#include "base/buffer.h"
#include "proto/control.pb-c.h"

/* The door numbers its clients. */
#define NO_CLIENT 0
#define OWNER_CLIENT 1

#define MAX_NOTE_FDS 4

enum note_kind {
	/* These come before any guest runs. The door believes them until it has had one of the last two. */
	NOTE_OWNER,   /* its input and the pipe for that; perhaps also its output and the pipe for that */
	NOTE_POLICY,  /* a file with its changeable part; perhaps the sender and the receiver of the dialer's
			 rules */
	NOTE_SANDBOX, /* a file with the charter. The texts are the state directory, the run, the workspace */
	NOTE_KEPT_SANDBOX, /* the listening socket. The same texts, with its name for the run's */

	NOTE_HELD,     /* the supervisor has come to that client's Apply, and takes orders on this stream */
	NOTE_UPDATING, /* it has come to that client's Update, which goes on over this stream */
	NOTE_COPYING,  /* it has come to that client's Copy; see door_offer_copy() */
	NOTE_REQUEST_ENDED, /* any of the three, with or without those */

	NOTE_CLIENT, /* from the door: the pipes for a new one's requests and responses */
};

struct door_note {
	enum note_kind kind;
	uint32_t client;
	int fds[MAX_NOTE_FDS], fd_count;
	struct strings texts; /* of one that was received */
};

static inline bool is_for_door(const Trapbox__Request *request)
{
	return request->body_case == TRAPBOX__REQUEST__BODY_APPLY ||
	       request->body_case == TRAPBOX__REQUEST__BODY_UPDATE ||
	       request->body_case == TRAPBOX__REQUEST__BODY_COPY;
}

/* `texts` may be NULL. */
int note_send(int socket, const struct door_note *note, const char *const *texts);
/* EPIPE if the other has gone. Whatever the result, end with note_free(), which closes the descriptors. */
int note_receive(int socket, struct door_note *note);
void note_free(struct door_note *note);
#define AUTO_NOTE CLEANUP(note_free)
