/* What the files of this folder share. */
#pragma once

#include "emulation/core/parts.h"
#include "emulation/net/outside/egress.h"
#include "supervisor/gateway/process.h"
#include "supervisor/view/trust.h"

/* A sandbox's, if its tree has a gateway. */
struct gateway_client {
	struct sandbox *sandbox;
	struct view *view;
	bool is_long_lived;
	struct strings secrets, stand_ins;
	char *authority; /* its own CA's certificate, or empty */
	struct trust trust;

	struct handed_connection *connections; /* traffic.c */
	struct request_question *questions;
	struct timer question_timer;
};

SANDBOX_STATE(gateway_client_of, gateway_client, gateway_part)

static inline uint32_t number_at_gateway(const struct sandbox *sandbox)
{
	return sandbox ? sandbox->number + 1 : 0;
}

/* traffic.c */
void traffic_listen(struct sandbox *outermost);
int traffic_hand_over(struct network *network, int guest_fd, int host_fd, const struct route *route);
void traffic_cut_disallowed(struct gateway_client *client);
void traffic_forget(struct gateway_client *client);
