/* Blocking calls under signals that are ignored. Linux drops those, but wakes a traced task for them. */
#pragma once

#include "sockets.h"

struct connection new_socketpair(void);
/* A pty in raw mode: `client` is the slave. */
struct connection new_terminal(int least, int deciseconds);
void set_timeout(int fd, int option, int ms);

/* ignored_signals_transfers.c and ignored_signals_waits.c */
void run_transfers(void);
void run_waits(void);
