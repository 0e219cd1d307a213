#include "emulation/idle.h"

#include <malloc.h>

#include "emulation/folders.h"
#include "emulation/ipc/ipc.h"
#include "emulation/limits/meters.h"
#include "emulation/proxied/proxied.h"
#include "emulation/sandbox.h"
#include "vfs/devices.h"
#include "vfs/quota.h"

#define TICK_MS 5000
/* A server that only looks at a file now and then is quiet too. */
#define MAX_QUIET_REQUESTS 100

static void give_back(struct sandbox *sandbox)
{
	processes_prune(sandbox);
	ipc_prune(sandbox);
	shared_mappings_prune(sandbox);
	folders_release_closed(sandbox);
	proxy_drop_caches(sandbox);
	terminals_prune(&sandbox->vfs);
	quota_prune(&sandbox->vfs);
	vfs_drop_caches(&sandbox->vfs);
	malloc_trim(0);
}

static void on_tick(struct timer *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, idleness.tick);
	struct idleness *idleness = &sandbox->idleness;
	if (sandbox->ended)
		return;
	const bool is_quiet = idleness->requests <= MAX_QUIET_REQUESTS;
	/* It takes two scans to release a record, and both must come after the last request. */
	const bool is_last = idleness->was_quiet && !idleness->requests;
	if (is_quiet)
		guest_files_collect_carefully(sandbox);
	if (is_quiet && idleness->was_quiet)
		give_back(sandbox);
	idleness->requests = 0;
	idleness->was_quiet = is_quiet && !is_last;
	if (!is_last)
		timer_arm(sandbox->reactor, timer, TICK_MS);
}

void idle_note_request(struct sandbox *sandbox)
{
	sandbox->idleness.requests++;
	sandbox->idleness.tick.fire = on_tick;
	timer_arm(sandbox->reactor, &sandbox->idleness.tick, TICK_MS);
}
