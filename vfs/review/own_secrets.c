/*
 * A secret that git does not track shows only if the guest has had it, and it is the store that says so. A
 * supervisor that was taken over could say that of any. So an apply touches unasked only those that an
 * earlier apply has written.
 */
#include "vfs/hiding/secrets.h"
#include "vfs/review/plan.h"

/* A file that is mounted by itself is one that the user has named. */
static bool has_secret_name(const struct change *change, const struct file *file)
{
	const struct host_tree *tree = &change->tree->host.tree;
	return file_exists(file) && change->parent != NO_CHANGE &&
	       host_tree_may_hide(tree, path_last_name(change->path)) &&
	       hide_is_secret(secrets_judge_name(tree, change->path, file_is_folder(file)));
}

static bool is_own(const struct plan *plan, const struct change *change)
{
	return sorted_strings_contain(&plan->own_secrets->paths, change->path);
}

void plan_mark_secrets(struct plan *plan)
{
	FOR_EACH_CHANGE(change, &plan->diff)
		change->is_hosts_secret = plan->own_secrets && !file_is_folder(&change->before) &&
					  has_secret_name(change, &change->before) && !is_own(plan, change) &&
					  !secret_is_tracked(&change->tree->host.tree, change->path);
}

const char *risk_to_secret(const struct plan *plan, const struct change *change)
{
	const struct change *source =
		change->moved_from == NO_CHANGE ? NULL : &plan->diff.changes[change->moved_from];
	if (change->is_hosts_secret || (source && source->is_hosts_secret))
		return "a secret that no apply of this sandbox has written";
	const bool claims_a_move = plan->own_secrets && !file_exists(&change->before) &&
				   has_secret_name(change, &change->after) &&
				   !secrets_allow_making(&change->tree->host.tree, change->path,
							 change->after.version.mode & S_IFMT);
	return claims_a_move && !(source && has_secret_name(source, &source->before))
		       ? "a hidden name, moved from where the host has no such file"
		       : NULL;
}

void plan_note_secrets(const struct plan *plan)
{
	struct own_secrets *own = plan->own_secrets;
	AUTO_STRINGS struct strings added = {0};
	FOR_EACH_CHANGE(change, &plan->diff) {
		const struct file *file = file_exists(&change->after) ? &change->after : &change->before;
		if (own && (change->selected || change->is_carried) && !file_is_folder(file) &&
		    has_secret_name(change, file) && !is_own(plan, change))
			strings_add(&added, change->path);
	}
	if (!added.count)
		return;
	for (size_t i = 0; i < added.count; i++)
		strings_add(&own->paths, added.items[i]);
	strings_sort(&own->paths);
	if (own->save)
		own->save(own);
}
