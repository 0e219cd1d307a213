/*
 * How the dialer gets new rules: from the door, which has them from a client, on a socket of which the
 * supervisor holds neither end. Only the newest rules wait there, since the dialer may not have started.
 */
#pragma once

#include "emulation/net/network.h"

/* `receiver` is a copy of the dialer's end. After a failure the dialer may lack earlier rules too. */
int rule_mail_send(int sender, int receiver, const struct egress_config *config);
/* EAGAIN if there are none, and EPIPE if the door has gone. It fills in no proxy. */
int rule_mail_receive(int receiver, struct egress_config *config);
