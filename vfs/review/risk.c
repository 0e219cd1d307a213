/* Names are compared without regard to case, since the host's file system may fold it. */
#include "vfs/review/risk.h"

#include "vfs/git/repository.h"
#include "vfs/review/diff.h"

#define GIT_HOOK "a git hook"
#define GIT_CONFIG "git configuration"
#define GIT_POINTER "points git at another folder"
#define START_UP_FILE "a shell start-up file"
#define EDITOR_TASK "editor tasks or settings"
#define AGENT_SETTINGS "agent settings"
#define LINK_OUT "a link that points out of the mount"
#define MAX_HOOK_LINKS 256
#define MAX_LINKS_FOLLOWED 40

struct risky_name {
	const char *names; /* one or more in a row, anywhere in a path; what is below them counts too */
	const char *risk;
};

static const struct risky_name risky_names[] = {
	{".githooks", GIT_HOOK},
	{".husky", GIT_HOOK},
	{".pre-commit-config.yaml", GIT_HOOK},
	{"lefthook.yml", GIT_HOOK},
	{"lefthook-local.yml", GIT_HOOK},
	{".lefthook.yml", GIT_HOOK},
	{".gitconfig", GIT_CONFIG},
	{".config/git", GIT_CONFIG},
	{".hg/hgrc", "Mercurial configuration"},
	{".bashrc", START_UP_FILE},
	{".bashrc.d", START_UP_FILE},
	{".bash_profile", START_UP_FILE},
	{".bash_login", START_UP_FILE},
	{".bash_logout", START_UP_FILE},
	{".bash_aliases", START_UP_FILE},
	{".profile", START_UP_FILE},
	{".zshrc", START_UP_FILE},
	{".zshenv", START_UP_FILE},
	{".zprofile", START_UP_FILE},
	{".zlogin", START_UP_FILE},
	{".zlogout", START_UP_FILE},
	{".kshrc", START_UP_FILE},
	{".cshrc", START_UP_FILE},
	{".tcshrc", START_UP_FILE},
	{".xprofile", START_UP_FILE},
	{".config/fish", START_UP_FILE},
	{".config/autostart", START_UP_FILE},
	{".config/systemd", START_UP_FILE},
	{".envrc", "run on entering the folder"},
	{".direnv", "run on entering the folder"},
	{"mise.toml", "run on entering the folder"},
	{".mise.toml", "run on entering the folder"},
	{".vscode", EDITOR_TASK},
	{".idea", EDITOR_TASK},
	{".zed", EDITOR_TASK},
	{".devcontainer", EDITOR_TASK},
	{".devcontainer.json", EDITOR_TASK},
	{".dir-locals.el", EDITOR_TASK},
	{".exrc", EDITOR_TASK},
	{".vimrc", EDITOR_TASK},
	{".nvimrc", EDITOR_TASK},
	{".nvim.lua", EDITOR_TASK},
	{".config/nvim", EDITOR_TASK},
	{".claude", AGENT_SETTINGS},
	{".claude.json", AGENT_SETTINGS},
	{".mcp.json", AGENT_SETTINGS},
	{".codex", AGENT_SETTINGS},
	{".cursor", AGENT_SETTINGS},
	{".gemini", AGENT_SETTINGS},
	{".continue", AGENT_SETTINGS},
	{".windsurf", AGENT_SETTINGS},
	{".aider.conf.yml", AGENT_SETTINGS},
	{"opencode.json", AGENT_SETTINGS},
	{".opencode", AGENT_SETTINGS},
};

/* In a repository's own folder. */
static const struct risky_name risky_in_git[] = {
	{"hooks", GIT_HOOK},
	{"rebase-merge/git-rebase-todo", GIT_HOOK},
	{"config", GIT_CONFIG},
	{"config.worktree", GIT_CONFIG},
	{"info/attributes", GIT_CONFIG},
	{"commondir", GIT_POINTER},
	{"gitdir", GIT_POINTER},
	{"objects/info/alternates", GIT_POINTER},
};

static bool starts_with_names(const char *path, const char *names)
{
	size_t length = strlen(names);
	return strncasecmp(path, names, length) == 0 && (!path[length] || path[length] == '/');
}

/* A link in place of a folder on the way to a risky name would let a harmless name stand in for it. */
static const char *find_risk(const struct risky_name *table, size_t count, const char *path, bool is_link)
{
	for (const char *rest = path; *rest; rest += *rest == '/') {
		for (size_t i = 0; i < count; i++)
			if (glob_initial(*rest) == glob_initial(*table[i].names) &&
			    (starts_with_names(rest, table[i].names) ||
			     (is_link && starts_with_names(table[i].names, rest))))
				return table[i].risk;
		rest = strchrnul(rest, '/');
	}
	return NULL;
}

static bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

/* Every level counts: a guest could make "hooks" look like a repository of its own. */
static const char *risk_in_git(const struct arrival *arrival)
{
	const struct git_level *git = arrival->git;
	if (git && arrival->is_link)
		return GIT_POINTER;
	const char *risk = NULL;
	for (; git && !risk; git = git->outer) {
		const char *rest = arrival->path + git->path_length + 1;
		/* A branch may have any name, and git runs no sample. */
		bool is_harmless = starts_with(rest, "refs/") || starts_with(rest, "logs/") ||
				   (starts_with(rest, "hooks/") && ends_with(rest, ".sample"));
		if (streq(rest, "HEAD") && arrival->is_new)
			risk = "makes its folder a git repository";
		else if (!is_harmless)
			risk = find_risk(risky_in_git, ARRAY_SIZE(risky_in_git), rest, false);
	}
	return risk;
}

