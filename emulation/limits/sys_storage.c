/* The calls that take memory or disk in a way that measuring would miss, or would see too late. */
#include <linux/falloc.h>
#include <sys/mman.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/limits/meters.h"
#include "emulation/limits/usage.h"
#include "vfs/core/quota.h"

#define MEMFD_NAME_SIZE 250

struct verdict sys_memfd_create(struct call *call)
{
	struct vfs *vfs = &sandbox_of(call)->vfs;
	const unsigned flags = arg_flags(call, 1);
	char name[MEMFD_NAME_SIZE];
	int length = guest_read_string(call, call->args[0], name, sizeof(name));
	if (length < 0 || (flags & MFD_HUGETLB))
		return reply_error(length == -EFAULT ? -EFAULT : -EINVAL);
	AUTO_CLOSE int created = or_errno(memfd_create(name, flags | MFD_CLOEXEC));
	/* The first description of a memfd is the one kind that a lease overlooks, so the guest gets a
	 * second. */
	int err = created < 0 ? created : vfs->quota ? quota_adopt_memory(vfs, created) : 0;
	return reply_fd(call, err ?: reopen_fd(created, O_RDWR), flags & MFD_CLOEXEC);
}

int limits_admit_growth(struct sandbox *sandbox, const struct vfs_node *node, uint64_t bytes)
{
	if (!sandbox->vfs.quota)
		return 0;
	bool is_memory = !node || node->mount == sandbox->vfs.quota->memory_mount;
	if (is_memory && !memory_meter_admit(sandbox, bytes)) {
		limit_note_refusal(sandbox, LIMIT_MEMORY);
		return -ENOSPC;
	}
	return node ? quota_admit(&sandbox->vfs, bytes) : 0;
}

/* If another thread swaps the descriptor, the next measurement finds the space wherever it went. */
struct verdict sys_fallocate(struct call *call)
{
	const int64_t offset = (int64_t)call->args[2], length = (int64_t)call->args[3];
	const int frees_or_moves = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE;
	struct descriptor descriptor;
	if (!sandbox_of(call)->vfs.quota || (arg_int(call, 1) & frees_or_moves) || offset < 0 ||
	    length <= 0 || length > INT64_MAX - offset ||
	    descriptor_find_open(call->task, arg_int(call, 0), &descriptor) ||
	    !S_ISREG(descriptor.host.st_mode))
		return reply_continue_at_once();
	/* Some of the range may be allocated already. */
	int64_t overlap = MIN(MAX(descriptor.host.st_size - offset, 0), descriptor.host.st_blocks * 512);
	int err = limits_admit_growth(sandbox_of(call), descriptor.file ? descriptor.file->node : NULL,
				      length - MIN(overlap, length));
	const bool cannot_write =
		err && (descriptor_flags(call->task, arg_int(call, 0)) & O_ACCMODE) == O_RDONLY;
	return err ? reply_error(cannot_write ? -EBADF : err) : reply_continue_at_once();
}
