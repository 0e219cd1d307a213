#include "emulation/core/events.h"

enum event_kind kind_of_call(int number)
{
	static const int changes[] = {
		SYS_mkdir,     SYS_mkdirat,     SYS_mknod,        SYS_mknodat,      SYS_symlink,
		SYS_symlinkat, SYS_link,        SYS_linkat,       SYS_unlink,       SYS_unlinkat,
		SYS_rmdir,     SYS_rename,      SYS_renameat,     SYS_renameat2,    SYS_chmod,
		SYS_fchmod,    SYS_fchmodat,    __NR_fchmodat2,   SYS_chown,        SYS_lchown,
		SYS_fchown,    SYS_fchownat,    SYS_utime,        SYS_utimes,       SYS_futimesat,
		SYS_utimensat, SYS_truncate,    SYS_bind,         SYS_setxattr,     SYS_lsetxattr,
		SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
	};
	if (number == SYS_openat || number == SYS_open || number == SYS_openat2 || number == SYS_creat)
		return EVENT_OPEN;
	if (number == SYS_execve || number == SYS_execveat)
		return EVENT_EXEC;
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
		if (changes[i] == number)
			return EVENT_CHANGE;
	return EVENT_LOOK;
}

bool call_may_change_file(const struct call *call)
{
	enum event_kind kind = kind_of_call(call->number);
	return kind == EVENT_OPEN || (kind == EVENT_CHANGE && call->number != SYS_bind);
}
