#include "emulation/sandbox.h"

#include <time.h>

#include "emulation/descriptors.h"
#include "emulation/fast/fast_path.h"
#include "emulation/folders.h"
#include "emulation/inotify.h"
#include "emulation/ipc/ipc.h"
#include "emulation/jobs.h"
#include "emulation/net/network.h"
#include "emulation/procfs/names.h"
#include "emulation/proxied/proxied.h"
#include "emulation/readers/readers.h"
#include "emulation/stats.h"
#include "vfs/devices.h"
#include "vfs/fs/host/host.h"

void sandbox_init(struct sandbox *sandbox, struct reactor *reactor, int run_fd, uid_t uid, gid_t gid)
{
	*sandbox = (struct sandbox){.reactor = reactor, .uid = uid, .gid = gid};
	clock_gettime(CLOCK_BOOTTIME, &sandbox->started);
	vfs_init(&sandbox->vfs, &host_lower, run_fd);
	sandbox->vfs.reactor = reactor;
	sandbox->vfs.on_new_contents = readers_follow;
}

void sandbox_destroy(struct sandbox *sandbox)
{
	while (sandbox->tasks)
		task_end(sandbox->tasks);
	HASH_FREE_ALL(sandbox->processes, free);
	timer_disarm(sandbox->reactor, &sandbox->parked_tick);
	timer_disarm(sandbox->reactor, &sandbox->idleness.tick);
	timer_disarm(sandbox->reactor, &sandbox->leftovers.wait.timer);
	readers_destroy(sandbox);
	jobs_destroy(sandbox);
	flushes_destroy(&sandbox->flushes);
	fast_path_destroy(sandbox);
	guest_files_destroy(sandbox);
	proxy_destroy(sandbox);
	network_destroy(sandbox);
	ipc_destroy(sandbox);
	inotify_destroy(sandbox);
	written_names_destroy(sandbox);
	folders_destroy(sandbox);
	stats_destroy(sandbox);
	free(TAKE(sandbox->extra_traps));
	terminals_destroy(&sandbox->vfs);
	vfs_destroy(&sandbox->vfs);
}

void sandbox_end(struct sandbox *sandbox, int exit_status)
{
	if (!sandbox->ended)
		sandbox->exit_status = exit_status;
	sandbox->ended = true;
	family_note_change(sandbox);
	for (struct sandbox *child = sandbox->family.children; child; child = child->family.next)
		sandbox_end(child, EXIT_TRAPBOX_ERROR);
}
