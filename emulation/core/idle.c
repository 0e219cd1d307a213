#include "emulation/core/idle.h"

#include <malloc.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/sandbox.h"
#include "vfs/core/quota.h"
#include "vfs/fs/devices/devices.h"

#define TICK_MS 5000
/* A server that only looks at a file now and then is quiet too. */
#define MAX_QUIET_REQUESTS 100

struct idleness {
	struct sandbox *sandbox;
	struct timer tick;
	unsigned requests; /* since the last tick */
	bool was_quiet;
};

SANDBOX_STATE(idleness_of, idleness, idle_part)

static void give_back(struct sandbox *sandbox)
{
	processes_prune(sandbox);
	CALL_HOOKS(sandbox_idle, sandbox);
	terminals_prune(&sandbox->vfs);
	quota_prune(&sandbox->vfs);
	vfs_drop_caches(&sandbox->vfs);
	malloc_trim(0);
}

static void on_tick(struct timer *timer)
{
	struct idleness *idleness = CONTAINER_OF(timer, struct idleness, tick);
	struct sandbox *sandbox = idleness->sandbox;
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
	idleness_of(sandbox)->requests++;
	timer_arm(sandbox->reactor, &idleness_of(sandbox)->tick, TICK_MS);
}

static void init(struct sandbox *sandbox)
{
	*idleness_of(sandbox) = (struct idleness){sandbox, .tick.fire = on_tick};
}

static void destroy(struct sandbox *sandbox)
{
	timer_disarm(sandbox->reactor, &idleness_of(sandbox)->tick);
}

struct part idle_part = {
	.sandbox_bytes = sizeof(struct idleness),
	.hooks.sandbox_init = init,
	.hooks.sandbox_destroy = destroy,
};
