#include "emulation/exec/noexec.h"

#include <sys/statvfs.h>

#include "emulation/core/sandbox.h"
#include "emulation/exec/refusal.h"
#include "vfs/core/lower.h"

int noexec_check_program(const struct task *task, struct vfs_node *node, int fd)
{
	struct statfs mount;
	if (fstatfs(fd, &mount) || !(mount.f_flags & ST_NOEXEC))
		return 0;
	return refuse_program(task, node, -EACCES,
			      lower_source(node)->inode ? "the state directory is on a noexec mount; set "
							  "TRAPBOX_STATE to a folder that is not"
							: "the host has it on a noexec mount");
}

/* By its name, and with the flags that a dynamic linker gives. */
void noexec_note_open(struct task *task, struct vfs_node *node, struct vfs_opened opened, int flags)
{
	if (is_name_of_library(node->name) && (flags & ~KERNEL_O_LARGEFILE) == (O_RDONLY | O_CLOEXEC) &&
	    vfs_type(node) == S_IFREG)
		noexec_check_program(task, node, opened.fd);
}
