/*
 * Gives a child the network rules and limits that it asks for, if its parent has them. This is what makes the
 * error clear. What makes it safe is that each connection is put to the parent's rules too, and that the
 * parent's meters count the child.
 */
#pragma once

#include "emulation/sandbox.h"
#include "supervisor/policy/policy.h"

/* The child has joined its family. Both report what is asked for in excess. */
int ceiling_configure_network(struct sandbox *child, const Trapbox__Policy *policy);
/* `named` has a bit for each limit that must not be lowered silently. */
int ceiling_configure_limits(struct sandbox *child, const Trapbox__Policy *policy, unsigned named);
