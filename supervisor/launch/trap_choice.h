/* Which transport brings the TRAP lines to the supervisor on this host, and why. */
#pragma once

#include "base/base.h"

enum trap {
	TRAP_ANY,
	TRAP_NOTIFY,
	TRAP_PTRACE,
};

struct trap_choice {
	enum trap trap; /* TRAP_ANY if the one that was wanted cannot be had */
	char reason[256];
};

/* May start child processes, and reaps them. */
struct trap_choice trap_choose(enum trap wanted);
const char *trap_name(enum trap trap);
