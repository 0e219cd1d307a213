/*
 * A folder that the guest has moved is renamed on the host if all of it is to go, and nothing is in its way.
 * What is left to do then is found by a second walk, against the host as the renames will leave it.
 */
#include "base/message.h"
#include "vfs/hiding/secrets.h"
#include "vfs/review/plan.h"

/* Each may rule out more. A longer chain of moves, one onto the other, is copied. */
#define MAX_ROUNDS 64

/* About a change and all that is below it. */
enum finding {
	CANNOT_LEAVE = 1,
	CANNOT_ARRIVE = 2,
	HAS_SELECTED = 4,
	HAS_UNSELECTED_RISK = 8, /* other than in a repository's own folder, which stays what it was */
	HAS_UNSELECTED_GIT = 16,
	HAS_CHANGE = 32,
};

struct choosing {
	struct diff *diff;
	unsigned char *findings;
	size_t *source_of; /* for the change at which a renamed folder arrives, that at which it leaves */
	bool *leaves;
};

/* It goes along with its folder. */
static bool is_only_out_of_view(const struct change *change, bool all)
{
	return !change_is_in_view(change, all) && !change->is_excluded && !change->left_out &&
	       !change->conflicts;
}

static unsigned findings_at(const struct change *change, bool all)
{
	const bool stays_behind = change->kind && !change->is_wanted && !change->selected;
	const bool is_held_back = stays_behind && !is_only_out_of_view(change, all);
	const bool is_from_host = change->after.source || change->moved_from != NO_CHANGE;
	unsigned found = (change->selected ? HAS_SELECTED : 0) | (change->kind ? HAS_CHANGE : 0);
	if (file_exists(&change->before) &&
	    (is_held_back || change->yields || change->is_stranger || change->holds_hidden ||
	     change->is_hosts_secret || files_have_one_source(&change->after, &change->before)))
		found |= CANNOT_LEAVE;
	if (change->is_excluded || change->yields || (is_held_back && is_from_host))
		found |= CANNOT_ARRIVE;
	if (stays_behind && is_from_host && change->risk)
		found |= change->group == GROUP_GIT ? HAS_UNSELECTED_GIT : HAS_UNSELECTED_RISK;
	return found;
}

static bool is_top_of_move(const struct diff *diff, const struct change *change)
{
	const struct inode *folder = change->after.inode;
	if (!inode_is_folder(folder) || !folder->origin || change->parent == NO_CHANGE ||
	    streq(folder->origin, change_relative_path(change)))
		return false;
	const struct inode *above = diff->changes[change->parent].after.inode;
	const char *rest = above && above->origin
				   ? path_below(folder->origin, *above->origin ? above->origin : "/")
				   : NULL;
	return !rest || !streq(rest, path_last_name(change->path));
}

static size_t find_source(const struct choosing *choosing, const struct change *change)
{
	const struct diff *diff = choosing->diff;
	const struct change *source = diff_find(diff, change->tree, change->after.inode->origin);
	if (!source || source->parent == NO_CHANGE || !file_is_folder(&source->before) ||
	    change->tree->spec->role != LAYER_PROJECT)
		return NO_CHANGE;
	const size_t index = source - diff->changes;
	const unsigned here = choosing->findings[change - diff->changes], there = choosing->findings[index];
	const bool is_ruled_out = (there & CANNOT_LEAVE) || (here & (CANNOT_ARRIVE | HAS_UNSELECTED_RISK)) ||
				  ((here & HAS_UNSELECTED_GIT) && change->group == GROUP_GIT) ||
				  (change->kind ? !change->selected : !(here & HAS_SELECTED)) ||
				  !(source->before.version.mode & S_IWUSR) ||
				  !secrets_allow_moving(&change->tree->host.tree, source->path, change->path);
	return is_ruled_out ? NO_CHANGE : index;
}

/* The change at which the host now has what would be at this one's path, once the folders above have arrived.
 */
static const struct change *occupant_of(const struct choosing *choosing, const struct change *change,
					size_t *top)
{
	const struct diff *diff = choosing->diff;
	size_t above = change->parent;
	while (above != NO_CHANGE && choosing->source_of[above] == NO_CHANGE)
		above = diff->changes[above].parent;
	*top = above == NO_CHANGE ? NO_CHANGE : choosing->source_of[above];
	if (above == NO_CHANGE)
		return change;
	AUTO_FREE char *path = xprintf("%s%s", change_relative_path(&diff->changes[*top]),
				       change->path + strlen(diff->changes[above].path));
	return diff_find(diff, change->tree, path);
}

