/* The optional kernel features. Each is probed where it is used; TRAPBOX_DISABLE turns any of them off. */
#pragma once

#include <stdbool.h>

enum feature {
	FEATURE_LANDLOCK,
	FEATURE_IO_URING,
	FEATURE_SYNC_WAKE,
	FEATURE_OPENAT2,
	FEATURE_COUNT,
};

/* Reads TRAPBOX_DISABLE, and reports a name that it does not know. */
int features_load(void);
bool feature_allowed(enum feature feature);
/* For a feature that turned out to be missing, so that it is not tried again. */
void feature_disable(enum feature feature);
const char *feature_name(enum feature feature);
