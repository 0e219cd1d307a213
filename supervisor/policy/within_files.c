/*
 * What a view grants on a host path changes only at a mount's top and where one mount covers another. So two
 * views are compared at those points, and their hide patterns by how far each has got there.
 */
#include "supervisor/policy/within.h"

enum access {
	ACCESS_NONE,
	ACCESS_PUBLIC, /* what any user of the host may read */
	ACCESS_READ,
	ACCESS_COPY,
	ACCESS_WRITE,
};

static const char *const access_names[] = {"out of sight", "a system folder", "readable", "copy-on-write",
					   "writable"};

struct grant {
	enum access access;
	bool shows_secrets; /* in a root file system the default patterns do not apply */
};

#define FOR_EACH_HOST_ENTRY(entry, view) \
	FOR_EACH_ENTRY(entry, view)      \
		if (entry->host && entry->kind != VIEW_LINK)

static enum access access_of(const struct view_entry *entry)
{
	if (entry->origin == FROM_SYSTEM ||
	    (entry->origin == FROM_TOOLCHAIN && is_in_system_folder(entry->host)))
		return ACCESS_PUBLIC;
	/* What is written to a toolchain is never applied. */
	if (entry->kind == VIEW_READ_ONLY || entry->kind == VIEW_GUARDED || entry->origin == FROM_TOOLCHAIN)
		return ACCESS_READ;
	return entry->kind == VIEW_WRITE_THROUGH ? ACCESS_WRITE : ACCESS_COPY;
}

static struct grant grant_at(const struct view *view, const char *path, bool is_folder)
{
	struct grant grant = {ACCESS_NONE, false};
	FOR_EACH_HOST_ENTRY(entry, view) {
		const char *rest = path_below(path, entry->host);
		AUTO_FREE char *guest = rest ? path_join(entry->guest, rest) : NULL;
		bool with_defaults = entry->origin != FROM_SYSTEM && entry->origin != FROM_IMAGE;
		if (!guest || view_entry_over(view, guest) != entry ||
		    hide_matches_below(&view->hidden, entry->host, path, is_folder, with_defaults))
			continue;
		grant.access = MAX(grant.access, access_of(entry));
		grant.shows_secrets |= entry->origin == FROM_IMAGE;
	}
	return grant;
}

static void add_points(const struct view *view, struct strings *points)
{
	FOR_EACH_HOST_ENTRY(entry, view) {
		FOR_EACH_ENTRY(inner, view) {
			const char *rest = path_below(inner->guest, entry->guest);
			if (rest)
				strings_add_owned(points, path_join(entry->host, rest));
		}
	}
}

static bool is_listed(char *const *list, size_t count, const char *text)
{
	return strings_contain(&(struct strings){(char **)list, count}, text);
}

/* Whether, below `path`, a pattern of `view` matches something that it does not match in `other`. */
static bool reaches_further(const char *pattern, const struct view *view, const struct view *other,
			    bool other_has_it, const char *path)
{
	struct glob glob;
	if (glob_parse(pattern, &glob))
		return false;
	uint64_t here = glob.anchored ? hide_progress(&view->hidden, &glob, path) : 1;
	uint64_t there = glob.anchored ? hide_progress(&other->hidden, &glob, path) : 1;
	glob_free(&glob);
	return here & ~(other_has_it ? there : 0);
}

static void add_once(struct strings *excess, char *line)
{
	if (strings_contain(excess, line))
		free(line);
	else
		strings_add_owned(excess, line);
}

static void compare_patterns(const struct view *view, const struct view *ceiling, const char *path,
			     struct strings *excess)
{
	const Trapbox__Policy *own = view->policy, *most = ceiling->policy;
	for (size_t i = 0; i < most->n_hide; i++) {
		bool is_shared = is_listed(own->hide, own->n_hide, most->hide[i]);
		if (!reaches_further(most->hide[i], ceiling, view, is_shared, path))
			continue;
		add_once(excess, is_shared ? xprintf("hide %s matches less in %s than it does in the ceiling",
						     most->hide[i], path)
					   : xprintf("hide %s is missing", most->hide[i]));
	}
	for (size_t i = 0; i < own->n_unhide; i++) {
		bool is_shared = is_listed(most->unhide, most->n_unhide, own->unhide[i]);
		if (reaches_further(own->unhide[i], view, ceiling, is_shared, path))
			add_once(excess, xprintf("unhide %s shows what the ceiling hides", own->unhide[i]));
	}
}

static void compare_at(const struct view *view, const struct view *ceiling, const char *path, bool is_folder,
		       struct strings *excess)
{
	struct grant own = grant_at(view, path, is_folder), most = grant_at(ceiling, path, is_folder);
	if (own.access > most.access)
		add_once(excess, xprintf("%s is %s, but in the ceiling %s", path, access_names[own.access],
					 access_names[most.access]));
	else if (own.shows_secrets && !most.shows_secrets)
		add_once(excess, xprintf("rootfs shows the secrets in %s, which the ceiling hides", path));
	else if (own.access && is_folder)
		compare_patterns(view, ceiling, path, excess);
}

void view_find_excess(const struct view *view, const struct view *ceiling, struct strings *excess)
{
	AUTO_STRINGS struct strings points = {0};
	add_points(view, &points);
	add_points(ceiling, &points);
	strings_sort(&points);
	for (size_t i = 0; i < points.count; i++) {
		const char *path = points.items[i];
		if (i && streq(path, points.items[i - 1]))
			continue;
		/* What does not exist here may be a file or a folder where the policy is used. */
		struct stat st;
		bool exists = stat(path, &st) == 0;
		if (!exists || S_ISDIR(st.st_mode))
			compare_at(view, ceiling, path, true, excess);
		if (!exists || !S_ISDIR(st.st_mode))
			compare_at(view, ceiling, path, false, excess);
	}
}
