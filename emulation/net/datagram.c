#include "emulation/net/datagram.h"

#include <netinet/udp.h>

#include "base/broker.h"
#include "emulation/net/calls/messages.h"
#include "emulation/net/datagram_errors.h"
#include "emulation/net/dns/service.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/netlink.h"
#include "emulation/net/outside/egress.h"
#include "emulation/net/outside/flows.h"

#define MAX_UDP_V4 65507
#define MAX_UDP_V6 65527
#define USUAL_HOP_LIMIT 64

static bool is_for_many(struct ip ip)
{
	return ip_is_multicast(ip) || is_broadcast_address(ip);
}

static int check_broadcast(const struct socket *socket, struct ip ip)
{
	int allowed = 1;
	if (is_broadcast_address(ip))
		getsockopt(socket->copy, SOL_SOCKET, SO_BROADCAST, &allowed, &(socklen_t){sizeof(allowed)});
	return allowed ? 0 : -EACCES;
}

struct udp_delivery {
	struct endpoint source;
	struct datagram *datagram;
};

/* What does not fit is dropped, as on a network. */
static void deliver_udp(struct socket *receiver, void *context)
{
	const struct udp_delivery *delivery = context;
	delivery->datagram->envelope.source = address_from_endpoint(delivery->source, receiver->family);
	datagram_queue_deliver(receiver, delivery->datagram);
}

void datagram_answer(struct socket *socket, struct endpoint source, void *data, size_t size)
{
	struct datagram datagram = {
		.envelope = {.destination = {source_address_for(source.ip), local_endpoint(socket).port},
			     .hop_limit = USUAL_HOP_LIMIT},
		.data = data,
		.size = size};
	if (socket->state != SOCKET_CONNECTED || endpoint_equal(peer_endpoint(socket), source))
		deliver_udp(socket, &(struct udp_delivery){source, &datagram});
}

/* From the message if it says, and else from the socket. */
static uint8_t header_field(const struct socket *socket, const struct datagram *datagram, int level, int type,
			    int option)
{
	int value;
	return control_value(datagram->control, level, type, &value, sizeof(value)) && value >= 0
		       ? value
		       : socket_option(socket, level, option);
}

static void fill_envelope(const struct socket *socket, struct endpoint destination, struct datagram *datagram)
{
	struct envelope *envelope = &datagram->envelope;
	envelope->destination = destination;
	if (ip_is_v4(destination.ip)) {
		envelope->hop_limit = header_field(socket, datagram, IPPROTO_IP, IP_TTL, IP_TTL);
		envelope->traffic_class = header_field(socket, datagram, IPPROTO_IP, IP_TOS, IP_TOS);
	} else {
		envelope->hop_limit =
			header_field(socket, datagram, IPPROTO_IPV6, IPV6_HOPLIMIT, IPV6_UNICAST_HOPS);
		envelope->traffic_class =
			header_field(socket, datagram, IPPROTO_IPV6, IPV6_TCLASS, IPV6_TCLASS);
	}
}

/* A server that is bound to every address answers from the one that it was asked at. */
static struct endpoint source_of(const struct socket *socket, struct ip destination,
				 const struct datagram *datagram)
{
	struct endpoint source = source_endpoint(socket, destination);
	struct ip chosen = ipv6_any;
	struct in_pktinfo v4;
	struct in6_pktinfo v6;
	if (control_value(datagram->control, IPPROTO_IP, IP_PKTINFO, &v4, sizeof(v4)))
		chosen = ip_from_v4(&v4.ipi_spec_dst);
	else if (control_value(datagram->control, IPPROTO_IPV6, IPV6_PKTINFO, &v6, sizeof(v6)))
		memcpy(&chosen, &v6.ipi6_addr, sizeof(chosen));
	if (is_guest_address(chosen) && ip_is_v4(chosen) == ip_is_v4(destination))
		source.ip = chosen;
	return source;
}