static bool will_be_vacant(const struct choosing *choosing, const struct change *change)
{
	size_t top;
	const struct change *occupant = occupant_of(choosing, change, &top);
	if (!occupant || !file_exists(&occupant->before))
		return true;
	for (size_t i = occupant - choosing->diff->changes; i != top; i = choosing->diff->changes[i].parent)
		if (choosing->leaves[i])
			return true;
	return false;
}

/* Two folders that show one of the host's would both follow it. */
static void rule_out_shared_sources(struct choosing *choosing)
{
	struct diff *diff = choosing->diff;
	AUTO_FREE bool *is_shown = xalloc(diff->count + 1);
	FOR_EACH_CHANGE(change, diff) {
		const char *origin = file_is_folder(&change->after) ? change_origin(change) : NULL;
		const struct change *source = origin ? diff_find(diff, change->tree, origin) : NULL;
		if (source && is_shown[source - diff->changes])
			choosing->findings[source - diff->changes] |= CANNOT_LEAVE;
		if (source)
			is_shown[source - diff->changes] = true;
	}
}

static void choose(struct choosing *choosing)
{
	struct diff *diff = choosing->diff;
	AUTO_FREE size_t *chosen = NULL;
	size_t count = 0;
	for (size_t i = 0; i < diff->count; i++) {
		const size_t source = is_top_of_move(diff, &diff->changes[i])
					      ? find_source(choosing, &diff->changes[i])
					      : NO_CHANGE;
		if (source == NO_CHANGE)
			continue;
		choosing->source_of[APPEND(chosen, count) = i] = source;
		choosing->leaves[source] = true;
	}
	bool has_ruled_out = true;
	for (int round = 0; has_ruled_out; round++) {
		has_ruled_out = false;
		for (size_t *each = chosen; each && each < chosen + count; each++) {
			size_t *source = &choosing->source_of[*each];
			if (*source == NO_CHANGE ||
			    (round < MAX_ROUNDS && will_be_vacant(choosing, &diff->changes[*each])))
				continue;
			choosing->leaves[*source] = false;
			*source = NO_CHANGE;
			has_ruled_out = true;
		}
	}
}

static bool is_renamed(const struct choosing *choosing, const struct change *change)
{
	const struct diff *diff = choosing->diff;
	while (change->parent != NO_CHANGE && !is_top_of_move(diff, change))
		change = &diff->changes[change->parent];
	return choosing->source_of[change - diff->changes] != NO_CHANGE;
}

/* An origin that has gone would follow that folder too, and the apply may make something there. */
static bool is_in_folder_that_leaves(const struct choosing *choosing, const struct diff_tree *tree,
				     const char *path)
{
	AUTO_FREE char *above = xstrdup(path);
	for (char *slash; (slash = strrchr(above, '/'));) {
		*slash = '\0';
		const struct change *folder = diff_find(choosing->diff, tree, above);
		if (folder && choosing->leaves[folder - choosing->diff->changes])
			return true;
	}
	return false;
}

static bool needs_copies(const struct choosing *choosing, const struct change *change)
{
	const struct diff *diff = choosing->diff;
	const struct inode *folder = change->after.inode;
	if (!inode_is_folder(folder) || !change->after.source || inode_is_with_parent(folder) ||
	    streq(folder->origin, change_relative_path(change)) || is_renamed(choosing, change))
		return false;
	const struct change *source = diff_find(diff, change->tree, folder->origin);
	/* One that looks like the host's folder in its new place is to follow that from now on. */
	const unsigned here = choosing->findings[change - diff->changes];
	return (here & HAS_SELECTED) || (change->is_asked_for && !(here & HAS_CHANGE)) ||
	       (source && (choosing->findings[source - diff->changes] & HAS_SELECTED)) ||
	       is_in_folder_that_leaves(choosing, change->tree, folder->origin);
}

struct renames *renames_of(const struct plan *plan, const struct diff_tree *wanted)
{
	struct renames *renames = plan->renames;
	for (const struct diff_tree *tree = plan->diff.trees; renames && tree != wanted; tree = tree->next)
		renames++;
	return renames;
}

static void add_rename(struct plan *plan, const struct choosing *choosing, const struct change *change)
{
	const struct change *source = &plan->diff.changes[choosing->source_of[change - plan->diff.changes]];
	if (!plan->renames) {
		size_t count;
		const struct diff_tree *tree;
		LL_COUNT(plan->diff.trees, tree, count);
		plan->renames = xalloc(count * sizeof(*plan->renames));
	}
	struct rename *rename = NEW(struct rename);
	*rename =
		(struct rename){xstrdup(change_relative_path(source)), xstrdup(change_relative_path(change)),
				source->before.version.number, .is_in_the_way = file_exists(&source->after)};
	for (size_t above = source->parent; above != NO_CHANGE; above = plan->diff.changes[above].parent)
		rename->is_in_the_way |= choosing->leaves[above];
	struct renames *renames = renames_of(plan, change->tree);
	HASH_ADD_KEYPTR(by_from, renames->by_from, rename->from, strlen(rename->from), rename);
	HASH_ADD_KEYPTR(by_to, renames->by_to, rename->to, strlen(rename->to), rename);
}

