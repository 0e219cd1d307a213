/* Where the network meets the rest. */
#include "emulation/net/calls/fetch.h"
#include "emulation/net/calls/messages.h"
#include "emulation/net/calls/watch.h"
#include "emulation/net/dns/names.h"
#include "emulation/net/dns/service.h"
#include "emulation/net/loopback.h"
#include "emulation/net/netlink.h"
#include "emulation/net/outside/publish.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/outside/sites.h"
#include "emulation/net/socket.h"
#include "emulation/net/stand_in.h"

#define SOCKET_IOCTL_TYPE 0x89

static void network_destroy(struct sandbox *sandbox)
{
	struct network *network = network_if_any(sandbox);
	if (!network)
		return;
	published_ports_destroy(network);
	sockets_destroy(network);
	relays_destroy(network);
	sites_destroy(network);
	dns_service_destroy(network);
	names_destroy(network);
	rendezvous_close(network);
	fetches_destroy(network);
	loopback_destroy(network);
	egress_config_free(&network->egress);
	free(network->host_addresses);
	free(TAKE(STATE_SLOT(sandbox, network_part)));
}

static bool serve_ioctl(struct call *call, struct verdict *verdict)
{
	if (call->number != SYS_ioctl || arg_flags(call, 1) >> 8 != SOCKET_IOCTL_TYPE)
		return false;
	*verdict = socket_ioctl(call);
	return true;
}

struct part network_part = {
	.process_bytes = sizeof(struct watch),
	.task_bytes = sizeof(struct batch),
	.hooks.netlink_notice = netlink_notice,
	.hooks.serve_instead = serve_ioctl,
	.hooks.sandbox_destroy = network_destroy,
};
