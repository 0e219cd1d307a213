/* Which socket has which port or name. The table is the sandbox's own, so nothing here reaches the host. */
#pragma once

#include "emulation/net/socket.h"

/* What a socket can be found by. */
struct binding_key {
	size_t length;
	struct {
		char space; /* a port, an abstract name or a socket file */
		char type;
		char name[sizeof(struct sockaddr_un)];
	} bytes;
};

struct binding_key abstract_key(int type, const struct socket_address *address);
struct binding_key file_key(const struct vfs_node *node);

void socket_bind_key(struct socket *socket, const struct binding_key *key);
/* The Unix socket that has this key and is still open, or NULL. */
struct socket *socket_at_key(struct network *network, const struct binding_key *key);
void socket_unbind(struct socket *socket);

/* Port 0 picks a free one. */
int socket_bind_port(struct socket *socket, struct endpoint endpoint);
/* Gives a socket that has no port one, and leaves its address as it is. */
int socket_ensure_port(struct socket *socket);
/* Whether the socket, once listening, would clash with another. */
bool socket_port_is_contested(struct socket *socket);

/* The open listener or UDP socket that gets what is sent from `source` to `destination`, or NULL. */
struct socket *socket_at_endpoint(struct network *network, int type, struct endpoint destination,
				  struct endpoint source);
/* Whether a listener, or an unconnected UDP socket, has the port on any address. */
bool port_has_server(struct network *network, int type, uint16_t port);
/* Visits each UDP socket that hears a broadcast or multicast. */
void visit_hearers(struct network *network, int type, struct endpoint destination,
		   void (*visit)(struct socket *, void *), void *context);
