/* The flag that would have let a file call through. The guest has gone by now, and learns nothing from it. */
#include <ctype.h>
#include <fnmatch.h>

#include "supervisor/audit/denials.h"
#include "vfs/fs/parent/parent.h"

#define LIKE_A_SECRET "it looks like a secret"
/* In words only: no flag that is ready to paste. */
#define HIDDEN_BY_DEFAULT LIKE_A_SECRET ", and only --unhide shows such a name"
#define PLAIN_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"

static const char *const probes_anywhere[] = {
	"/proc/*",        "/sys/*",         "/dev/*",         "/run/nscd*",
	"/run/systemd*",  "/run/user*",     "/run/dbus*",     "/var/cache*",
	"/var/lib/dbus*", "/var/db*",       "/var/mail*",     "/tmp/hsperfdata_*",
	"/.dockerenv",    "*/__pycache__*", "/etc/.pwd.lock", "/etc/shadow",
	"/etc/gshadow",   "/etc/gitconfig",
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

/* Beside the names that are hidden by default. A wrong guess here only withholds a flag. */
static const char *const like_secrets[] = {
	"*secret*", "*credential*", "*password*", "*passwd*", "token",     "tokens",    "*[._-]token",
	"token.*",  "*.key",        "*key.pem",   "*.p12",    "*.pfx",     "*.jks",     "*.keytab",
	"*.kdbx",   "keyring*",     "*shadow",    "*shadow-", ".*history", "auth.json",
};
/* Each of these sockets signs with the user's keys, or reads any file. */
static const char *const key_sockets[] = {"*/agent.*", "*ssh*", "*gpg-agent*", "*/docker.sock",
					  "*/podman.sock"};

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
	return view_would_expose_home(view, folder) || is_system_folder(folder) || streq(parent, "/home") ||
	       (view->workspace && path_below(view->workspace, folder));
}

char *place_to_mount(const struct view *view, const char *path, bool is_folder)
{
	AUTO_FREE char *folder = path_parent(path);
	/* A mount by option would also show what is not public in a system folder, or the rest of a venv's.
	 */
	const struct view_entry *over = view_entry_over(view, folder);
	bool alone = is_folder || path_below(path, "/etc") || (over->part && streq(over->guest, folder)) ||
		     is_too_broad(view, folder) || view_hides(view, "/", path, false);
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
	return view->parent_view ? parent_lower.stat_path(view->parent_view->child, path, st)
				 : fstatat(AT_FDCWD, path, st, flags);
}

static bool is_named_like_secret(const struct view *view, const char *path, bool is_folder)
{
	AUTO_FREE char *names = xstrdup(after_shared_folders(path, view->start));
	for (char *letter = names; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	for (char *rest = names; rest;)
		if (matches_any(like_secrets, ARRAY_SIZE(like_secrets), strsep(&rest, "/")))
			return true;
	return view_hides(view, "/", path, is_folder);
}

/* The guest chooses what it tries, and whoever reads the hint may be a program that follows it. */
static bool looks_like_secret(const struct view *view, const char *path, const struct stat *st)
{
	AUTO_FREE char *real = view->parent_view ? NULL : realpath(path, NULL);
	return (S_ISREG(st->st_mode) && !(st->st_mode & (S_IRGRP | S_IROTH))) ||
	       (S_ISSOCK(st->st_mode) && matches_any(key_sockets, ARRAY_SIZE(key_sockets), path)) ||
	       (path_below(real ?: path, "/etc") && !(st->st_mode & S_IROTH)) ||
	       is_named_like_secret(view, path, S_ISDIR(st->st_mode)) ||
	       (real && is_named_like_secret(view, real, S_ISDIR(st->st_mode)));
}

static void suggest_writable(struct denial *denial, const char *mount)
{
	denial->flags = flag_text("--cow", mount);
	denial->alternative = xstrdup("--rw in place of --cow would change the host");
}

static bool hint_miss(struct denial *denial, const struct view *view)
{
	/* The image lacks it. The host's own would cover the image's folder, and not fit its libraries. */
	if (view_has_own_root(view) && is_in_system_folder(denial->target))
		return false;
	struct stat st;
	AUTO_FREE char *parent = path_parent(denial->target);
	const char *found = denial->target;
	if (look_at(view, found, &st, 0)) {
		found = parent;
		if (denial->kind != EVENT_CHANGE || look_at(view, found, &st, 0) || is_too_broad(view, found))
			return false;
	}
	if (looks_like_secret(view, found, &st)) {
		denial->alternative = xstrdup(LIKE_A_SECRET);
		return true;
	}
	if (S_ISSOCK(st.st_mode)) {
		denial->flags = flag_text("--allow-socket", found);
		return true;
	}
	if (S_ISDIR(st.st_mode) ? is_too_broad(view, found) : !S_ISREG(st.st_mode))
		return true;
	AUTO_FREE char *place = place_to_mount(view, found, S_ISDIR(st.st_mode));
	if (denial->kind == EVENT_CHANGE)
		suggest_writable(denial, place);
	else
		denial->flags = flag_text("--ro", place);
	return true;
}

static bool hint_hidden(struct denial *denial, const struct view *view)
{
	const struct view_entry *entry = view_entry_over(view, denial->target);
	if (!entry->host)
		return true;
	AUTO_FREE char *path = path_join(entry->host, path_below(denial->target, entry->guest));
	struct stat st;
	const bool is_folder = look_at(view, path, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
	if (hide_matches_below(&view->hidden, entry->host, path, is_folder, false))
		return true;
	if (view_hides(view, entry->host, path, is_folder)) {
		denial->alternative = xstrdup(HIDDEN_BY_DEFAULT);
		return true;
	}
	/* It is in the part of a folder that is not shown, and the host may lack it too. */
	return !entry->part || hint_miss(denial, view);
}

static void hint_read_only(struct denial *denial, const struct view *view)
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
			hint_miss(denial, view);
		else if (!entry->host && denial->makes_folder)
			denial->alternative = xstrdup("--tmp can put an empty folder there");
		if (!denial->flags && entry->origin == FROM_SYSTEM)
			denial->flags = flag_text("--user", "0");
	}
}

bool find_hint(struct denial *denial, const struct view *view)
{
	const char *in_home = path_below(denial->target, view->home);
	bool is_setting = in_home && *in_home == '.' && denial->kind != EVENT_CHANGE;
	if (is_routine_probe(view, denial->target))
		denial->relevance = RELEVANCE_NONE;
	else if (denial->kind == EVENT_LOOK || is_setting)
		denial->relevance = RELEVANCE_LOW;

	switch (denial->obstacle) {
	case OBSTACLE_HIDDEN:
		return hint_hidden(denial, view);
	case OBSTACLE_HIDDEN_BELOW:
		return true;
	case OBSTACLE_WITHHELD:
		denial->alternative = xstrdup(HIDDEN_BY_DEFAULT);
		return true;
	case OBSTACLE_READ_ONLY:
		hint_read_only(denial, view);
		return true;
	case OBSTACLE_NOT_PUBLIC:
		denial->alternative = xstrdup(LIKE_A_SECRET);
		return true;
	default:
		return hint_miss(denial, view);
	}
}
