#include "emulation/net/loopback.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/broker.h"
#include "emulation/net/outside/dialer.h"
#include "emulation/net/tcp_maker.h"

#define LOOPBACK_INDEX 1
#define UNREPORTED_BACKLOG 128
#define FIRST_ADDRESS 0x7f000000U
#define BLOCK_SIZE 4096U
#define BLOCK_COUNT 4096U
/* A prime, so that a walk in such steps visits every address of a sandbox before it repeats one. */
#define STRIDE 2654435761U
/* Closed connections keep their addresses for a minute. After so many that are taken, another block is due.
 */
#define TRIES_PER_BLOCK 8
#define MOST_TRIES 256

#define PORT_IN_OWN_NETWORK 61000

/* A kernel without tcp_diag answers as if the socket had gone, and runs modprobe each time. */
#define MOST_LOOKUPS_IN_VAIN 16

#define HIGHEST_TTL 255
#define USUAL_TTL 64
#define MOST_SYN_RETRIES 127

/* The port goes with the process's confinement, so all the sandboxes of a tree share these. */
static struct {
	uint16_t port;
	int reservation;
	const struct network *owners[BLOCK_COUNT];
	bool has_diag;
	unsigned lookups;
} host;

static struct sockaddr_in host_address(uint32_t address)
{
	return (struct sockaddr_in){AF_INET, htons(host.port), {htonl(address)}, {0}};
}

static int bind_to(int fd, uint32_t address)
{
	struct sockaddr_in name = host_address(address);
	return or_errno(bind(fd, (struct sockaddr *)&name, sizeof(name)));
}

static int set_option(int fd, int level, int name, int value)
{
	return or_errno(setsockopt(fd, level, name, &value, sizeof(value)));
}

static bool is_loopback_up(int fd)
{
	struct ifreq request = {.ifr_name = "lo"};
	return ioctl(fd, SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_UP);
}

int network_prepare_host(uint16_t *port)
{
	struct sockaddr_in name = {0};
	int fd = host.reservation = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* It is tied to the device for the reason that tcp_maker.h gives. A guest may never ask for TCP. */
	bool has_loopback = set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, LOOPBACK_INDEX) == 0 &&
			    is_loopback_up(fd) && bind_to(fd, LOOPBACK_CLOSED_ADDRESS) == 0 &&
			    getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}) == 0;
	if (!has_loopback)
		close_fd(&host.reservation);
	*port = host.port = has_loopback ? ntohs(name.sin_port) : PORT_IN_OWN_NETWORK;
	return has_loopback ? 0 : tcp_maker_start_apart();
}

void network_release_host(void)
{
	tcp_maker_stop();
	dialer_stop();
	if (host.port)
		close_fd(&host.reservation);
	host.port = 0;
}

uint16_t loopback_port(void)
{
	return host.port;
}

bool loopback_owns(const struct network *network, uint32_t address)
{
	uint32_t block = (address - FIRST_ADDRESS) / BLOCK_SIZE;
	return block < BLOCK_COUNT && host.owners[block] == network;
}

/* The first block has the addresses that the host uses itself, and the last has the broadcast address. */
static void take_block(struct network *network)
{
	for (unsigned block = 1; block < BLOCK_COUNT - 1; block++) {
		if (host.owners[block])
			continue;
		host.owners[block] = network;
		APPEND(network->blocks, network->block_count) = (uint16_t)block;
		return;
	}
}

void loopback_destroy(struct network *network)
{
	close_fd(&network->diag);
	while (network->block_count)
		host.owners[network->blocks[--network->block_count]] = NULL;
	free(TAKE(network->blocks));
}

static uint32_t next_address(struct network *network)
{
	uint64_t index = (network->address_walk += STRIDE) % (network->block_count * BLOCK_SIZE);
	return FIRST_ADDRESS + network->blocks[index / BLOCK_SIZE] * BLOCK_SIZE + index % BLOCK_SIZE;
}

int loopback_socket(struct network *network)
{
	int fd = tcp_maker_take();
	if (fd < 0)
		return fd;
	fd = network_descriptor(network, fd);
	/* The rest of its batch may have taken the descriptors that are kept for files. */
	if (fd < 0)
		tcp_maker_drop_spares();
	return fd;
}

int loopback_bind(struct network *network, int fd, uint32_t *address)
{
	for (unsigned tries = 1; !*address; tries++) {
		if (!network->block_count || tries % TRIES_PER_BLOCK == 0)
			take_block(network);
		if (!network->block_count || tries > MOST_TRIES)
			return -EADDRNOTAVAIL;
		uint32_t next = next_address(network);
		int err = bind_to(fd, next);
		if (!err)
			*address = next;
		else if (err != -EADDRINUSE)
			return err;
	}
	return 0;
}

int loopback_client(struct network *network, uint32_t *address)
{
	AUTO_CLOSE int fd = loopback_socket(network);
	return MIN(fd, 0) ?: set_nonblocking(fd, true) ?: loopback_bind(network, fd, address) ?: take_fd(&fd);
}

int loopback_listen(int fd, int backlog)
{
	return set_option(fd, IPPROTO_IP, IP_MINTTL, HIGHEST_TTL) ?: or_errno(listen(fd, backlog));
}