static const char *risk_of_link(const struct diff_tree *tree, const char *path, const struct file *link,
				const char *rest, int *budget);

/* Follows `target`, which has no ".." in it and lies below the top, to the first link on its way. */
static const char *risk_of_target(const struct diff_tree *tree, char *target, int *budget)
{
	const struct host_tree *host = &tree->host.tree;
	if (host->hidden &&
	    hide_matches_below(host->hidden, host->path, target, false, host->options.hides_secrets))
		return "a link to a hidden file";
	AUTO_FILE struct file file;
	view_top(&tree->after, &file);
	for (char *end = target + tree->top_length; *end && end[1] && file_exists(&file);) {
		end = strchrnul(end + 1, '/');
		const char separator = *end;
		*end = '\0';
		AUTO_FILE struct file folder = file;
		if (!view_look_up(&tree->after, &folder, target + tree->top_length, &file) &&
		    S_ISLNK(file.version.mode))
			return risk_of_link(tree, target, &file, separator ? end + 1 : "", budget);
		*end = separator;
	}
	return NULL;
}

bool climbs_after_a_name(const char *target)
{
	bool has_name = false;
	for (const char *name = target; *name; name += *name == '/') {
		size_t length = strcspn(name, "/");
		bool climbs = length == 2 && starts_with(name, "..");
		if (climbs && has_name)
			return true;
		has_name |= length && !climbs && !(length == 1 && *name == '.');
		name += length;
	}
	return false;
}

static const char *risk_of_link(const struct diff_tree *tree, const char *path, const struct file *link,
				const char *rest, int *budget)
{
	char target[PATH_MAX];
	if (!(*budget)--)
		return NULL; /* a loop leads nowhere */
	if (view_read_link(&tree->after, link, target) || climbs_after_a_name(target))
		return LINK_OUT;
	AUTO_FREE char *joined = xprintf("%s/../%s/%s", *target == '/' ? "" : path, target, rest);
	AUTO_FREE char *resolved = path_normalize(joined);
	return path_below(resolved, tree->spec->host_path) ? risk_of_target(tree, resolved, budget)
							   : LINK_OUT;
}

static const char *risk_by_host(const struct arrival *arrival)
{
	const struct strings *paths = arrival->run_by_host;
	for (size_t i = 0; i < paths->count; i++)
		if (path_below(arrival->path, paths->items[i]) ||
		    (arrival->is_link && path_below(paths->items[i], arrival->path)))
			return "a link or git's configuration on the host makes it a hook or setting";
	return NULL;
}

const char *risk_of_names(const char *path, bool is_link)
{
	return find_risk(risky_names, ARRAY_SIZE(risky_names), path, is_link);
}

const char *risk_of_arrival(const struct arrival *arrival)
{
	const char *name = path_last_name(arrival->path);
	if (strcasecmp(name, ".git") == 0)
		return GIT_POINTER;
	if (ends_with(name, ".code-workspace"))
		return EDITOR_TASK;
	return risk_in_git(arrival) ?: risk_of_names(arrival->judged, arrival->is_link) ?: risk_by_host(arrival);
}

const char *risk_of(const struct change *change, const struct git_level *git)
{
	/* A folder runs nothing, and each thing in it is judged by itself. */
	if (file_is_folder(&change->after))
		return NULL;
	const struct arrival arrival = {
		.path = change->path,
		/*
		 * A mount of part of ~/.claude is risky as a whole, but a work tree that lives there is not.
		 */
		.judged = change->tree->is_work_tree ? change_relative_path(change) : change->path,
		.is_link = S_ISLNK(change->after.version.mode),
		.is_new = !file_exists(&change->before) || file_is_folder(&change->before),
		.git = git,
		.run_by_host = &change->tree->run_by_host,
	};
	int budget = MAX_LINKS_FOLLOWED;
	return risk_of_arrival(&arrival)
		       ?: arrival.is_link
			  ? risk_of_link(change->tree, change->path, &change->after, "", &budget)
			  : NULL;
}

/* Adds where a link leads, even if nothing is there yet. */
static void add_target(struct strings *paths, const char *path)
{
	char target[PATH_MAX];
	if (read_link_at(AT_FDCWD, path, target))
		return;
	AUTO_FREE char *joined = xprintf("%s/../%s", *target == '/' ? "" : path, target);
	strings_add_owned(paths, realpath(path, NULL) ?: path_normalize(joined));
}

static void add_targets_in(struct strings *paths, const char *path)
{
	add_target(paths, path);
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRINGS struct strings names = {0};
	if (fd < 0 || list_folder(fd, &names))
		return;
	for (size_t i = 0; i < MIN(names.count, MAX_HOOK_LINKS); i++) {
		AUTO_FREE char *entry = path_join(path, names.items[i]);
		add_target(paths, entry);
	}
}

bool list_paths_run_by_host(const char *top, struct strings *paths)
{
	AUTO_STRINGS struct strings configured = {0};
	git_list_obeyed(top, &configured);
	/* A folder of settings may be under git itself. */
	bool is_work_tree = configured.count > 0;
	for (size_t i = 0; i < ARRAY_SIZE(risky_names); i++)
		is_work_tree &= !ends_with(top, risky_names[i].names);
	for (size_t i = 0; i < configured.count; i++) {
		strings_add(paths, configured.items[i]);
		add_targets_in(paths, configured.items[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(risky_names); i++) {
		AUTO_FREE char *path = path_join(top, risky_names[i].names);
		add_targets_in(paths, path);
	}
	return is_work_tree;
}
