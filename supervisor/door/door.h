/*
 * The door: a process that stands between a long-lived sandbox and its clients. It is forked before the
 * confinement, reads all that clients send, and passes that on to the supervisor through a pipe for each. So
 * it alone knows what a client has asked, and it is the one that carries out an Apply, or lets an
 * Update widen anything.
 *
 * It ends when its socket to the supervisor closes, and the sandbox ends when it does.
 */
#pragma once

#include "base/helper.h"
#include "supervisor/policy/policy.h"

int door_start(struct helper *door);
/* Hands over the owner's input, and its output too if that could be read from. Pipes take their places. */
int door_take_owner(const struct helper *door, int *in_fd, int *out_fd);
/* Before any guest runs: the policy that updates start from. */
int door_tell_policy(int door_fd, const Trapbox__Policy *policy, bool has_dialer);
/* The dialer's end of helpers/broker/rule_mail.h, or -1. Only the broker may keep it. */
int door_take_rule_mail(void);
bool door_has_gone(const struct helper *door);
/* Once the sandbox's lock is free. Returns when the door has removed one that has --rm. Responses still pass.
 */
void door_close(const struct helper *door);
