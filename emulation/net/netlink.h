/* Routing netlink, for reading: the interfaces, their addresses and the routes. Nothing in it ever changes.
 */
#pragma once

#include "emulation/net/socket.h"

int netlink_bind(struct socket *socket, const struct socket_address *address);
/* Only the kernel, port 0, can be sent to. */
int netlink_check_peer(const struct socket_address *address);
/* See hooks.h. */
int netlink_notice(struct sandbox *sandbox, struct file_id id, const void *bytes, size_t size);
/* Answers the requests in one datagram. */
int netlink_serve(struct socket *socket, const void *data, size_t size);
