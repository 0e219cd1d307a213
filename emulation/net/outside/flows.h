/* UDP to the outside. Each peer of a guest's socket has a connected socket of the host's, so only it is
 * heard. */
#pragma once

#include "emulation/net/socket.h"

/* Past this, the peer least recently sent to is forgotten. */
#define MAX_FLOWS_OF_SOCKET 64

/* For connect, which sends nothing. */
int flow_check(struct socket *socket, struct endpoint destination);
int flow_send(struct socket *socket, struct endpoint destination, const void *data, size_t size);
void flows_close(struct socket *socket);
/* Ends those that the rules no longer allow. The socket may be of any kind. */
void flows_cut_refused(struct socket *socket, bool refuses_all);
