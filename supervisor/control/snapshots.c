/* Snapshots of a sandbox that is running. No guest's call is served meanwhile, so no name can change. */
#include "supervisor/state/snapshots.h"
#include "base/message.h"
#include "supervisor/control/handlers.h"

#define SNAPSHOTS_A_FRAME 2048

static struct snapshot_owner owner_of(const struct control_call *call)
{
	const struct state *state = call->server->state;
	return (struct snapshot_owner){state->name, state->changes, &call->server->sandbox->vfs,
				       call->server->sandbox};
}

static Trapbox__Snapshot *describe(const struct control_call *call, const struct snapshot *snapshot)
{
	Trapbox__Snapshot *message = NEW(Trapbox__Snapshot);
	*message = *MESSAGE(Snapshot, snapshot, .tag = xstrdup(snapshot->tag),
			    .source = snapshot_source(call->server->state, snapshot->tag),
			    .time_us = snapshot->taken.tv_sec * 1000000 + snapshot->taken.tv_nsec / 1000);
	return message;
}

int handle_snapshot(struct control_call *call, const Trapbox__Request *request)
{
	const struct snapshot_owner owner = owner_of(call);
	const char *asked = request->snapshot->tag;
	AUTO_FREE char *tag = *asked ? xstrdup(asked) : snapshot_tag_choose(owner.store);
	struct snapshot snapshot = {.tag = tag};
	int err = owner_take_snapshot(&owner, tag) ?: snapshot_find(owner.store->top, tag, &snapshot);
	if (err)
		return err;
	AUTO_MESSAGE Trapbox__Snapshot *message = describe(call, &snapshot);
	return call_finish(call, RESPONSE(SNAPSHOT, snapshot, message));
}

int handle_restore(struct control_call *call, const Trapbox__Request *request)
{
	const struct snapshot_owner owner = owner_of(call);
	const int err = owner_restore(&owner, request->restore->tag);
	if (err)
		return err;
	folder_watches_start_afresh(call->server);
	return call_done(call);
}

int handle_remove_snapshot(struct control_call *call, const Trapbox__Request *request)
{
	const struct snapshot_owner owner = owner_of(call);
	return owner_remove_snapshot(&owner, request->remove_snapshot->tag) ?: call_done(call);
}

int handle_list_snapshots(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	AUTO_SNAPSHOTS struct snapshots snapshots = {0};
	int err = snapshots_list(owner_of(call).store->top, &snapshots);
	if (err)
		return report_errno(err, "listing the snapshots");
	size_t next = 0;
	do {
		AUTO_MESSAGE Trapbox__Snapshots *batch = NEW(Trapbox__Snapshots);
		trapbox__snapshots__init(batch);
		for (; next < snapshots.count && batch->n_snapshots < SNAPSHOTS_A_FRAME; next++)
			if (state_name_is_valid(snapshots.items[next].tag))
				APPEND(batch->snapshots, batch->n_snapshots) =
					describe(call, &snapshots.items[next]);
		if (next == snapshots.count)
			call_finish(call, RESPONSE(SNAPSHOTS, snapshots, batch));
		else
			call_send(call, RESPONSE(SNAPSHOTS, snapshots, batch));
	} while (next < snapshots.count);
	return 0;
}
