#include "emulation/net/bindings.h"

#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_PORTS 28232
#define FOR_EACH_SHARER(item, binding)                                                  \
	for (struct socket *item = (binding) ? (binding)->sharers : NULL, *item##_next; \
	     item && (item##_next = item->next_sharer, true); item = item##_next)

/* It lasts while it has a sharer. */
struct binding {
	struct binding_key key;
	struct socket *sharers;
	UT_hash_handle hh;
};

static struct binding_key make_key(char space, int type, const void *name, size_t size)
{
	struct binding_key key = {.length = size + 2, .bytes = {.space = space, .type = (char)type}};
	memcpy(key.bytes.name, name, size);
	return key;
}

static struct binding_key port_key(int type, uint16_t port)
{
	return make_key('p', type, &port, sizeof(port));
}

struct binding_key abstract_key(int type, const struct socket_address *address)
{
	return make_key('a', type, address->bytes, address->length);
}

struct binding_key file_key(const struct vfs_node *node)
{
	struct file_id id = file_id_of(node->attr);
	return make_key('f', 0, &id, sizeof(id));
}

static struct binding *find(const struct network *network, const struct binding_key *key)
{
	struct binding *binding;
	HASH_FIND(hh, network->bindings, &key->bytes, key->length, binding);
	return binding;
}

static struct binding *find_port(const struct network *network, int type, uint16_t port)
{
	struct binding_key key = port_key(type, port);
	return find(network, &key);
}

void socket_bind_key(struct socket *socket, const struct binding_key *key)
{
	struct binding *binding = find(socket->network, key);
	if (!binding) {
		binding = NEW(struct binding);
		binding->key = *key;
		HASH_ADD(hh, socket->network->bindings, key.bytes, key->length, binding);
	}
	socket->binding = binding;
	DL_PREPEND2(binding->sharers, socket, previous_sharer, next_sharer);
}

void socket_unbind(struct socket *socket)
{
	struct binding *binding = TAKE(socket->binding);
	if (!binding)
		return;
	DL_DELETE2(binding->sharers, socket, previous_sharer, next_sharer);
	if (!binding->sharers) {
		HASH_DEL(socket->network->bindings, binding);
		free(binding);
	}
}

/* A socket file's number may be used again while the socket that had it is open. The newest comes first. */
struct socket *socket_at_key(struct network *network, const struct binding_key *key)
{
	struct binding *binding = find(network, key);
	struct socket *socket = binding ? binding->sharers : NULL;
	return socket && socket_is_held(socket) ? socket : NULL;
}

static bool takes_address(const struct socket *socket, struct ip bound, struct ip ip)
{
	if (ip_equal(bound, ipv6_any))
		return !ip_is_v4(ip) || !socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY);
	return ip_equal(bound, ip) || (ip_equal(bound, ipv4_any) && ip_is_v4(ip));
}

static bool both_set(const struct socket *a, const struct socket *b, int option)
{
	return socket_option(a, SOL_SOCKET, option) && socket_option(b, SOL_SOCKET, option);
}

static bool clashes(const struct socket *socket, struct ip ip, const struct socket *other)
{
	struct ip other_ip = local_endpoint(other).ip;
	if (other == socket || (socket->device && other->device && socket->device != other->device) ||
	    !(takes_address(socket, ip, other_ip) || takes_address(other, other_ip, ip)))
		return false;
	return !both_set(socket, other, SO_REUSEPORT) &&
	       !(both_set(socket, other, SO_REUSEADDR) && other->state != SOCKET_LISTENING);
}

static bool is_taken(const struct socket *socket, struct endpoint endpoint)
{
	struct binding *binding = find_port(socket->network, socket_port_space(socket), endpoint.port);
	FOR_EACH_SHARER(other, binding)
		if (clashes(socket, endpoint.ip, other) && socket_is_held(other))
			return true;
	return false;
}

bool socket_port_is_contested(struct socket *socket)
{
	return is_taken(socket, local_endpoint(socket));
}

/* 0 if there is none. */
static uint16_t free_port(struct network *network, int type)
{
	for (unsigned tries = 0; tries < EPHEMERAL_PORTS; tries++) {
		uint16_t port = FIRST_EPHEMERAL_PORT + network->next_port++ % EPHEMERAL_PORTS;
		if (!find_port(network, type, port))
			return port;
	}
	return 0;
}

int socket_bind_port(struct socket *socket, struct endpoint endpoint)
{
	if (!endpoint.port)
		endpoint.port = free_port(socket->network, socket_port_space(socket));
	if (!endpoint.port || is_taken(socket, endpoint))
		return -EADDRINUSE;
	struct binding_key key = port_key(socket_port_space(socket), endpoint.port);
	socket_bind_key(socket, &key);
	socket->local = address_from_endpoint(endpoint, socket->family);
	return 0;
}

int socket_ensure_port(struct socket *socket)
{
	struct endpoint local = local_endpoint(socket);
	return local.port || socket_bind_port(socket, local) == 0 ? 0 : -EADDRNOTAVAIL;
}

/* 0 if it does not take the traffic at all; the most specific socket scores highest. */
static int score(const struct socket *socket, struct endpoint destination, struct endpoint source)
{
	struct ip bound = local_endpoint(socket).ip;
	bool is_connected = socket->state == SOCKET_CONNECTED;
	if (!takes_address(socket, bound, destination.ip) || !socket_device_reaches(socket, destination.ip))
		return 0;
	if (socket->type == SOCK_STREAM ? socket->state != SOCKET_LISTENING
					: is_connected && !endpoint_equal(peer_endpoint(socket), source))
		return 0;
	return 1 + (socket->family == AF_INET) + 2 * (socket->device != 0) + 4 * !ip_is_any(bound) +
	       8 * is_connected;
}

/* Among equals, which SO_REUSEPORT makes, the source's port chooses, so that one peer stays with one socket.
 */
static struct socket *best_sharer(struct binding *binding, struct endpoint destination,
				  struct endpoint source)
{
	struct socket *best = NULL;
	int best_score = 1;
	uint32_t equals = 0;
	FOR_EACH_SHARER(socket, binding) {
		int points = score(socket, destination, source);
		if (points < best_score)
			continue;
		equals = points > best_score ? 1 : equals + 1;
		best_score = points;
		uint32_t lot = (source.port * equals * 2654435761U) >> 16;
		if (equals == 1 || (both_set(socket, best, SO_REUSEPORT) && lot % equals == 0))
			best = socket;
	}
	return best;
}

struct socket *socket_at_endpoint(struct network *network, int type, struct endpoint destination,
				  struct endpoint source)
{
	struct socket *socket;
	do
		socket = best_sharer(find_port(network, type, destination.port), destination, source);
	while (socket && !socket_is_held(socket));
	return socket;
}

bool port_has_server(struct network *network, int type, uint16_t port)
{
	struct binding *binding = find_port(network, type, port);
	FOR_EACH_SHARER(socket, binding)
		if (socket->state == (type == SOCK_STREAM ? SOCKET_LISTENING : SOCKET_FRESH) &&
		    socket_is_held(socket))
			return true;
	return false;
}

void visit_hearers(struct network *network, int type, struct endpoint destination,
		   void (*visit)(struct socket *, void *), void *context)
{
	struct binding *binding = find_port(network, type, destination.port);
	FOR_EACH_SHARER(socket, binding)
		if (takes_address(socket, local_endpoint(socket).ip, destination.ip) &&
		    socket_is_held(socket))
			visit(socket, context);
}
