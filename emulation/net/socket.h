/*
 * The guest's sockets.
 *
 * A guest gets a stand-in: a real TCP socket for TCP (loopback.h), and otherwise a Unix stream or seqpacket
 * socket. The kernel sends on those to the connected peer and nowhere else, and a guest never runs bind,
 * listen, accept or connect itself. So reading, writing and waiting are native, and no race can take a guest
 * anywhere that we did not connect it. The family, the addresses and most options are only this record.
 *
 * We hold a copy of the stand-in while we still have to act on it: until a stream is connected, and all along
 * for listeners and datagram sockets. The guest shares the copy's flags, so nothing done on it may depend on
 * O_NONBLOCK. Nothing tells us of a close; socket_scan.c finds and frees the records that no guest holds, and
 * only between requests, so a pointer is good for one request or callback.
 */
#pragma once

#include <sys/socket.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/timed_waits.h"
#include "emulation/net/state.h"

#define MAX_SOCKETS (1 << 17)

enum socket_state {
	SOCKET_FRESH,
	SOCKET_LISTENING,
	SOCKET_CONNECTING,
	SOCKET_CONNECTED,
	SOCKET_SPENT, /* its connection failed, or it is a Unix listener that was shut down */
};

struct membership {
	struct ip group;
	int device;
};

struct socket {
	struct guest_file file;
	struct network *network;
	int family, type, protocol; /* as the guest asked for them */
	enum socket_state state;
	int copy; /* or -1 */
	struct socket_address local, peer;
	struct ucred peer_credentials;
	uint32_t host_address, peer_host_address; /* of a TCP stand-in: see loopback.h */
	uint64_t relay_id;                        /* 0 unless its peer is outside */
	struct linger linger;
	int error;                /* for SO_ERROR; negative */
	bool owes_connect_result; /* connect said EINPROGRESS, and has not been asked again */
	bool has_dialled;         /* its stand-in's peer has the name of an entrance */
	bool passes_credentials;
	struct wait_options wait_options;
	struct option_value *options;
	size_t option_count;
	int device; /* the index of the interface that it is bound to, or 0 */
	bool uses_reno;
	struct membership *memberships;
	size_t membership_count;
	uint8_t watched_arrivals; /* watch.c */

	struct binding *binding;
	struct socket *previous_sharer, *next_sharer;
	struct listener *listener;
	struct handshake *handshake;
	struct outbound *outbound;
	struct datagram_queue *queue;
	struct socket_wait *waits;

	/* datagram_errors.c */
	struct returned_datagram *returned;
	unsigned returned_count;
	bool has_news_for_epoll;

	/* socket_scan.c */
	pid_t holder;
	int holder_fd;
	uint64_t sent_ms; /* when it was last passed in a message; 0 once that must have been read */
	struct socket *prev, *next;
};

static inline bool socket_is_inet(const struct socket *socket)
{
	return socket->family == AF_INET || socket->family == AF_INET6;
}

static inline bool socket_is_tcp(const struct socket *socket)
{
	return socket->protocol == IPPROTO_TCP;
}

static inline int socket_port_space(const struct socket *socket)
{
	return socket->protocol == IPPROTO_UDPLITE ? SOCK_UDPLITE : socket->type;
}

static inline struct endpoint local_endpoint(const struct socket *socket)
{
	return endpoint_from_address(&socket->local.any);
}

static inline struct endpoint peer_endpoint(const struct socket *socket)
{
	return endpoint_from_address(&socket->peer.any);
}

static inline int socket_take_error(struct socket *socket)
{
	int err = socket->error;
	socket->error = 0;
	return err;
}

/* socket_records.c */
struct socket_kind {
	int family, type, protocol;
};
/* Records the stand-in `id`, unconnected and with no name. ENOBUFS if the id is taken. */
int socket_add(struct network *network, struct file_id id, struct socket_kind kind, struct socket **socket);
/* The same, and gives the guest a copy of `fd`, whose number it returns. */
int socket_hand_out(const struct call *call, int fd, struct socket_kind kind, int flags,
		    struct socket **socket);
void socket_free(struct socket *socket);
void sockets_destroy(struct network *network);
/* NULL if the file is no socket that we know. */
struct socket *socket_of_file(struct guest_file *file);
/* The socket in the call's first argument. */
int socket_of_call(const struct call *call, struct socket **socket);

/* socket.c */
struct socket_address unnamed_address(int family);
struct ucred credentials_of(const struct call *call);

/* socket_scan.c */
void socket_scan_note_new_socket(struct network *network);
int socket_scan_note_held(struct guest_file *file, struct task *task, int fd);
void socket_scan_note_sent(struct socket *socket);
/* Frees abandoned sockets if many were made, or at once if `is_urgent`. Call before finding any socket. */
void socket_scan_tidy(struct network *network, bool is_urgent);
/* Has the next sweep come soon, because someone is waiting on a socket that may have been closed. */
void socket_scan_hurry(struct network *network);
/* Looks now, and frees nothing. False if it could not see everything. */
bool scan_sockets(struct network *network);

static inline bool socket_was_counted(const struct socket *socket)
{
	return collector_has_met(socket->network->sandbox, &socket->file.sighting);
}

/* Whether some guest still has it open. If not, it gives up its address. Cheap when the answer is yes. */
bool socket_is_held(struct socket *socket);

/* waiting.c */
/* Tries a call, which has the socket as its first argument. EAGAIN means that it has done nothing yet. */
typedef struct verdict socket_attempt(const struct call *call, struct socket *socket);
struct wait_terms {
	socket_attempt *attempt;
	int timeout_option; /* SO_RCVTIMEO or SO_SNDTIMEO */
	int timeout_error;  /* also the answer if the socket is non-blocking */
	bool polls;         /* no socket_wake() will come */
	bool awaits_input;  /* only the stand-in becoming readable ends the wait */
	bool is_nonblocking;
	const unsigned *progress; /* optional: the result, unless it is 0, of a wait that is cut short */
};
/* Makes the attempt, and unless it or the socket says otherwise, parks the call until it works. */
struct verdict socket_try(struct call *call, struct socket *socket, struct wait_terms terms);
void socket_wake(struct socket *socket);
void socket_fail_waits(struct socket *socket, int err);
bool socket_is_nonblocking(const struct call *call, const struct socket *socket);

/* options.c */
int socket_option(const struct socket *socket, int level, int name);
void socket_inherit_options(struct socket *socket, const struct socket *from);
/* Those that watch over a connection apply to the part of it that is outside. */
void socket_pass_options_to_relay(const struct socket *socket);

/* guest_address.c */
/* Whether the interface that it is bound to, if any, is the one for traffic with that address. */
bool socket_device_reaches(const struct socket *socket, struct ip ip);
int read_address(const struct call *call, uint64_t pointer, int length, struct socket_address *address);
/* Stores as much as the guest has room for, and the full length. */
int write_address(const struct call *call, uint64_t pointer, uint64_t length_pointer,
		  const struct socket_address *address);
/* Checks an address that an inet socket is to bind or connect to. */
int endpoint_for_socket(const struct socket *socket, const struct socket_address *address,
			struct endpoint *endpoint);
/* The same for a peer, where "any" means this machine. */
int destination_for_socket(const struct socket *socket, const struct socket_address *address,
			   struct endpoint *endpoint);
/* The address that the socket's traffic to `destination` comes from. */
struct endpoint source_endpoint(const struct socket *socket, struct ip destination);
