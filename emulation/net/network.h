/*
 * The sandbox's network, as the rest of trapbox sees it. It is made at its first use, and the sandbox owns
 * it. With nothing configured it is a private loopback.
 */
#pragma once

#include "emulation/core/call.h"
#include "emulation/net/outside/proxy.h"
#include "emulation/net/outside/rules.h"

/* The one name server in the guest's /etc/resolv.conf. The supervisor answers for it. */
#define NETWORK_NAME_SERVER "198.18.0.1"

/* Where a type of socket stands for a space of ports, this is UDP-Lite's. */
#define SOCK_UDPLITE SOCK_RDM

struct egress_config {
	struct net_rules rules;
	struct endpoint resolver; /* with port 0, the host's own */
	uint64_t rate;            /* new connections a second; 0 for any number */
	struct proxy proxy;
	size_t granted_count;   /* the last of the rules that allow, which --ask has added */
	size_t inherited_count; /* the last of those that deny, which are the parent's */
};

void egress_config_free(struct egress_config *config);

/* Before the guest starts. It takes over what `config` owns. */
void network_set_egress(struct sandbox *sandbox, struct egress_config *config);
/* A socket file to attach, which leads to the host's socket behind `handle`. That is O_PATH, and is taken
 * over. */
struct vfs_mount *host_socket_mount(struct sandbox *sandbox, int handle);

/*
 * For the whole process, before it is confined: reserves the one port that the sockets behind guests' TCP
 * use.
 */
int network_prepare_host(uint16_t *port);
void network_release_host(void);

/* Once no guest is left. True while it is worth waiting for what they wrote to leave. */
bool network_wind_down(struct sandbox *sandbox);
/* Does that waiting, for the outermost sandbox. A signal to end cuts it short. */
void network_await_drain(struct sandbox *sandbox);
/* Resets the connections that are left. If that loses something that a guest wrote, it says so and fails. */
int network_finish(struct sandbox *sandbox);

/* Appends the rows of /proc/net/tcp or one of its relatives, and counts them. Only the inet ones go by type.
 */
size_t network_write_table(struct sandbox *sandbox, int family, int type, struct buffer *out);
/* The rows of tcp and tcp6 that are established. */
size_t network_connection_count(struct sandbox *sandbox);

/* Each that can hold the kernel's memory, those that wait to be accepted and the far ends of relays included.
 */
size_t network_socket_count(const struct sandbox *sandbox);
/* The kernel's memory in the queues of the guest's sockets. 0 if the host does not tell. */
uint64_t network_queued_bytes(const struct sandbox *sandbox);

/* Answers the SIOC* requests, 0x8900 to 0x89ff. */
struct verdict socket_ioctl(struct call *call);
