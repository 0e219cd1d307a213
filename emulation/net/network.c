#include "emulation/net/state.h"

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

uint8_t *network_scratch(enum scratch_use use)
{
	static _Thread_local uint8_t *rooms[2];
	return rooms[use] = rooms[use] ?: xresize(NULL, NETWORK_SCRATCH_SIZE, 1);
}
