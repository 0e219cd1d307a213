/* The gateway's messages to the supervisor, which wait here while its socket is full. */
#pragma once

#include "base/buffer.h"
#include "base/gateway.h"

struct reports {
	struct buffer queue; /* each message after its length */
};

void reports_add(struct reports *reports, struct gateway_report report, const char *text);
/* Sends what the socket takes. Fails only if the supervisor has gone. */
int reports_send(struct reports *reports, int socket);
/* While they are, no request is judged. */
bool reports_are_backed_up(const struct reports *reports);
