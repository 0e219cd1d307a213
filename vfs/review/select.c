/* Which changes an apply is to write, and whether it may. */
#include "base/message.h"
#include "vfs/git/merge/bookkeeping.h"
#include "vfs/review/git_refs.h"
#include "vfs/review/plan.h"
#include "vfs/store/moves.h"

#define MAX_PATHS_NAMED 20

/* An earlier apply that was cut short may have written or removed it. */
static int check_path_has_changes(const struct plan *plan, const char *path)
{
	const struct diff *diff = &plan->diff;
	bool only_with_all = false, is_known = false;
	FOR_EACH_TREE(tree, diff)
		for (size_t i, end = diff_range(diff, tree, path, &i); i < end; i++) {
			if (diff->changes[i].kind && change_is_in_view(&diff->changes[i], plan->request->all))
				return 0;
			only_with_all |= diff->changes[i].kind;
			is_known = true;
		}
	if (only_with_all)
		return report_error("%s is ignored, or is git's own; --all applies that too", path);
	is_known = is_known || apply_is_half_done(diff->scope.store->top.fd) ||
		   faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
	return is_known ? 0 : report_error("no change at %s", path);
}

static void exclude(struct diff *diff, const struct diff_tree *tree, const struct glob *glob)
{
	for (struct change *change = diff->changes + tree->first; change < diff->changes + tree->end;
	     change++) {
		const bool is_top = change->parent == NO_CHANGE;
		const struct file *file = file_exists(&change->after) ? &change->after : &change->before;
		const char *name = path_last_name(change->path);
		if (!(is_top && file_is_folder(file)) && glob_may_match(glob, name) &&
		    glob_matches(glob, is_top ? name : change_relative_path(change) + 1,
				 file_is_folder(file)))
			change->is_excluded = !glob->negated;
	}
}

static int mark_excluded(struct plan *plan)
{
	const struct strings *patterns = &plan->request->excluded;
	for (size_t i = 0; i < patterns->count; i++) {
		CLEANUP(glob_free) struct glob glob = {0};
		if (glob_parse(patterns->items[i], &glob))
			return report_error("--exclude '%s': not a pattern", patterns->items[i]);
		FOR_EACH_TREE(tree, &plan->diff) {
			exclude(&plan->diff, tree, &glob);
			/* A whole path, as diff prints it. */
			CLEANUP(glob_free) struct glob below = {0};
			if (tree->top_length && path_below(patterns->items[i], tree->spec->host_path) &&
			    glob_parse(patterns->items[i][tree->top_length]
					       ? patterns->items[i] + tree->top_length
					       : "*",
				       &below) == 0)
				exclude(&plan->diff, tree, &below);
		}
	}
	FOR_EACH_CHANGE(change, &plan->diff)
		change->is_excluded |=
			change->parent != NO_CHANGE && plan->diff.changes[change->parent].is_excluded;
	return 0;
}

static struct change *source_of(const struct diff *diff, const struct change *change)
{
	return change->moved_from == NO_CHANGE ? NULL : &diff->changes[change->moved_from];
}

static bool needs_parent(const struct diff *diff, const struct change *change)
{
	return change->parent != NO_CHANGE && diff->changes[change->parent].kind &&
	       !file_is_folder(&diff->changes[change->parent].before);
}

static bool set(bool *flag)
{
	const bool is_news = !*flag;
	*flag = true;
	return is_news;
}

/* To exclude one half of a move excludes the other, and all that could only be in it. */
static void spread_exclusions(struct diff *diff, bool all)
{
	for (bool has_spread = true; has_spread;) {
		has_spread = false;
		FOR_EACH_CHANGE(change, diff) {
			struct change *source = source_of(diff, change);
			if (needs_parent(diff, change) && diff->changes[change->parent].is_excluded)
				has_spread |= set(&change->is_excluded);
			if (source && change_is_in_view(change, all) &&
			    (source->is_excluded || change->is_excluded))
				has_spread |= set(&source->is_excluded) | set(&change->is_excluded);
		}
	}
}

static bool can_be_wanted(const struct change *change, bool all)
{
	return change->kind && !change->is_excluded && !change->left_out && change_is_in_view(change, all);
}