void plan_free_renames(struct plan *plan)
{
	FOR_EACH_TREE(tree, &plan->diff) {
		struct renames *renames = renames_of(plan, tree);
		struct rename *rename = renames ? renames->by_from : NULL;
		if (!rename)
			continue;
		HASH_CLEAR(by_to, renames->by_to);
		HASH_CLEAR(by_from, renames->by_from);
		for (struct rename *next; rename; rename = next) {
			next = rename->by_from.next;
			free(rename->from);
			free(rename->to);
			free(rename);
		}
	}
	free(TAKE(plan->renames));
}

/* It is done if the first diff says so. What was no change there is one only through the renames. */
static int select_residual(const struct plan *plan, struct change *change)
{
	const struct diff *first = &plan->diff;
	const struct change *source =
		change->before.source ? diff_find(first, change->tree, change->before.source) : NULL;
	const struct change *same = file_exists(&change->after)
					    ? diff_find(first, change->tree, change_relative_path(change))
					    : source;
	if (same)
		change->selected =
			same->kind ? same->selected || same->is_wanted : !same->yields && !same->is_stranger;
	if (same && !same->kind && !change->selected) {
		change->yields = same->yields;
		change->is_stranger = same->is_stranger;
	}
	change->selected &= change->kind != CHANGE_NONE;
	const bool is_as_seen = !file_exists(&change->before) ||
				(source && version_matches(&source->before.version, &change->before.version));
	return (change->selected && !is_as_seen) || (change->kind && !same) ? report_change(-ESTALE, change)
									    : 0;
}

static int compare_again(struct plan *plan)
{
	struct diff *residual = plan->work = &plan->residual;
	residual->scope = plan->diff.scope;
	residual->scope.depth = DIFF_TO_WRITE;
	int err = 0;
	FOR_EACH_TREE(tree, &plan->diff)
		err = err
			      ?: diff_walk(
					 residual, tree,
					 &(struct file_view){&tree->host, .renames = renames_of(plan, tree)});
	FOR_EACH_CHANGE(change, residual)
		err = err ?: select_residual(plan, change);
	AUTO_FREE bool *was_selected = xalloc(residual->count + 1);
	for (size_t i = 0; i < residual->count; i++)
		was_selected[i] = residual->changes[i].selected;
	select_folders(residual);
	/* What goes along with a folder would be in the way of a file. */
	for (size_t i = 0; i < residual->count; i++)
		plan->must_copy |= was_selected[i] && !residual->changes[i].selected &&
				   residual->changes[i].kind == CHANGE_MODIFIED;
	return err;
}

static void make_steps(struct plan *plan)
{
	plan->steps = xalloc((plan->work->count + 1) * sizeof(*plan->steps));
	for (size_t i = 0; plan->renames && i < plan->work->count; i++) {
		const char *path = change_relative_path(&plan->work->changes[i]);
		HASH_FIND(by_to, renames_of(plan, plan->work->changes[i].tree)->by_to, path, strlen(path),
			  plan->steps[i].rename);
	}
}

int plan_renames(struct plan *plan, bool may_rename, uint64_t **to_copy, size_t *count)
{
	struct diff *diff = plan->work = &plan->diff;
	AUTO_FREE unsigned char *findings = xalloc(diff->count + 1);
	AUTO_FREE size_t *source_of = xresize(NULL, diff->count + 1, sizeof(size_t));
	AUTO_FREE bool *leaves = xalloc(diff->count + 1);
	struct choosing choosing = {diff, findings, source_of, leaves};
	rule_out_shared_sources(&choosing);
	for (size_t i = diff->count; i--;) {
		source_of[i] = NO_CHANGE;
		findings[i] |= findings_at(&diff->changes[i], plan->request->all);
		if (diff->changes[i].parent != NO_CHANGE)
			findings[diff->changes[i].parent] |= findings[i];
	}
	if (may_rename)
		choose(&choosing);
	FOR_EACH_CHANGE(change, diff) {
		if (needs_copies(&choosing, change))
			APPEND(*to_copy, *count) = change->after.inode->id;
		if (source_of[change - diff->changes] != NO_CHANGE)
			add_rename(plan, &choosing, change);
		change->is_carried = plan->renames && !change->after.inode && is_renamed(&choosing, change);
	}
	int err = plan->renames && !*count ? compare_again(plan) : 0;
	make_steps(plan);
	return err;
}
