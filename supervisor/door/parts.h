/* What the door's own files share. All of it lives in the door's process. */
#pragma once

#include <poll.h>

#include "supervisor/control/frames.h"
#include "supervisor/door/flow.h"
#include "supervisor/door/notes.h"
#include "supervisor/policy/policy.h"

struct door {
	int socket; /* to the supervisor; -1 once that has closed it */
	struct passage *passages;
	uint32_t last_client;
	unsigned holds; /* that clients have asked for, less those that have been tidied up after */

	/* The sandbox, as it was before any guest ran. */
	char *name; /* or that of its run. NULL until then */
	char *workspace;
	int charter_fd;             /* -1 for one that is kept */
	struct strings own_secrets; /* of one that is not */

	Trapbox__Policy *policy;        /* its changeable part, as it is now */
	int rule_sender, rule_receiver; /* -1 inside another sandbox, where there is no dialer */

	int listener;
	bool may_accept;
	struct waiting_client *waiting;
	uint64_t next_admission_ms; /* 0 if nobody waits */
};

/* One client that is being served. */
struct passage {
	uint32_t client;
	bool may_apply;
	struct flow requests;
	struct flow responses; /* not open if the supervisor writes them itself */
	int watched_fd;        /* polled in place of the input, or -1 */

	bool is_held_back;         /* until the supervisor is done with its Apply or Update */
	Trapbox__Request *request; /* that one, until it is carried out */
	bool has_hung_up;
	uint64_t give_up_ms; /* if it has, and its bytes do not move; else 0 */
	struct passage *prev, *next;
};

/* passage.c */
#define PASSAGE_FDS 4
/* The first takes the note's descriptors, and the second makes its own. */
int passage_open_for_owner(struct door *door, struct door_note *note);
int passage_open(struct door *door, int socket, bool may_apply);
void passage_prepare(const struct passage *passage, struct pollfd fds[PASSAGE_FDS]);
/* May free it. */
void passage_move(struct door *door, struct passage *passage, const struct pollfd fds[PASSAGE_FDS]);
void passage_resume(struct door *door, struct passage *passage);
/* NULL unless that client, who may be NULL, has sent such a request. It is given out only once. */
Trapbox__Request *passage_take_request(struct passage *passage, Trapbox__Request__BodyCase body);
void passage_end_requests(struct passage *passage);
/* A pipe that holds a whole chunk if it `is_roomy`. The door's end, `ends[own]`, does not block. */
int passage_pipe(int ends[2], int own, bool is_roomy);

/* admission.c. Accepts a client if the socket `has_client`, and serves those for whom there is room. */
void door_admit(struct door *door, bool has_client);
void door_stop_admitting(struct door *door);

/* peers.c */
enum peer {
	PEER_STRANGER,
	PEER_CONFINED, /* it may be a supervisor */
	PEER_OWNER,
};

enum peer peer_of(int socket);

/* applying.c. The supervisor is held on `fd`, and says that it is for that client, who may be NULL. */
void door_apply(struct door *door, struct passage *passage, int fd);

/* updating.c. The first takes the note's descriptors. The second is as door_apply(). */
int door_learn_policy(struct door *door, struct door_note *note);
void door_update(struct door *door, struct passage *passage, int fd);

/* copying.c. As door_apply(), but it returns at once. */
void door_copy(struct door *door, struct passage *passage, const struct door_note *note);
