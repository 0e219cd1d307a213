/* The table of system calls in syscalls.def, as data. The filter, the dispatcher and the docs all read it. */
#pragma once

#include "base/base.h"

#define SYSCALL_LIMIT 512
/* In stream_calls.def. */
#define ANY_COMMAND (-1)
#define IF_REOPENED (-2)

#define ALLOWED_CLONE_FLAGS                                                                        \
	(CSIGNAL | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_PIDFD | CLONE_VFORK | \
	 CLONE_PARENT | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |        \
	 CLONE_CHILD_CLEARTID | CLONE_DETACHED | CLONE_CHILD_SETTID | CLONE_IO)

/* Holds if `(args[index] & mask) == value`. A mask of 0 ends the list. */
struct register_test {
	unsigned index;
	uint64_t mask, value;
};

/* The kernel ignores the upper half of an int argument, so we do too. */
#define INT_IS(index, value)                         \
	{                                            \
		index, UINT32_MAX, (uint32_t)(value) \
	}
#define IS_ZERO(index)               \
	{                            \
		index, UINT64_MAX, 0 \
	}
#define HAS_ONLY(index, bits)                            \
	{                                                \
		index, UINT32_MAX & ~(uint64_t)(bits), 0 \
	}

/* A call passes if all tests of one rule hold. A list of rules ends with an empty one. */
struct pass_rule {
	struct register_test tests[4];
};

enum treatment {
	TREAT_UNKNOWN,
	TREAT_PASS,
	TREAT_TRAP,
	TREAT_TRACE,
	TREAT_FAIL,
};

struct syscall_entry { // NOLINT(clang-analyzer-optin.performance.Padding)
	const char *name;
	enum treatment treatment;           /* of a call that no rule lets pass */
	const struct pass_rule *pass_rules; /* may be NULL */
	int error;
	const char *note;
};

/* Never NULL. */
const struct syscall_entry *syscall_entry(int number);
/* The same with --io proxied. */
const struct syscall_entry *proxied_syscall_entry(int number);
/* What the filter does with this call. */
enum treatment syscall_treatment(int number, const uint64_t args[6], bool proxied);
