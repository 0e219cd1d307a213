/* The flag that would have let a file call through. The guest has gone by now, and learns nothing from it. */
#include <fnmatch.h>

#include "supervisor/oversight/denials.h"
#include "vfs/fs/parent/parent.h"

#define PLAIN_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"

static const char *const probes_anywhere[] = {
	"/proc/*",     "/sys/*",         "/dev/*",         "/run/nscd*", "/run/systemd*", "/run/user*",
	"/run/dbus*",  "/var/cache*",    "/var/lib/dbus*", "/var/db*",   "/var/mail*",    "/tmp/hsperfdata_*",
	"/.dockerenv", "*/__pycache__*", "/etc/.pwd.lock",
};
static const char *const probes_in_home[] = {
	".bash*",  ".profile",    ".inputrc", ".terminfo*",      ".gitconfig",  ".config/git*",
	".cache*", ".local/lib*", ".node_*",  ".python_history", ".config/go*", ".curlrc",
	".wgetrc", ".wget-hsts",  ".vim*",    ".lesshst",
};
/* Tools look for these in every folder above the one that they start in. */
static const char *const probes_upwards[] = {
	".git",        ".hg",         ".svn",   "HEAD",          "node_modules",    "package.json",
	"go.mod",      "go.work",     ".cargo", ".editorconfig", ".python-version", "rust-toolchain*",
	"conftest.py", "__init__.py",
};

static bool matches_any(const char *const *patterns, size_t count, const char *text)
{
	for (size_t i = 0; text && i < count; i++)
		if (fnmatch(patterns[i], text, FNM_LEADING_DIR) == 0)
			return true;
	return false;
}

/* What is left of `path` below the deepest folder that it shares with `other`. */
static const char *after_shared_folders(const char *path, const char *other)
{
	const char *rest = path + 1;
	for (size_t i = 0; path[i] && path[i] == other[i]; i++)
		if (path[i] == '/')
			rest = path + i + 1;
	return rest;
}

bool is_routine_probe(const struct view *view, const char *path)
{
	return matches_any(probes_anywhere, ARRAY_SIZE(probes_anywhere), path) ||
	       matches_any(probes_in_home, ARRAY_SIZE(probes_in_home), path_below(path, view->home)) ||
	       matches_any(probes_upwards, ARRAY_SIZE(probes_upwards),
			   after_shared_folders(path, view->start));
}

bool is_too_broad(const struct view *view, const char *folder)
{
	static const char *const shared[] = {"/tmp", "/var", "/var/tmp", "/var/lib",
					     "/run", "/mnt", "/media"};
	const char *in_home = view->caller_home ? path_below(folder, view->caller_home) : NULL;
	if (in_home &&
	    (streq(in_home, ".config") || streq(in_home, ".local") || streq(in_home, ".local/share")))
		return true;
	AUTO_FREE char *parent = path_parent(folder);
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		if (streq(folder, shared[i]))
			return true;
	return view_would_expose_home(view, folder) || streq(parent, "/home") ||
	       (view->workspace && path_below(view->workspace, folder));
}

char *place_to_mount(const struct view *view, const char *path, bool is_folder)
{
	AUTO_FREE char *folder = path_parent(path);
	bool alone = is_folder || is_too_broad(view, folder) || view_hides(view, "/", path, false);
	return alone ? xstrdup(path) : TAKE(folder);
}

char *flag_text(const char *flag, const char *value)
{
	if (*value && !value[strspn(value, PLAIN_IN_SHELL)])
		return xprintf("%s %s", flag, value);
	struct buffer text = {0};
	buffer_printf(&text, "%s '", flag);
	for (; *value; value++)
		buffer_printf(&text, *value == '\'' ? "'\"%c\"'" : "%c", *value);
	buffer_add_text(&text, "'");
	return buffer_take(&text);
}

/* The host of a child is its parent's view, where no link is followed. */
static int look_at(const struct view *view, const char *path, struct stat *st, int flags)
{
	return view->lender ? parent_lower.stat_path(view->lender->child, path, st)
			    : fstatat(AT_FDCWD, path, st, flags);
}

static bool may_read(const struct view *view, const char *path)
{
	struct vfs_node *node;
	if (!view->lender)
		return access(path, R_OK) == 0;
	return !lender_find(view->lender, path, &node) && !vfs_permission(node, &view->lender->user, R_OK);
}

