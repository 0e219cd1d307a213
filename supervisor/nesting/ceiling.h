/*
 * Gives a child the network rules and limits that it asks for, if its parent has them. This is what makes the
 * error clear. What makes it safe is that each connection is put to the parent's rules too, and that the
 * parent's meters count the child.
 */
#pragma once

#include "emulation/core/sandbox.h"
#include "emulation/net/network.h"
#include "supervisor/nesting/protocol.h"
#include "supervisor/policy/policy.h"

/* The child has joined its family. Each reports what is asked for in excess. */
int ceiling_check_user(const struct sandbox *child, const struct vfs_user *asker, bool has_image);
/* Rules that the user has not named come to what the parent's leave of them, with no error. */
int ceiling_configure_network(struct sandbox *child, const Trapbox__ChildRequest *request);
/* `named` has a bit for each limit that must not be lowered silently. */
int ceiling_configure_limits(struct sandbox *child, const Trapbox__Policy *policy, unsigned named);
/* For an update, which it does not carry out. Fills in the child's own rules. */
int ceiling_check_change(const struct sandbox *child, const Trapbox__PolicyChange *change,
			 struct egress_config *egress);
