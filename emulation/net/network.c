#include "emulation/net/network.h"

call_handler sys_socketpair;

void network_destroy(UNUSED struct sandbox *sandbox)
{
}

struct verdict socket_ioctl(UNUSED struct call *call)
{
	return reply_error(-ENOTTY);
}

struct verdict sys_socketpair(UNUSED struct call *call)
{
	return reply_error(-EOPNOTSUPP);
}
