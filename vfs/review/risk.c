/* Names are compared without regard to case, since the host's file system may fold it. */
#include "vfs/review/risk.h"

#include <fnmatch.h>

#include "vfs/git/obeyed.h"
#include "vfs/git/repository.h"
#include "vfs/review/diff.h"

#define GIT_HOOK "a git hook"
#define GIT_CONFIG "git configuration"
#define GIT_POINTER "points git at another folder"
#define START_UP_FILE "a shell start-up file"
#define EDITOR_TASK "editor tasks or settings"
#define AGENT_SETTINGS "agent settings"
#define LINK_OUT "a link that points out of the mount"
#define MAX_LINKS_FOLLOWED 40

/* Each pattern is one or more names in a row, anywhere in a path. What is below them counts too. */
struct risky_names {
	const char *risk;
	const char *const *patterns;
};

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

// clang-format off
static const struct risky_names risky_names[] = {
	{GIT_HOOK, NAMES(
		".githooks", ".git-hooks", ".husky", ".huskyrc*", "husky.config.*", ".pre-commit-config.y*ml",
		"lefthook.*", "lefthook-local.*", ".lefthook*", ".config/lefthook*")},
	{GIT_CONFIG, NAMES(
		".gitconfig", ".config/git")},
	{"Mercurial configuration", NAMES(
		".hg/hgrc*", ".hgrc", ".config/hg")},
	{START_UP_FILE, NAMES(
		".bashrc", ".bashrc.d", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
		".bash_completion", ".profile", ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout",
		".zsh*.zwc", ".zprofile.zwc", ".zlog*.zwc", ".config/zsh", ".kshrc", ".mkshrc", ".shrc",
		".cshrc", ".tcshrc", ".login", ".logout", ".xprofile", ".xinitrc", ".xsession", ".xsessionrc",
		".pam_environment", ".config/fish", ".config/autostart", ".config/systemd",
		".config/environment.d")},
	{"run on entering the folder", NAMES(
		".envrc", ".envrc.*", ".direnv", ".direnvrc", ".config/direnv", "mise.toml", "mise.*.toml",
		".mise.toml", ".mise.*.toml", ".mise", "mise/config*.toml", "mise/conf.d", "mise/tasks",
		"mise-tasks", ".mise-tasks", ".miserc.toml", ".config/mise*", ".rtx.toml", ".rtx.*.toml")},
	{EDITOR_TASK, NAMES(
		".vscode", ".idea", ".run", ".zed", ".config/zed", ".devcontainer", ".devcontainer.json",
		".dir-locals.el", ".dir-locals-2.el", ".emacs", ".emacs.el", ".emacs.d", ".config/emacs",
		".exrc", "_exrc", ".vimrc", "_vimrc", ".gvimrc", "_gvimrc", ".lvimrc", ".vim", ".config/vim",
		".nvimrc", ".nvim.lua", ".lazy.lua", ".config/nvim")},
	{AGENT_SETTINGS, NAMES(
		".claude", ".claude.json", ".mcp.json", ".codex", ".cursor", ".gemini", ".continue",
		".continuerc.json", ".windsurf", ".codeium", ".aider.conf.y*ml", "opencode.json",
		"opencode.jsonc", ".opencode", ".opencode.json", ".config/opencode", ".github/hooks")},
	{"a CI workflow", NAMES(
		".github/workflows", ".github/actions", ".gitea/workflows", ".forgejo/workflows",
		".gitlab-ci.y*ml", ".gitlab/ci", ".circleci", ".buildkite", ".travis.y*ml", ".drone.*",
		".woodpecker*", ".cirrus.*", ".semaphore", ".teamcity", ".tekton", "Jenkinsfile*",
		"azure-pipelines*", ".azure-pipelines*", "bitbucket-pipelines.y*ml", "appveyor.y*ml",
		".appveyor.y*ml", "cloudbuild.y*ml", "cloudbuild.json", "buildspec.y*ml")},
};

/* In a repository's own folder. */
static const struct risky_names risky_in_git[] = {
	{GIT_HOOK, NAMES("hooks", "rebase-merge/git-rebase-todo")},
	{GIT_CONFIG, NAMES("config", "config.worktree", "info/attributes")},
	{GIT_POINTER, NAMES("commondir", "gitdir", "objects/info/alternates")},
};
// clang-format on

static bool starts_with_names(const char *path, const char *names)
{
	size_t length = strlen(names);
	return strncasecmp(path, names, length) == 0 && (!path[length] || path[length] == '/');
}

/* A link in place of a folder on the way to a risky name would let a harmless name stand in for it. */
static bool starts_like(const char *path, const char *pattern, bool is_link)
{
	/* No pattern has a wildcard that early. */
	if (glob_initial(path[0]) != glob_initial(pattern[0]) ||
	    glob_initial(path[1]) != glob_initial(pattern[1]))
		return false;
	return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR | FNM_CASEFOLD) == 0 ||
	       (is_link && starts_with_names(pattern, path));
}

static const char *find_risk(const struct risky_names *table, size_t count, const char *path, bool is_link)
{
	for (const char *rest = path; *rest; rest += *rest == '/') {
		for (size_t i = 0; i < count; i++)
			for (const char *const *pattern = table[i].patterns; *pattern; pattern++)
				if (starts_like(rest, *pattern, is_link))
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
	if (ends_with(name, ".code-workspace") || ends_with(name, ".ipr") || ends_with(name, ".iws"))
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

/* `relative` is "" for the top. */
static void add_risky_entries(struct strings *paths, const char *top, const char *relative)
{
	AUTO_FREE char *folder = path_join(top, relative);
	AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRINGS struct strings names = {0};
	if (fd < 0 || list_folder(fd, &names))
		return;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *name = xprintf("%s%s%s", relative, *relative ? "/" : "", names.items[i]);
		AUTO_FREE char *path = path_join(top, name);
		if (risk_of_names(name, false))
			add_with_links(paths, path);
		else if (!*relative && risk_of_names(name, true))
			add_risky_entries(paths, top, name);
	}
}

bool list_paths_run_by_host(const char *top, struct strings *paths)
{
	AUTO_FREE char *work_tree = git_work_tree_around(top), *above = path_parent(top);
	git_list_obeyed(work_tree ?: top, paths);
	add_risky_entries(paths, top, "");
	/* A folder of settings may be under git itself. */
	AUTO_FREE char *last_two = path_join(path_last_name(above), path_last_name(top));
	const bool is_settings =
		risk_of_names(path_last_name(top), false) ||
		(risk_of_names(last_two, false) && !risk_of_names(path_last_name(above), false));
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	return git_repository_find(top, &repository) && !is_settings;
}
