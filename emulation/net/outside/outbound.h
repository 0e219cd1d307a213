/* A guest's TCP connection to the outside. Its handshake is held until the real one is made, and then a relay
 * takes over. */
#pragma once

#include "emulation/net/socket.h"

/* For a bound socket. After an error nothing has been done. Otherwise tcp.h is told how it ends, perhaps at
 * once. */
int outbound_start(const struct call *call, struct socket *socket, struct endpoint destination);
/* Takes any socket. */
void outbound_cancel(struct socket *socket);
/* A connection that is under way is judged again when it has been made. */
void outbound_note_new_rules(struct socket *socket, bool refuses_all);
