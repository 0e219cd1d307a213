/* Socket options that are names or structures. Each takes the value from a call of setsockopt. */
#pragma once

#include "emulation/net/socket.h"

#define CONGESTION_NAME_SIZE 16

/* SO_BINDTODEVICE and SO_BINDTOIFINDEX. */
int socket_set_device(const struct call *call, struct socket *socket);
int socket_set_congestion(const struct call *call, struct socket *socket);
/* Joins or leaves a multicast group. That only has to be remembered. */
int socket_set_membership(const struct call *call, struct socket *socket, bool joins);
