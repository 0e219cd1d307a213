#include "base/features.h"

#include "base/message.h"

static const char *const names[FEATURE_COUNT] = {
	[FEATURE_LANDLOCK] = "landlock",
	[FEATURE_IO_URING] = "io_uring",
	[FEATURE_SYNC_WAKE] = "sync_wake",
	[FEATURE_OPENAT2] = "openat2",
};

static bool disabled[FEATURE_COUNT];

int features_load(void)
{
	AUTO_FREE char *list = xstrdup(getenv("TRAPBOX_DISABLE") ?: "");
	char *rest;
	for (char *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
		enum feature feature = 0;
		while (feature < FEATURE_COUNT && !streq(name, names[feature]))
			feature++;
		if (feature == FEATURE_COUNT)
			return report_error(
				"TRAPBOX_DISABLE: '%s' is none of landlock, io_uring, sync_wake, openat2",
				name);
		disabled[feature] = true;
	}
	return 0;
}

bool feature_allowed(enum feature feature)
{
	return !disabled[feature];
}

void feature_disable(enum feature feature)
{
	disabled[feature] = true;
}

const char *feature_name(enum feature feature)
{
	return names[feature];
}