int loopback_accept(int fd, uint32_t *peer)
{
	/* The guest owns O_NONBLOCK. But only we take from the queue, and the kernel drops nothing from it.
	 */
	if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) <= 0)
		return -EAGAIN;
	struct sockaddr_in name = {0};
	int accepted =
		or_errno(accept4(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}, SOCK_CLOEXEC));
	if (accepted < 0)
		return accepted;
	/* The reset that answers a write to a closed socket has the usual TTL. */
	set_option(accepted, IPPROTO_IP, IP_MINTTL, 0);
	*peer = ntohs(name.sin_port) == host.port ? ntohl(name.sin_addr.s_addr) : 0;
	return accepted;
}

static struct tcp_info tcp_info_of(int fd)
{
	struct tcp_info info = {.tcpi_state = TCP_CLOSE};
	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
	return info;
}

struct accept_queue loopback_queue(int fd)
{
	struct tcp_info info = tcp_info_of(fd);
	/* As a listener reports them. gVisor reports neither, and has room for at least this many. */
	return (struct accept_queue){info.tcpi_unacked, info.tcpi_sacked ?: UNREPORTED_BACKLOG};
}

int loopback_state(int fd)
{
	return tcp_info_of(fd).tcpi_state;
}

bool loopback_is_listed(struct network *network, ino_t inode, uint32_t address, uint32_t peer)
{
	const struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{sizeof(request), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
		{AF_INET, IPPROTO_TCP,
		 .id = {htons(host.port),
			htons(host.port),
			{htonl(address)},
			{htonl(peer)},
			LOOPBACK_INDEX,
			{INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply;
	if (!host.has_diag && host.lookups == MOST_LOOKUPS_IN_VAIN)
		return false;
	if (network->diag < 0)
		network->diag = tcp_maker_open_diag();
	const bool is_found = send(network->diag, &request, sizeof(request), 0) > 0 &&
			      recv(network->diag, &reply, sizeof(reply), 0) == sizeof(reply) &&
			      reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
	host.lookups++;
	host.has_diag |= is_found;
	return is_found && reply.body.idiag_inode == inode;
}

void reset_on_close(int fd, bool resets)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = resets}, sizeof(struct linger));
}

static int connect_to(int fd, struct sockaddr_in address)
{
	struct broker_job job = broker_job_at(BROKER_CONNECT, fd, NULL);
	job.request.address = address;
	return broker_ask(&job);
}

int loopback_disconnect(int fd)
{
	return connect_to(fd, (struct sockaddr_in){.sin_family = AF_UNSPEC});
}

static int start_connecting(int fd, uint32_t address, int ttl)
{
	int flags = or_errno(fcntl(fd, F_GETFL));
	int err = MIN(flags, 0) ?: set_option(fd, IPPROTO_IP, IP_TTL, ttl);
	if (err)
		return err;
	if (!(flags & O_NONBLOCK))
		fcntl(fd, F_SETFL, flags | O_NONBLOCK);
	err = connect_to(fd, host_address(address));
	if (!(flags & O_NONBLOCK))
		fcntl(fd, F_SETFL, flags);
	return err == -EINPROGRESS || err == -EINTR ? 0 : err;
}

int loopback_connect(int fd, uint32_t address)
{
	return set_option(fd, IPPROTO_IP, IP_MINTTL, 0) ?: start_connecting(fd, address, HIGHEST_TTL);
}

/*
 * The gate ignores the SYN, so the kernel itself treats the socket as one that is connecting. The socket in
 * turn ignores the reset that a repeated SYN would draw while the gate is being replaced.
 */
int loopback_hold(struct network *network, int fd, struct held_connection *held)
{
	uint32_t address = 0;
	AUTO_CLOSE int gate = loopback_socket(network);
	int err = MIN(gate, 0) ?: loopback_bind(network, gate, &address) ?: loopback_listen(gate, 0)
			       ?: set_option(fd, IPPROTO_IP, IP_MINTTL, HIGHEST_TTL)
			       ?: set_option(fd, IPPROTO_TCP, TCP_SYNCNT, MOST_SYN_RETRIES)
			       ?: start_connecting(fd, address, USUAL_TTL);
	if (!err)
		*held = (struct held_connection){take_fd(&gate), address};
	return err;
}

/* Closing the gate might not free its address at once: a helper that has just been forked has a copy. */
static int replace_gate(const struct held_connection *held, int far_end)
{
	shutdown(held->gate, SHUT_RDWR);
	return set_option(held->gate, SOL_SOCKET, SO_REUSEADDR, true) ?: set_option(far_end, SOL_SOCKET, SO_REUSEADDR, true)
		?: bind_to(far_end, held->far_address) ?: set_option(far_end, SOL_SOCKET, SO_REUSEADDR, false);
}

/* Two sockets that connect to each other are joined at once, with no listener: TCP's simultaneous open. */
int loopback_join(struct network *network, int fd, uint32_t address, const struct held_connection *held)
{
	AUTO_CLOSE int far_end = loopback_socket(network);
	int err = MIN(far_end, 0) ?: set_nonblocking(far_end, true) ?: replace_gate(held, far_end)
				  ?: start_connecting(far_end, address, HIGHEST_TTL)
				  ?: set_option(fd, IPPROTO_IP, IP_MINTTL, 0);
	return err ?: take_fd(&far_end);
}
