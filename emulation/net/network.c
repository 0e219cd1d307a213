#include "emulation/net/calls/fetch.h"
#include "emulation/net/dns/names.h"
#include "emulation/net/dns/service.h"
#include "emulation/net/loopback.h"
#include "emulation/net/outside/publish.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/socket.h"
#include "emulation/net/stand_in.h"

#define SOCKET_IOCTL_TYPE 0x89
#define RESERVED_DESCRIPTORS 384
/* This also bounds the relays, and the memory that they hold. */
#define MAX_DESCRIPTORS (1 << 15)

struct network *network_of(struct sandbox *sandbox)
{
	if (network_if_any(sandbox))
		return network_if_any(sandbox);
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	int limit = (int)MIN(files.rlim_max,
			     MAX_DESCRIPTORS); /* which the supervisor takes before a guest starts */

	struct network *network = STATE_SLOT(sandbox, network_part) = NEW(struct network);
	network->sandbox = sandbox;
	network->reactor = sandbox->reactor;
	network->descriptor_limit = limit - MIN(RESERVED_DESCRIPTORS, limit / 2);
	network->relay_pipe[0] = network->relay_pipe[1] = network->relay_events.fd = network->diag = -1;
	return network;
}

int network_descriptor(const struct network *network, int result)
{
	/* The kernel gives out the lowest free number, so a high one means that few are left. */
	int fd = or_errno(result);
	if (fd >= network->descriptor_limit)
		close(fd);
	return fd >= network->descriptor_limit || fd == -EMFILE ? -ENFILE : fd;
}

void egress_config_free(struct egress_config *config)
{
	net_rules_free(&config->rules);
	proxy_free(&config->proxy);
}

void network_set_egress(struct sandbox *sandbox, struct egress_config *config)
{
	struct network *network = network_of(sandbox);
	egress_config_free(&network->egress);
	network->egress = *config;
	*config = (struct egress_config){0};
}

static void network_destroy(struct sandbox *sandbox)
{
	struct network *network = network_if_any(sandbox);
	if (!network)
		return;
	published_ports_destroy(network);
	sockets_destroy(network);
	relays_destroy(network);
	dns_service_destroy(network);
	names_destroy(network);
	rendezvous_close(network);
	fetches_destroy(network);
	loopback_destroy(network);
	egress_config_free(&network->egress);
	free(network->host_addresses);
	free(TAKE(STATE_SLOT(sandbox, network_part)));
}

uint8_t *network_scratch(enum scratch_use use)
{
	static _Thread_local uint8_t *rooms[2];
	return rooms[use] = rooms[use] ?: xresize(NULL, NETWORK_SCRATCH_SIZE, 1);
}

static bool serve_ioctl(struct call *call, struct verdict *verdict)
{
	if (call->number != SYS_ioctl || arg_flags(call, 1) >> 8 != SOCKET_IOCTL_TYPE)
		return false;
	*verdict = socket_ioctl(call);
	return true;
}

struct part network_part = {
	.hooks.serve_instead = serve_ioctl,
	.hooks.sandbox_destroy = network_destroy,
};
