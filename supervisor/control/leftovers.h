/*
 * The output pipes of commands that have ended, while a process that they left still holds them. What comes
 * is dropped, so that a server started with `&` neither blocks nor dies of SIGPIPE at its next line of log.
 */
#pragma once

#include "supervisor/control/calls.h"

/* Past this the oldest is closed. */
#define MAX_LEFTOVER_PIPES 512

/* Takes over `fd`, which is non-blocking. False if nobody was left to write to it. */
bool leftovers_adopt(struct control_server *server, int fd);
void leftovers_close(struct control_server *server);