/* A file can take the place of a folder only when all in that has gone. */
static bool spread_downward(struct diff *diff, bool all)
{
	bool has_spread = false;
	FOR_EACH_CHANGE(change, diff) {
		const struct change *parent =
			change->parent == NO_CHANGE ? NULL : &diff->changes[change->parent];
		if (!parent || !change_removes_folder(parent) ||
		    !(parent->is_asked_for || (parent->is_wanted && parent->kind == CHANGE_MODIFIED)))
			continue;
		change->is_asked_for = true;
		has_spread |= can_be_wanted(change, all) && set(&change->is_wanted);
	}
	return has_spread;
}

/* The halves of a move go together, and each brings along what it cannot do without. */
static void spread_wishes(struct diff *diff, bool all)
{
	for (bool has_spread = true; has_spread;) {
		has_spread = false;
		for (size_t i = diff->count; i--;) {
			struct change *change = &diff->changes[i], *source = source_of(diff, change);
			if (source && source->is_wanted && can_be_wanted(change, all))
				has_spread |= set(&change->is_wanted);
			if (source && change->is_wanted && can_be_wanted(source, all))
				has_spread |= set(&source->is_wanted);
			change->selected |= change->is_wanted;
			if (!change->selected || !needs_parent(diff, change))
				continue;
			struct change *parent = &diff->changes[change->parent];
			parent->selected = true;
			if (file_exists(&parent->before))
				has_spread |= set(&parent->is_wanted);
		}
		has_spread |= spread_downward(diff, all);
	}
}

static bool names_objects(const struct change *change)
{
	const enum git_file kind = git_file_kind(change->path, NULL);
	const char *name = path_last_name(change->path);
	return kind == GIT_FILE_INDEX || kind == GIT_FILE_PACKED_REFS || streq(name, "HEAD") ||
	       strstr(change->path, "/refs/");
}

/* A ref or an index without its objects would break the repository. Gives one of those that is excluded. */
static const struct change *want_objects(struct diff *diff)
{
	const struct change *excluded = NULL;
	FOR_EACH_CHANGE(change, diff) {
		if (change->group != GROUP_GIT || change->parent == NO_CHANGE ||
		    !streq(path_last_name(change->path), "objects"))
			continue;
		bool are_needed = false;
		for (size_t i, end = diff_range(diff, change->tree, diff->changes[change->parent].path, &i);
		     !are_needed && i < end; i++)
			are_needed = diff->changes[i].is_wanted &&
				     S_ISREG(diff->changes[i].after.version.mode) &&
				     names_objects(&diff->changes[i]);
		for (size_t i, end = diff_range(diff, change->tree, change->path, &i); are_needed && i < end;
		     i++) {
			struct change *object = &diff->changes[i];
			if (object->is_wanted || object->kind != CHANGE_ADDED ||
			    git_file_kind(object->path, NULL) != GIT_FILE_OBJECT)
				continue;
			object->is_wanted = can_be_wanted(object, true);
			excluded = object->is_excluded ? object : excluded;
		}
	}
	return excluded;
}

void select_folders(struct diff *diff)
{
	for (size_t i = diff->count; i--;) {
		const struct change *change = &diff->changes[i];
		struct change *parent = change->parent == NO_CHANGE ? NULL : &diff->changes[change->parent];
		if (parent && change->selected && needs_parent(diff, change))
			parent->selected = true;
		if (parent && !change->selected && file_exists(&change->before) &&
		    change_removes_folder(parent))
			parent->selected = false;
	}
}

struct refusal {
	size_t count;
	bool has_conflict, has_risk;
	const struct change *ref; /* one that conflicts */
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
	if (refusal->ref)
		advise_keeping_both(refusal->ref);
	return report_error("nothing was applied; name the paths that you want%s%s",
			    refusal->has_conflict && !refusal->ref
				    ? ", or give up the host's version with --overwrite"
				    : "",
			    refusal->has_risk ? ", or read the risky ones and pass --allow-risky PATH" : "");
}

