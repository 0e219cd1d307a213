/* Finds out what the host can do by trying it. What cannot be undone is tried in a child process. */
#pragma once

#include "base/base.h"
#include "base/features.h"

struct probe {
	const char *name;
	const char *purpose;
	/* Returns a negative errno, or else 0 or the version of the feature. */
	int (*run)(void);
	/* What to change, or what is lost without it, given that error. */
	const char *(*advice)(int err);
};

/* Whether a seccomp listener can be had, with all that we ask of it. */
int probe_listener(void);

/* Without any one of these no sandbox runs. Ends with a row that has no name. */
extern const struct probe required_probes[];
extern const struct probe feature_probes[FEATURE_COUNT];
/* Needed only to run on a terminal, or to make one. */
extern const struct probe pty_probe;
/* Without these, only the host's other programs run. Ends with a row that has no name. */
extern const struct probe folder_probes[];
