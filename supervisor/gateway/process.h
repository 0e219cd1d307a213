/*
 * The one gateway of a tree of sandboxes (base/gateway.h). It is started before the confinement, or by the
 * door for an update. It is never started again: the secrets are gone with it.
 */
#pragma once

#include "base/buffer.h"
#include "base/gateway.h"
#include "base/helper.h"
#include "base/reactor.h"

/* It gets this process's environment. Reports what fails. */
int gateway_process_start(void);
/* The same in two halves: the door forks it, and the supervisor takes over its socket. */
int gateway_process_fork(struct helper *helper);
void gateway_process_adopt(int socket);
bool gateway_process_was_started(void);
bool gateway_process_has_gone(void);
/* `hear` gets each report that answers no order, and NULL once if the gateway has gone. */
void gateway_process_listen(struct reactor *reactor,
			    void (*hear)(const struct gateway_report *report, const char *text));
/* Its connections end with it. Does nothing unless it was started. */
void gateway_process_stop(void);

/* ENETDOWN if it has gone. One that takes no order for some seconds counts as gone. */
int gateway_send(struct gateway_order order, const char *text, const int *fds, size_t fd_count);
/* Waits for the answer to GATEWAY_RULES. EINVAL if that is GATEWAY_FAILED. */
int gateway_await_answer(struct buffer *text);