static int route_udp(struct socket *socket, struct endpoint destination, struct datagram *datagram)
{
	struct udp_delivery delivery = {source_of(socket, destination.ip, datagram), datagram};
	fill_envelope(socket, destination, datagram);
	const int type = socket_port_space(socket);
	if (is_name_server(destination)) {
		dns_serve_datagram(socket, datagram->data, datagram->size);
	} else if (is_for_many(destination.ip)) {
		visit_hearers(socket->network, type, destination, deliver_udp, &delivery);
	} else if (is_guest_address(destination.ip)) {
		struct socket *receiver =
			socket_at_endpoint(socket->network, type, destination, delivery.source);
		if (receiver) {
			deliver_udp(receiver, &delivery);
		} else if (type == SOCK_DGRAM &&
			   egress_leads_to_host(socket->network, SOCK_DGRAM, destination)) {
			return flow_send(socket, destination, datagram->data, datagram->size);
		} else {
			datagram_refused(socket, destination, datagram->data, datagram->size);
		}
	} else {
		return flow_send(socket, destination, datagram->data, datagram->size);
	}
	return 0;
}

static struct buffer take_corked(struct datagram_queue *queue)
{
	const struct buffer corked = queue->corked;
	queue->corked = (struct buffer){0};
	queue->is_corked = false;
	return corked;
}

static int send_corked(struct socket *socket, struct datagram datagram)
{
	AUTO_BUFFER struct buffer whole = take_corked(socket->queue);
	datagram.data = (void *)buffer_text(&whole);
	datagram.size = whole.length;
	return route_udp(socket, socket->queue->corked_destination, &datagram);
}

void datagram_uncork(struct socket *socket)
{
	if (socket->queue->is_corked)
		send_corked(socket, (struct datagram){0});
}

static int send_udp(struct socket *socket, struct endpoint destination, struct datagram *datagram)
{
	struct datagram_queue *queue = socket->queue;
	if (!destination.port)
		return -EINVAL;
	if (queue->corked.length + datagram->size > (ip_is_v4(destination.ip) ? MAX_UDP_V4 : MAX_UDP_V6)) {
		AUTO_BUFFER struct buffer dropped = take_corked(queue);
		return -EMSGSIZE;
	}
	const bool has_more = datagram->has_more || socket_option(socket, IPPROTO_UDP, UDP_CORK);
	int err = check_broadcast(socket, destination.ip) ?: socket_ensure_port(socket);
	if (err || (!has_more && !queue->is_corked))
		return err ?: route_udp(socket, destination, datagram);
	queue->is_corked = true;
	queue->corked_destination = destination;
	buffer_add(&queue->corked, datagram->data, datagram->size);
	return has_more ? 0 : send_corked(socket, *datagram);
}

/* No descriptor leaves the sandbox. With no datagram, it only finds out whether one would be taken. */
static int send_to_host_socket(int handle, const struct datagram *datagram)
{
	struct broker_job job = broker_job_at(BROKER_SEND, handle, NULL);
	if (datagram)
		job.bytes = (struct iovec){datagram->data, datagram->size};
	else
		job.request.flags = BROKER_NO_VALUE;
	return broker_ask(&job);
}

static int find_unix_receiver(struct socket *socket, const struct unix_target *target,
			      struct socket **receiver)
{
	int err = unix_find(socket, target, receiver);
	if (err || !(*receiver)->queue)
		return err ?: -EPERM;
	bool hears_us = (*receiver)->state != SOCKET_CONNECTED ||
			socket_at_key(socket->network, &(*receiver)->queue->peer.key) == socket;
	return hears_us ? 0 : -EPERM;
}

static int send_unix(struct socket *socket, const struct unix_target *target, struct datagram *datagram)
{
	if (target->host_handle >= 0)
		return send_to_host_socket(target->host_handle, datagram);
	struct socket *receiver;
	if (socket->binding)
		datagram->envelope.source = socket->local;
	return find_unix_receiver(socket, target, &receiver) ?: datagram_queue_deliver(receiver, datagram);
}

int datagram_check_peer(const struct socket *socket)
{
	if (socket->state == SOCKET_CONNECTED || socket->family == AF_NETLINK || socket->queue->is_corked)
		return 0;
	return socket->family == AF_UNIX ? -ENOTCONN : -EDESTADDRREQ;
}

static int send_to_peer(struct socket *socket, struct datagram *datagram)
{
	struct datagram_queue *queue = socket->queue;
	int err = datagram_check_peer(socket);
	if (err || socket->family == AF_NETLINK)
		return err ?: netlink_serve(socket, datagram->data, datagram->size);
	if (socket_is_inet(socket))
		return send_udp(socket, queue->is_corked ? queue->corked_destination : peer_endpoint(socket),
				datagram);
	err = send_unix(socket, &queue->peer, datagram);
	if (err == -ECONNREFUSED)
		socket->state = SOCKET_FRESH;
	return err;
}

