/*
 * The Policy message, and what can be done to one without knowing its fields by name.
 *
 * A policy owns all that it points to. One that was "given" holds only what the user said; the level fills in
 * the rest to make the "effective" one.
 */
#pragma once

#include "base/buffer.h"
#include "proto/policy.pb-c.h"

#define POLICY_UNLIMITED UINT64_MAX
/* Of a user who is given by name. */
#define POLICY_UNKNOWN_ID UINT32_MAX
/* Of each list. */
#define POLICY_MAX_ITEMS 4096

#define LEVEL_STRICT TRAPBOX__POLICY__LEVEL__STRICT
#define LEVEL_STANDARD TRAPBOX__POLICY__LEVEL__STANDARD
#define LEVEL_LIGHT TRAPBOX__POLICY__LEVEL__LIGHT
#define LEVEL_MINIMAL TRAPBOX__POLICY__LEVEL__MINIMAL

/* One value of any field. Which member counts follows from the field's type. */
struct policy_value {
	uint64_t number; /* also a bool or an enum */
	const char *text;
	const ProtobufCMessage *message;
};

Trapbox__Policy *policy_new(void);
Trapbox__Policy *policy_copy(const Trapbox__Policy *policy);
void policy_free(Trapbox__Policy **policy);
#define AUTO_POLICY CLEANUP(policy_free)

/* How many values the field has: 0 or 1 unless it is a list. */
size_t policy_count(const Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field);
struct policy_value policy_get(const Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field,
			       size_t index);
/* Copies the value in. It replaces a single one, or joins a list; a mount replaces any at its guest path. */
void policy_put(Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field, struct policy_value value);
void policy_remove(Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field, size_t index);
/* Puts every value of `later`. */
void policy_merge(Trapbox__Policy *policy, const Trapbox__Policy *later);

/* levels.c: the level's settings, with the given ones on top. */
Trapbox__Policy *policy_effective(const Trapbox__Policy *given);
/* What a kept sandbox stores: no value of a variable, and nothing that is about one run only. */
Trapbox__Policy *policy_for_keeping(const Trapbox__Policy *policy);
