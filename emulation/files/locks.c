/*
 * File locks are the host's own. But after a copy-up a file has two bodies, and a lock may be held on either,
 * so the other one is looked at first: the host's processes stay on it, and a guest does until it has been
 * moved (readers/readers.h). Locks on folders are kept here.
 *
 * Continuing is safe: a lock on any file that the guest has open is its own to take, and if it unlocks a
 * placeholder, that only lets one of its own folder descriptors come to mean another.
 */
#include "emulation/files/locks.h"

#include <sys/file.h>

#include "emulation/core/fd/folders.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/postponed.h"
#include "emulation/core/sandbox.h"
#include "emulation/readers/readers.h"
#include "vfs/fs/overlay/overlay.h"

static const struct verdict not_yet = {VERDICT_PARKED, 0};

bool locks_may_lie_elsewhere(struct sandbox *sandbox, const struct guest_file *file)
{
	const struct vfs_node *node = file->node;
	return readers_old_file(sandbox, file->id) >= 0 ||
	       (node->mount->store &&
		(!node->inode || node->inode->record->origin || node->mount->store->is_foreign));
}

static int open_twin(struct sandbox *sandbox, const struct descriptor *descriptor)
{
	const struct guest_file *file = descriptor->file;
	const int old = readers_old_file(sandbox, file_id_of(&descriptor->host));
	if (old >= 0)
		return reopen_fd(old, O_RDONLY | O_NONBLOCK);
	struct vfs_opened twin;
	if (!file || !file->node || !file->node->mount->store)
		return -ENOENT;
	int err = overlay_open_twin(file->node, file_id_of(&descriptor->host), &twin);
	int other;
	return err ?: ASK_HOOKS(file_locks_instead, sandbox, twin, &other) ? other : twin.fd;
}

static bool locks_are_in_place(const struct call *call)
{
	struct descriptor descriptor;
	return !readers_are_moving(sandbox_of(call)) ||
	       descriptor_find_open(call->task, arg_int(call, 0), &descriptor) ||
	       !readers_are_moving_locks(call->task, file_id_of(&descriptor.host));
}

static struct verdict try_flock(struct call *call)
{
	int lock = arg_int(call, 1) & ~LOCK_NB;
	bool waits = !(arg_int(call, 1) & LOCK_NB);
	if (call->task->parked && !locks_are_in_place(call))
		return not_yet;
	struct descriptor descriptor;
	int err = lock == LOCK_SH || lock == LOCK_EX || lock == LOCK_UN
			  ? descriptor_find_open(call->task, arg_int(call, 0), &descriptor)
			  : -EINVAL;
	if (err)
		return reply_error(err);
	struct open_folder *folder = folder_of(&descriptor);
	bool conflicts;
	if (folder) {
		conflicts = lock != LOCK_UN && folder_lock_conflicts(folder, lock);
		folder->locker = call->task->process->pid;
		folder->lock = conflicts || lock == LOCK_UN ? 0 : lock;
	} else {
		AUTO_CLOSE int twin = lock == LOCK_UN ? -1 : open_twin(sandbox_of(call), &descriptor);
		conflicts = twin >= 0 && flock(twin, lock | LOCK_NB) && errno == EWOULDBLOCK;
	}
	if (conflicts)
		return waits ? not_yet : reply_error(-EWOULDBLOCK);
	if (folder)
		return reply_result(0);
	return waits ? reply_continue() : reply_continue_at_once();
}

static struct verdict try_record_lock(struct call *call)
{
	int command = arg_int(call, 1);
	bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
	if (call->task->parked && !locks_are_in_place(call))
		return not_yet;
	struct descriptor descriptor;
	int err = descriptor_find_open(call->task, arg_int(call, 0), &descriptor);
	if (err)
		return reply_error(err);
	AUTO_CLOSE int twin = open_twin(sandbox_of(call), &descriptor);
	struct flock lock;
	if (twin >= 0 && guest_read(call, call->args[2], &lock, sizeof(lock)) == 0 &&
	    lock.l_type != F_UNLCK) {
		lock.l_pid = 0;
		if (fcntl(twin, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
		    lock.l_pid != call->task->process->pid) {
			lock.l_pid =
				task_find(sandbox_of(call), lock.l_pid) ? lock.l_pid : MIN(lock.l_pid, 0);
			if (command == F_GETLK || command == F_OFD_GETLK)
				return reply_result(guest_write(call, call->args[2], &lock, sizeof(lock)));
			return waits ? not_yet : reply_error(-EAGAIN);
		}
	}
	return waits ? reply_continue() : reply_continue_at_once();
}

static struct verdict lock_in_turn(struct call *call, call_handler *attempt)
{
	return locks_are_in_place(call) ? call_try_until_done(call, attempt)
					: call_postpone(call, locks_are_in_place);
}

struct verdict sys_flock(struct call *call)
{
	return lock_in_turn(call, try_flock);
}

struct verdict record_lock(struct call *call)
{
	return lock_in_turn(call, try_record_lock);
}
