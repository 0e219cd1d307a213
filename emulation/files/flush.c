/*
 * sync and syncfs. The kernel's would flush every file system of the host. Ours flush those that hold
 * something which outlasts the run, and most runs have none. That can take long, so a helper does it.
 */
#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/sandbox.h"

/* One is under way if more have started than finished. */
struct flushes {
	uint64_t started, finished;
	int helper; /* a pipe that the helper holds open until it is done */
};

SANDBOX_STATE(flushes_of, flushes, flush_part)

struct flush_wait {
	struct parked parked;
	uint64_t number; /* of the first flush that starts after the call */
};

static bool outlasts_run(const struct vfs_mount *mount)
{
	return !mount->read_only && vfs_lasting_fd(mount) >= 0;
}

static _Noreturn void flush_and_exit(const struct vfs *vfs, int done)
{
	int *fds = NULL;
	size_t count = 0;
	APPEND(fds, count) = done;
	const struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount)
		if (outlasts_run(mount))
			APPEND(fds, count) = vfs_lasting_fd(mount);
	close_all_but(fds, count);
	for (size_t i = 0; i < count; i++) {
		AUTO_CLOSE int fd = fds[i] == done ? -1 : reopen_fd(fds[i], O_RDONLY);
		if (fd >= 0)
			syncfs(fd);
	}
	_exit(0);
}

/* The tracer reaps the helper, as it does any child. */
static int start_flush(struct sandbox *sandbox)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	pid_t pid = or_errno(fork());
	if (pid < 0)
		return pid;
	if (pid == 0)
		flush_and_exit(&sandbox->vfs, theirs);
	flushes_of(sandbox)->helper = take_fd(&ours);
	flushes_of(sandbox)->started++;
	return 0;
}

static void forget_helper(struct sandbox *sandbox)
{
	struct flushes *flushes = flushes_of(sandbox);
	if (flushes->started > flushes->finished)
		close(flushes->helper);
	flushes->finished = flushes->started;
}

static struct verdict retry(struct parked *parked)
{
	struct sandbox *sandbox = sandbox_of(&parked->call);
	struct flushes *flushes = flushes_of(sandbox);
	if (flushes->started > flushes->finished && read(flushes->helper, &(char){0}, 1) == 0)
		forget_helper(sandbox);
	if (flushes->finished >= CONTAINER_OF(parked, struct flush_wait, parked)->number)
		return reply_result(0);
	if (flushes->started == flushes->finished && start_flush(sandbox))
		return reply_error(-EIO);
	return (struct verdict){.kind = VERDICT_PARKED};
}

static void release(struct parked *parked)
{
	free(CONTAINER_OF(parked, struct flush_wait, parked));
}

struct verdict sys_sync(struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	bool has_work = false;
	const struct vfs_mount *mount;
	DL_FOREACH(sandbox->vfs.mounts, mount)
		has_work |= outlasts_run(mount);
	if (!has_work)
		return reply_result(0);
	struct flush_wait *wait = NEW(struct flush_wait);
	*wait = (struct flush_wait){{.retry = retry, .release = release, .ignores_signals = true},
				    flushes_of(sandbox)->started + 1};
	return call_park(call, &wait->parked);
}

struct verdict sys_syncfs(struct call *call)
{
	struct descriptor descriptor;
	return descriptor_find_open(call->task, arg_int(call, 0), &descriptor) ? reply_error(-EBADF)
									       : sys_sync(call);
}

struct part flush_part = {
	.sandbox_bytes = sizeof(struct flushes),
	.hooks.sandbox_destroy = forget_helper,
};
