/*
 * The sandbox's network, as the rest of trapbox sees it. It is made at its first use, and the sandbox owns
 * it.
 */
#pragma once

#include "emulation/call.h"

/* The one name server in the guest's /etc/resolv.conf. The supervisor answers for it. */
#define NETWORK_NAME_SERVER "198.18.0.1"

void network_destroy(struct sandbox *sandbox);

/* Answers the SIOC* requests, 0x8900 to 0x89ff. */
struct verdict socket_ioctl(struct call *call);
