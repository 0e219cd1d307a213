/*
 * The guest's name server. A name that the rules allow gets the address that stands for it, once the upstream
 * server has said that it exists. Any other gets NXDOMAIN, and goes no further. No guest message is
 * forwarded.
 */
#pragma once

#include "emulation/net/socket.h"

void dns_serve_datagram(struct socket *socket, const void *data, size_t size);
/* Takes over `fd`, the far end of a TCP connection. */
void dns_serve_stream(struct network *network, int fd, pid_t pid);
void dns_service_destroy(struct network *network);
