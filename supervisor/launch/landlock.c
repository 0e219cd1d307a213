#include "supervisor/launch/landlock.h"

#include <sys/stat.h>

#include "base/features.h"

#define RIGHTS_OF_A_FILE                                                                             \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | \
	 LANDLOCK_ACCESS_FS_TRUNCATE | LANDLOCK_ACCESS_FS_IOCTL_DEV | LANDLOCK_ACCESS_FS_RESOLVE_UNIX)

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
	if (version >= 9)
		rights |= LANDLOCK_ACCESS_FS_RESOLVE_UNIX;
	return rights;
}

int landlock_begin(struct landlock_rules *rules, uint64_t denied_tcp, uint64_t scopes)
{
	int version = landlock_version();
	struct landlock_ruleset handled = {
		.handled_access_fs = file_rights_of(version),
		.handled_access_net = version >= 4 ? denied_tcp : 0,
		.scoped = version >= 6 ? scopes : 0,
	};
	rules->file_rights = handled.handled_access_fs;
	rules->tcp_rights = handled.handled_access_net;
	rules->fd = or_errno(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0));
	return MIN(rules->fd, 0);
}

int landlock_grant(const struct landlock_rules *rules, int fd, uint64_t rights)
{
	struct stat st;
	if (fstat(fd, &st))
		return or_errno(-1);
	struct landlock_path_beneath_attr rule = {
		.allowed_access =
			rights & rules->file_rights & (S_ISDIR(st.st_mode) ? UINT64_MAX : RIGHTS_OF_A_FILE),
		.parent_fd = fd,
	};
	if (!rule.allowed_access)
		return 0;
	int err = or_errno(syscall(SYS_landlock_add_rule, rules->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
	/* A pipe or a memfd, which Landlock leaves alone. */
	return err == -EBADFD ? 0 : err;
}

int landlock_grant_port(const struct landlock_rules *rules, uint16_t port)
{
	struct landlock_port_rule rule = {rules->tcp_rights, port};
	return rule.allowed_access
		       ? or_errno(syscall(SYS_landlock_add_rule, rules->fd, LANDLOCK_RULE_FOR_PORT, &rule, 0))
		       : 0;
}

int landlock_enter(const struct landlock_rules *rules)
{
	return or_errno(syscall(SYS_landlock_restrict_self, rules->fd, 0));
}
