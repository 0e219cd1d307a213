/* Which changes an apply is to write, and whether it may. */
#include "base/message.h"
#include "vfs/apply.h"

#define MAX_PATHS_NAMED 20

static bool is_asked_for(const struct change *change, const struct apply_request *request)
{
	return change_is_in_view(change, request->all) &&
	       (!request->paths.count || path_is_below_any(change->path, &request->paths));
}

/* An earlier apply that was cut short may have written or removed it. */
static bool is_known(const struct diff *diff, const char *path)
{
	for (const struct diff_tree *tree = diff->trees; tree; tree = tree->next)
		if (path_below(path, tree->layer->host_path) &&
		    baseline_find(tree->layer, path + tree->top_length, false))
			return true;
	return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int check_path_has_changes(const struct diff *diff, const char *path, bool all)
{
	bool only_with_all = false;
	for (size_t i = 0; i < diff->count; i++) {
		if (!path_below(diff->changes[i].path, path))
			continue;
		if (change_is_in_view(&diff->changes[i], all))
			return 0;
		only_with_all = true;
	}
	if (only_with_all)
		return report_error("%s is ignored, or is git's own; --all applies that too", path);
	return is_known(diff, path) ? 0 : report_error("no change at %s", path);
}

/* A new folder comes with the first thing in it, and an old one goes only with the last. */
static void follow_folders(struct diff *diff, bool *keeps_something)
{
	for (size_t i = diff->count; i--;) {
		struct change *change = &diff->changes[i];
		if (keeps_something[i] && change->kind == CHANGE_DELETED)
			change->selected = false;
		if (change->parent == NO_CHANGE)
			continue;
		struct change *parent = &diff->changes[change->parent];
		if (change->selected && !is_folder(parent->host))
			parent->selected = true;
		if (!change->selected && change_removes_folder(parent))
			keeps_something[change->parent] = true;
	}
}

struct refusal {
	size_t count;
	bool has_conflict, has_risk;
};

static void refuse(struct refusal *refusal, const struct change *change, const char *what, const char *why)
{
	if (refusal->count++ < MAX_PATHS_NAMED)
		notice("%s: %s%s", change->path, what, why);
}

static int report_refusal(const struct refusal *refusal)
{
	if (refusal->count > MAX_PATHS_NAMED)
		notice("and %zu more, which trapbox diff marks", refusal->count - MAX_PATHS_NAMED);
	return report_error("nothing was applied; name the paths that you want%s%s",
			    refusal->has_conflict ? ", or give up the host's version with --overwrite" : "",
			    refusal->has_risk ? ", or read the risky ones and pass --allow-risky PATH" : "");
}

static void report_left_out(const struct diff *diff, const struct apply_request *request)
{
	size_t count = 0;
	for (size_t i = 0; i < diff->count; i++) {
		const struct change *change = &diff->changes[i];
		if (change->left_out && change->listed && is_asked_for(change, request) &&
		    count++ < MAX_PATHS_NAMED)
			notice("%s: left out: %s", change->path, change->left_out);
	}
	if (count > MAX_PATHS_NAMED)
		notice("and %zu more were left out, which trapbox diff marks", count - MAX_PATHS_NAMED);
}

int apply_select(struct diff *diff, const struct apply_request *request)
{
	for (size_t i = 0; i < request->paths.count; i++) {
		int err = check_path_has_changes(diff, request->paths.items[i], request->all);
		if (err)
			return err;
	}
	for (size_t i = 0; i < diff->count; i++)
		diff->changes[i].selected =
			!diff->changes[i].left_out && is_asked_for(&diff->changes[i], request);
	AUTO_FREE bool *keeps_something = xalloc(diff->count);
	follow_folders(diff, keeps_something);

	struct refusal refusal = {0};
	for (size_t i = 0; i < diff->count; i++) {
		const struct change *change = &diff->changes[i];
		if (!change->selected)
			continue;
		if (keeps_something[i])
			refuse(&refusal, change, "replaces a folder that holds ignored files",
			       " (see --all)");
		if (change->conflicts && !request->overwrite) {
			refuse(&refusal, change, "changed on the host meanwhile", "");
			refusal.has_conflict = true;
		}
		if (change->risk && !path_is_below_any(change->path, &request->allowed_risks)) {
			refuse(&refusal, change, "risky: ", change->risk);
			refusal.has_risk = true;
		}
	}
	if (refusal.count)
		return report_refusal(&refusal);
	report_left_out(diff, request);
	return 0;
}