void report_left_out(const struct plan *plan)
{
	size_t count = 0;
	FOR_EACH_CHANGE(change, &plan->diff)
		if (change->left_out && !change->is_excluded && change_is_shown(change, plan->request->all) &&
		    count++ < MAX_PATHS_NAMED)
			notice("%s: left out: %s", change->path, change->left_out);
	if (count > MAX_PATHS_NAMED)
		notice("and %zu more were left out, which trapbox diff marks", count - MAX_PATHS_NAMED);
}

static bool is_locked_by_git(const struct change *change)
{
	if (change->group != GROUP_GIT || !file_exists(&change->before))
		return false;
	AUTO_FREE char *lock = xprintf("%s.lock", change->path);
	return faccessat(AT_FDCWD, lock, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void judge(const struct plan *plan, const struct change *change, bool risk_is_allowed,
		  struct refusal *refusal)
{
	const struct apply_request *request = plan->request;
	if (change->after.is_damaged && !change->is_excluded && change_is_shown(change, request->all))
		refuse(refusal, change, change->left_out, "; revert or exclude it");
	if (change->is_wanted && !change->selected && change->kind == CHANGE_MODIFIED)
		refuse(refusal, change, "replaces a folder that holds ignored files",
		       " (see --all), or others that are not to be applied");
	if (change->selected && change->conflicts && !request->overwrite) {
		const char *cost = ref_overwrite_cost(change);
		refuse(refusal, change,
		       cost ? "changed on the host meanwhile; " : "changed on the host meanwhile",
		       cost ?: "");
		refusal->ref = cost ? change : refusal->ref;
		refusal->has_conflict = true;
	}
	if (change->selected && !request->overwrite && is_locked_by_git(change))
		refuse(refusal, change, "git has locked it on the host",
		       "; wait for that git, or remove the .lock file");
	const char *risk =
		change->selected && !risk_is_allowed ? change->risk ?: risk_to_secret(plan, change) : NULL;
	if (risk) {
		refuse(refusal, change, "risky: ", risk);
		refusal->has_risk = true;
	}
}

static void ask_for_unfinished(struct plan *plan)
{
	struct diff *diff = &plan->diff;
	AUTO_STRINGS struct strings paths = {0};
	intent_list_unfinished(plan, &paths);
	strings_sort(&paths);
	FOR_EACH_CHANGE(change, diff) {
		change->is_named = change->is_asked_for;
		change->is_asked_for |= starts_with(change_relative_path(change), "/" PARKED_PREFIX) ||
					sorted_strings_contain(&paths, change->path);
	}
}

int plan_select(struct plan *plan, bool is_first_try)
{
	struct diff *diff = &plan->diff;
	const struct apply_request *request = plan->request;
	FOR_EACH_LAYER(layer, diff->scope.store)
		if (is_first_try && layer_is_of_cached_image(&layer->spec) && (request->all || !diff->trees))
			notice("what has changed in the image is never applied; see trapbox diff --patch, or "
			       "trapbox image commit");
	int err = mark_excluded(plan);
	for (size_t i = 0; is_first_try && !err && i < request->paths.count; i++)
		err = check_path_has_changes(plan, request->paths.items[i]);
	if (err)
		return err;
	AUTO_FREE bool *risk_is_allowed = xalloc(diff->count + 1);
	diff_ask_for(diff, &request->allowed_risks);
	for (size_t i = 0; request->allowed_risks.count && i < diff->count; i++)
		risk_is_allowed[i] = diff->changes[i].is_asked_for;
	diff_ask_for(diff, &request->paths);
	ask_for_unfinished(plan);
	if (request->excluded.count)
		spread_exclusions(diff, request->all);
	FOR_EACH_CHANGE(change, diff)
		change->is_wanted = change->is_asked_for && can_be_wanted(change, request->all);
	const struct change *object = want_objects(diff);
	spread_wishes(diff, request->all);
	select_folders(diff);
	plan_mark_secrets(plan);
	struct refusal refusal = {0};
	if (object)
		refuse(&refusal, object, "excluded, but the refs or the index may need it", "");
	for (size_t i = 0; i < diff->count; i++)
		judge(plan, &diff->changes[i], risk_is_allowed[i], &refusal);
	return refusal.count ? report_refusal(&refusal) : 0;
}