static void suggest_writable(struct denial *denial, const char *mount)
{
	denial->flags = flag_text("--cow", mount);
	denial->alternative = xstrdup("--rw in place of --cow would change the host");
}

static bool remedy_miss(struct denial *denial, const struct view *view)
{
	/* The image lacks it. The host's own would cover the image's folder, and not fit its libraries. */
	if (view->policy->rootfs && is_in_system_folder(denial->target))
		return false;
	struct stat st;
	AUTO_FREE char *parent = path_parent(denial->target);
	const char *found = denial->target;
	if (look_at(view, found, &st, 0)) {
		found = parent;
		if (denial->kind != EVENT_CHANGE || look_at(view, found, &st, 0) || is_too_broad(view, found))
			return false;
	}
	if (S_ISSOCK(st.st_mode)) {
		denial->flags = flag_text("--allow-socket", found);
		return true;
	}
	if (S_ISDIR(st.st_mode) ? is_too_broad(view, found) : !S_ISREG(st.st_mode))
		return true;
	AUTO_FREE char *place = place_to_mount(view, found, S_ISDIR(st.st_mode));
	if (view_hides(view, "/", found, S_ISDIR(st.st_mode)))
		denial->alternative = xstrdup("it looks like a secret");
	if (denial->kind == EVENT_CHANGE && !denial->alternative)
		suggest_writable(denial, place);
	else
		denial->flags = flag_text("--ro", place);
	return true;
}

/* There can be a hidden file in a hidden folder, and each takes a flag. */
static void remedy_hidden(struct denial *denial, const struct view *view)
{
	const struct view_entry *entry = view_entry_over(view, denial->target);
	if (!entry->host)
		return;
	AUTO_FREE char *step = path_join(entry->host, path_below(denial->target, entry->guest));
	AUTO_FREE char *flags = NULL;
	for (; strlen(step) > strlen(entry->host); *strrchr(step, '/') = '\0') {
		struct stat st;
		if (look_at(view, step, &st, AT_SYMLINK_NOFOLLOW) ||
		    !hide_matches(&view->hidden, step, S_ISDIR(st.st_mode), true))
			continue;
		if (hide_matches(&view->hidden, step, S_ISDIR(st.st_mode), false))
			return;
		AUTO_FREE char *pattern = glob_quote(step), *flag = flag_text("--unhide", pattern),
			       *later = flags;
		flags = later ? xprintf("%s %s", flag, later) : TAKE(flag);
	}
	denial->alternative = flags ? xstrdup("it looks like a secret") : NULL;
	denial->flags = TAKE(flags);
}

static void remedy_read_only(struct denial *denial, const struct view *view)
{
	const struct view_entry *entry = view_entry_over(view, denial->target);
	struct stat st;
	if (entry->origin >= FROM_WORKSPACE && entry->host) {
		AUTO_FREE char *mount = streq(entry->host, entry->guest)
						? xstrdup(entry->host)
						: xprintf("%s:%s", entry->host, entry->guest);
		suggest_writable(denial, mount);
	} else if (entry->host || streq(entry->guest, "/")) {
		bool is_outside = !entry->host && look_at(view, denial->target, &st, 0) == 0;
		if (is_outside)
			remedy_miss(denial, view);
		else if (!entry->host && denial->makes_folder)
			denial->alternative = xstrdup("--tmp can put an empty folder there");
		if (!denial->flags && entry->origin == FROM_SYSTEM)
			denial->flags = flag_text("--user", "0");
	}
}

bool find_remedy(struct denial *denial, const struct view *view)
{
	const char *in_home = path_below(denial->target, view->home);
	bool is_setting = in_home && *in_home == '.' && denial->kind != EVENT_CHANGE;
	if (is_routine_probe(view, denial->target))
		denial->relevance = RELEVANCE_NONE;
	else if (denial->kind == EVENT_LOOK || is_setting)
		denial->relevance = RELEVANCE_LOW;

	switch (denial->obstacle) {
	case OBSTACLE_HIDDEN:
		remedy_hidden(denial, view);
		return true;
	case OBSTACLE_READ_ONLY:
		remedy_read_only(denial, view);
		return true;
	case OBSTACLE_NOT_PUBLIC:
		if (!may_read(view, denial->target))
			return true;
		denial->alternative = xstrdup("it may be a secret");
		denial->flags = flag_text("--ro", denial->target);
		return true;
	default:
		return remedy_miss(denial, view);
	}
}
