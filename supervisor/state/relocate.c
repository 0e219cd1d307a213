/* Rejoining a kept sandbox with a project that has been moved on the host. */
#include "base/message.h"
#include "supervisor/policy/policy.h"
#include "supervisor/state/review.h"
#include "vfs/store/relocations.h"

/* Without the links in what is left of it. */
static char *resolve_what_exists(const char *path)
{
	char *real = realpath(path, NULL);
	if (real || *path != '/')
		return real ?: xstrdup(path);
	AUTO_FREE char *above = path_parent(path), *real_above = resolve_what_exists(above);
	return path_join(real_above, path_last_name(path));
}

static void relocate_anchors(struct hide_rules *hidden, const char *from, const char *to)
{
	for (struct hide_anchor *anchor = hidden->anchors;
	     anchor && anchor < hidden->anchors + hidden->anchor_count; anchor++) {
		if (streq(anchor->guest_path, anchor->host_path))
			path_relocate(&anchor->guest_path, from, to);
		path_relocate(&anchor->host_path, from, to);
	}
}

static void grant_new_places(struct granted_mounts *granted, enum layer_role role, const char *from,
			     const char *to)
{
	const struct strings *paths = role == LAYER_IMAGE ? &granted->images : &granted->projects;
	for (size_t i = paths->count; i--;) {
		AUTO_FREE char *path = xstrdup(paths->items[i]);
		path_relocate(&path, from, to);
		granted_mounts_add(granted, role, path);
	}
}

/* Whether the folder at `to` is the one that the guest changed at `from`, where another has taken its place.
 */
static bool is_same_folder(const struct store *store, const char *from, const char *to)
{
	struct stat st;
	FOR_EACH_LAYER(layer, store) {
		const struct base *base = streq(layer->spec.host_path, from) ? base_find(layer, "") : NULL;
		if (base && stat(to, &st) == 0 && st.st_ino == base->version.number)
			return true;
	}
	return false;
}

int review_relocate(struct review *review, const struct review_options *options)
{
	struct buffer *packed = &review->manifest.policy;
	AUTO_POLICY Trapbox__Policy *policy =
		trapbox__policy__unpack(NULL, packed->length, (const uint8_t *)buffer_text(packed));
	if (!policy || !policy->workspace)
		return options->may_be_another ? 0
					       : report_error("sandbox %s has no workspace", review->name);
	AUTO_FREE char *inside = path_join(options->workspace, "."), *to = realpath(inside, NULL);
	if (!to)
		return report_errno(errno, "the workspace %s", options->workspace);
	AUTO_FREE char *from = resolve_what_exists(policy->workspace);
	if (streq(from, to))
		return 0;
	if (options->may_be_another && (access(from, F_OK) == 0 || errno != ENOENT) &&
	    !is_same_folder(&review->store, from, to))
		return 0;
	int err = relocations_add(&review->store, from, to);
	if (err)
		return err;
	relocate_anchors(&review->manifest.hidden, from, to);
	grant_new_places(&review->charter.granted, LAYER_PROJECT, from, to);
	grant_new_places(&review->charter.granted, LAYER_IMAGE, from, to);
	free(policy->workspace);
	policy->workspace = TAKE(to);
	buffer_free(packed);
	const size_t size = trapbox__policy__get_packed_size(policy);
	buffer_set_length(packed, trapbox__policy__pack(policy, (uint8_t *)buffer_reserve(packed, size)));
	review->has_moved = true;
	return 0;
}
