#include "supervisor/landlock.h"

#include "base/base.h"
#include "base/features.h"

int landlock_version(void)
{
	if (!feature_allowed(FEATURE_LANDLOCK))
		return 0;
	int version = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	if (version <= 0)
		feature_disable(FEATURE_LANDLOCK);
	return MAX(version, 0);
}

static uint64_t file_rights_of(int version)
{
	uint64_t rights = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
	if (version >= 2)
		rights |= LANDLOCK_ACCESS_FS_REFER;
	if (version >= 3)
		rights |= LANDLOCK_ACCESS_FS_TRUNCATE;
	if (version >= 5)
		rights |= LANDLOCK_ACCESS_FS_IOCTL_DEV;
	return rights;
}

int landlock_deny_all(void)
{
	int version = landlock_version();
	if (!version)
		return 0;
	struct landlock_ruleset handled = {
		.handled_access_fs = file_rights_of(version),
		.handled_access_net =
			version >= 4 ? LANDLOCK_ACCESS_NET_BIND_TCP | LANDLOCK_ACCESS_NET_CONNECT_TCP : 0,
		.scoped = version >= 6 ? LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | LANDLOCK_SCOPE_SIGNAL : 0,
	};
	AUTO_CLOSE int ruleset = or_errno(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0));
	return ruleset < 0 ? ruleset : or_errno(syscall(SYS_landlock_restrict_self, ruleset, 0));
}
