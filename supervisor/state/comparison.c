/* The diff that a user has asked for. */
#include "base/message.h"
#include "supervisor/state/review.h"
#include "supervisor/state/snapshots.h"
#include "vfs/review/image/paths.h"
#include "vfs/store/open.h"

static int read_snapshot(struct store *snapshot, const struct store *store, const char *tag)
{
	int err = snapshot_tag_check(tag) ?: store_open(snapshot, store->path, STORE_UNREAD);
	if (err)
		return err;
	AUTO_FREE char *inherited = xprintf(FORKED_FROM "%s", tag);
	err = snapshot_read(snapshot, tag);
	err = err == -ENOENT ? snapshot_read(snapshot, inherited) : err;
	if (err == -ENOENT)
		report_error("there is no snapshot %s", tag);
	return err;
}

int comparison_make(struct comparison *comparison, const struct diff_scope *scope,
		    struct diff_request *request)
{
	*comparison = (struct comparison){0};
	struct diff_scope wanted = *scope;
	wanted.since = request->since ? &comparison->snapshot : NULL;
	int err = request->since ? read_snapshot(wanted.since, scope->store, request->since) : 0;
	err = err ?: diff_compute(&comparison->diff, &wanted);
	if (err)
		return err;
	image_resolve_paths(scope->store, &request->paths);
	diff_ask_for(&comparison->diff, &request->paths);
	diff_open_projects(&comparison->diff, &request->paths);
	return diff_check_image_paths(&comparison->diff, &request->paths);
}

void comparison_free(struct comparison *comparison)
{
	diff_free(&comparison->diff);
	store_close(&comparison->snapshot);
}
