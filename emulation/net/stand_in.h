/* The real Unix sockets behind the guest's, but for TCP. Each descriptor returned is the caller's. */
#pragma once

#include "emulation/net/state.h"

/* A real listener. It has no name in any folder or in the abstract space, so only we can connect to it. */
struct entrance {
	int fd;     /* borrowed, except for the rendezvous */
	int handle; /* O_PATH, of its unlinked socket file */
	unsigned capacity;
};

/* Unconnected. */
int stand_in_new(struct network *network, int type);
/* A connected seqpacket pair. */
int stand_in_pair(struct network *network, int *far_end);
/* Connects a stream stand-in to the supervisor, and returns the far end, which is non-blocking. */
int stand_in_attach(struct network *network, int fd);
/* For one that is relayed: the more fits, the fewer turns the three processes take. A chosen size is kept. */
void widen_send_buffer(int fd);

/* Makes `fd` listen. */
int entrance_open(struct network *network, int fd, struct entrance *entrance);
/* Never blocks, as long as the caller keeps fewer than `capacity` connections waiting. */
int entrance_enter(const struct entrance *entrance, int fd);
/* Connects to the socket file that an O_PATH descriptor stands for. */
int connect_to_handle(int fd, int handle);
void rendezvous_close(struct network *network);
