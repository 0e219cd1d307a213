/*
 * The sandbox's network, as the rest of trapbox sees it. It is made at its first use, and the sandbox owns
 * it. With nothing configured it is a private loopback.
 */
#pragma once

#include "emulation/call.h"
#include "emulation/net/proxy.h"
#include "emulation/net/rules.h"

/* The one name server in the guest's /etc/resolv.conf. The supervisor answers for it. */
#define NETWORK_NAME_SERVER "198.18.0.1"

struct egress_config {
	struct net_rules rules;
	struct endpoint resolver; /* with port 0, the host's own */
	uint64_t rate;            /* new connections a second; 0 for any number */
	struct proxy proxy;
};

void egress_config_free(struct egress_config *config);

/* Call these before the guest starts. This one takes over what `config` owns. */
void network_set_egress(struct sandbox *sandbox, struct egress_config *config);
int network_publish(struct sandbox *sandbox, struct endpoint host, uint16_t guest_port);
/* A socket file to attach, which leads to the host's socket behind `handle`. That is O_PATH, and is taken
 * over. */
struct vfs_mount *host_socket_mount(struct sandbox *sandbox, int handle);

/* For a child with no guest left. True while some of what they wrote has yet to leave. */
bool network_wind_down(struct sandbox *sandbox);
/* First gives what guests have written a moment to leave. */
void network_destroy(struct sandbox *sandbox);

/* For a call that has just failed with EPIPE and raised SIGPIPE: the result that Linux would have given. */
long socket_take_last_write(struct task *task, int number, const uint64_t args[6]);

/* Appends the text of /proc/net/tcp or one of its relatives. For AF_UNIX the type is ignored. */
void network_write_table(struct sandbox *sandbox, int family, int type, struct buffer *out);

size_t network_socket_count(const struct sandbox *sandbox);
/* The kernel's memory in the queues of the guest's sockets. 0 if the host does not tell. */
uint64_t network_queued_bytes(const struct sandbox *sandbox);

/* Answers the SIOC* requests, 0x8900 to 0x89ff. */
struct verdict socket_ioctl(struct call *call);