int datagram_forward(struct socket *socket, struct datagram *datagram)
{
	struct datagram_queue *queue = socket->queue;
	datagram->envelope.credentials = queue->credentials;
	if (!datagram->fd_count || !queue->has_next_target)
		return send_to_peer(socket, datagram);
	int err = send_unix(socket, &queue->next_target, datagram);
	queue->has_next_target = err == -EAGAIN;
	return err;
}

int datagram_send(const struct call *call, struct socket *socket, const struct socket_address *address,
		  struct datagram *datagram)
{
	datagram->envelope.credentials = credentials_of(call);
	if (!address || socket->queue->is_corked)
		return send_to_peer(socket, datagram);
	if (socket->family == AF_NETLINK)
		return netlink_check_peer(address) ?: send_to_peer(socket, datagram);
	if (socket->family == AF_UNIX) {
		struct unix_target target;
		return unix_resolve(call, socket, address, &target) ?: send_unix(socket, &target, datagram);
	}
	if (socket->family == AF_INET6 && address->any.sa_family != AF_INET &&
	    address->any.sa_family != AF_INET6)
		return address->any.sa_family == AF_UNSPEC ? send_to_peer(socket, datagram) : -EINVAL;
	struct endpoint destination;
	return destination_for_socket(socket, address, &destination)
		       ?: send_udp(socket, destination, datagram);
}

static int resolve_unix_receiver(const struct call *call, struct socket *socket,
				 const struct socket_address *address, struct unix_target *target,
				 struct socket **receiver)
{
	*receiver = NULL;
	int err = unix_resolve(call, socket, address, target);
	if (err || target->host_handle < 0)
		return err ?: find_unix_receiver(socket, target, receiver);
	return send_to_host_socket(target->host_handle, NULL);
}

int datagram_announce(const struct call *call, struct socket *socket, const struct socket_address *address)
{
	struct datagram_queue *queue = socket->queue;
	struct socket *receiver;
	queue->has_next_target = false;
	if (!address)
		return socket->state == SOCKET_CONNECTED ? 0 : -ENOTCONN;
	int err = resolve_unix_receiver(call, socket, address, &queue->next_target, &receiver);
	queue->has_next_target = !err;
	return err;
}

static int connect_unix(const struct call *call, struct socket *socket, const struct socket_address *address)
{
	struct unix_target target;
	struct socket *receiver;
	int err = resolve_unix_receiver(call, socket, address, &target, &receiver);
	if (err)
		return err;
	socket->queue->peer = target;
	socket->queue->credentials = credentials_of(call);
	socket->peer = receiver ? receiver->local : *address;
	return 0;
}

static int connect_udp(struct socket *socket, const struct socket_address *address)
{
	struct endpoint destination;
	int err = destination_for_socket(socket, address, &destination);
	err = err ?: check_broadcast(socket, destination.ip);
	if (!err && !is_guest_address(destination.ip) && !is_name_server(destination) &&
	    !is_for_many(destination.ip))
		err = flow_check(socket, destination);
	err = err ?: socket_ensure_port(socket);
	if (err)
		return err;
	struct datagram_queue *queue = socket->queue;
	if (socket->state != SOCKET_CONNECTED)
		queue->bound_ip = local_endpoint(socket).ip;
	socket->local = address_from_endpoint(source_endpoint(socket, destination.ip), socket->family);
	socket->peer = address_from_endpoint(destination, socket->family);
	return 0;
}

static void disconnect(struct socket *socket)
{
	if (socket_is_inet(socket) && socket->state == SOCKET_CONNECTED) {
		const struct datagram_queue *queue = socket->queue;
		const uint16_t port = queue->keeps_port ? local_endpoint(socket).port : 0;
		socket->local =
			address_from_endpoint((struct endpoint){queue->bound_ip, port}, socket->family);
		if (!port)
			socket_unbind(socket);
	}
	socket->state = SOCKET_FRESH;
}

int datagram_connect(const struct call *call, struct socket *socket, const struct socket_address *address)
{
	datagram_queue_flush(socket);
	if (address->any.sa_family == AF_UNSPEC) {
		disconnect(socket);
		return 0;
	}
	int err = socket->family == AF_NETLINK ? netlink_check_peer(address)
		  : socket->family == AF_UNIX  ? connect_unix(call, socket, address)
					       : connect_udp(socket, address);
	if (!err)
		socket->state = SOCKET_CONNECTED;
	return err;
}
