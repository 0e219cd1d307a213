#include "emulation/net/socket.h"

#include <linux/netlink.h>

struct socket_address unnamed_address(int family)
{
	struct socket_address address = {.bytes = {0}};
	address.any.sa_family = family;
	address.length = family == AF_INET      ? sizeof(address.v4)
			 : family == AF_INET6   ? sizeof(address.v6)
			 : family == AF_NETLINK ? sizeof(struct sockaddr_nl)
						: sizeof(sa_family_t);
	return address;
}

struct ucred credentials_of(const struct call *call)
{
	const struct credentials *credentials = call->task->credentials;
	return (struct ucred){call->task->process->pid, credentials->uid.effective,
			      credentials->gid.effective};
}
