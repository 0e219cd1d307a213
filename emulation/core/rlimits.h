/*
 * Resource limits. The kernel keeps and enforces them, but three are not what the guest is shown:
 *
 *   RLIMIT_CORE    stays 1, the one value at which Linux writes a core neither to a file nor to a program.
 *   RLIMIT_AS      is higher by the size of the loader, which is no part of the program.
 *   RLIMIT_NOFILE  keeps its hard limit, since the loader needs descriptors and a real exec does not.
 *
 * A guest's hard limit on those is enforced here. One that the policy or the host sets is the kernel's.
 */
#pragma once

#include <sys/resource.h>

struct task;

/* What the process or an ancestor has asked for. */
struct shown_rlimits {
	struct rlimit core, address_space, files;
};

#define NO_RLIMIT                            \
	{                                    \
		RLIM_INFINITY, RLIM_INFINITY \
	}
#define FIRST_SHOWN_RLIMITS ((struct shown_rlimits){{0, RLIM_INFINITY}, NO_RLIMIT, NO_RLIMIT})

/* As prlimit(2), on what the guest sees. `new` may be NULL. */
int rlimit_swap(const struct task *task, int resource, const struct rlimit *new, struct rlimit *old);
/* The same for a process whose real limit is known, and which may be a zombie. */
struct rlimit rlimit_as_shown(const struct shown_rlimits *shown, int resource, struct rlimit real);
