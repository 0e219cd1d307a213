/*
 * The process that runs --ask's command. It is started before the supervisor confines itself, so that the
 * command has the user's own rights, and it is not our child, so that the tracer never waits for it.
 */
#pragma once

#include <sys/types.h>

#define MAX_QUESTION_BYTES 65536
#define ASK_TIMEOUT_MS (120 * 1000)

/*
 * Returns a socket. Each message sent on it is the command's stdin, and is answered by one byte, which is 1
 * to grant. Closing it ends the asker and any command that is still running.
 */
int asker_start(const char *command, mode_t caller_umask);
/* A socket that brings a struct net_rule for each connection that the user allows, or -1. Only the broker may
 * keep it. */
int asker_take_grants(void);
