/*
 * The dialer: the broker's process for the network, which serves emulation/net/outside/dialer.h. It goes by
 * its own copy of the rules, and by the answers that it has had from the name server.
 */
#pragma once

#include "emulation/net/outside/dialer.h"
#include "helpers/broker/server.h"

struct dialer {
	struct network *network;
	int grants;
	int rule_mail;
	int spare_fd;              /* given up for the file that comes with new rules */
	struct resolver *resolver; /* made at the first lookup */
	struct answer *answers;
	struct errand *errands;
};

int dialer_fork(struct helper *helper, const struct broker_policy *policy);

/* dialer_rules.c. These only decide. */
int dialer_check(struct dialer *dialer, const struct dialer_request *request);
void dialer_note_answer(struct dialer *dialer, const char *name, const struct ip *addresses, size_t count);
void dialer_forget_answers(struct dialer *dialer);
