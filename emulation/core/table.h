/* The table of system calls in syscalls.def, as data. The filter, the dispatcher and the docs all read it. */
#pragma once

#include "base/base.h"

/* In stream_calls.def. */
#define ANY_COMMAND (-1)
#define IF_REOPENED (-2)

/* Giving up memory traps from this size on. */
#define LARGE_RELEASE_BYTES (1ULL << 20)
/* In the second register of an exit_group that passes: the launch may fail before anyone listens. */
#define EXIT_BEFORE_LISTENING 0x6c61756e6368ULL
/*
 * No send may reach the kernel with these, whatever socket it seems to be on. Out-of-band data on Unix
 * sockets has had a run of exploitable bugs. With MSG_FASTOPEN, the kernel would connect a TCP socket to the
 * guest's address.
 */
#define REFUSED_SEND_FLAGS (MSG_OOB | MSG_FASTOPEN)

#define ALLOWED_MAP_FLAGS                                                                            \
	(MAP_TYPE | MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_ANONYMOUS | MAP_BELOW_2G | MAP_GROWSDOWN | \
	 MAP_STACK | MAP_DENYWRITE | MAP_EXECUTABLE | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK)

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
	int error;                          /* of a FAIL line, or of a call that may not run */
	const char *note;
	bool continues;          /* its handler may have the kernel run it */
	bool passes_if_approved; /* see guest/approved.h */
	bool is_x86_only;
	const char *runs_as; /* the call that a REWRITE line becomes */
};

/* The lines of syscalls.def and of strict.def, with those for calls that this architecture lacks. */
extern const struct syscall_entry usual_calls[ROW_LIMIT], strict_calls[ROW_LIMIT];

/* Never NULL. */
const struct syscall_entry *syscall_entry(int number);
/* The same, where the lines of `replaced` that have a name take the place of the table's. It may be NULL. */
const struct syscall_entry *syscall_entry_with(const struct syscall_entry *replaced, int number);
/* What the filter does with this call. */
enum treatment syscall_treatment(const struct syscall_entry *replaced, int number, const uint64_t args[6]);
/* Whether the supervisor may have the kernel run this call in a guest's task. Each transport asks. */
bool syscall_may_run(const struct syscall_entry *replaced, int number, const uint64_t args[6]);
/* Whether the kernel runs it in a guest's task with any arguments, by any way. */
bool syscall_reaches_kernel(const struct syscall_entry *entry);
