/* The files that git on the host would run or obey in a repository, going by every level of its settings. */
#include "vfs/git/obeyed.h"

#include <fnmatch.h>

#include "vfs/git/repository.h"
#include "vfs/git/source.h"

#define MAX_LINKS_FOLLOWED 40
#define MAX_HOOK_LINKS 256
#define MAX_NAMED 4096
#define ENDS_WORD " \t\n;&|<>()`={}"

/* Relative paths start at the top of a work tree. */
struct named {
	struct strings paths;
	struct strings scripts; /* words of commands that count unless they are folders */
	struct strings words;   /* the others, which count if they are files */
};

static void named_free(struct named *named)
{
	strings_free(&named->paths);
	strings_free(&named->scripts);
	strings_free(&named->words);
}

struct scan {
	const char *file; /* the one being read */
	size_t files_read;
	struct named *named;
};

static bool matches_any(const char *const *patterns, const char *text)
{
	while (*patterns && fnmatch(*patterns, text, 0))
		patterns++;
	return *patterns;
}

// clang-format off
static const char *const commands[] = {
	"filter.*", "pager.*", "*.textconv", "*command", "*cmd", "*.external", "*.driver", "*.editor",
	"*.pager", "*.askpass", "*.gitproxy", "*.helper", "*.program", "*.fsmonitor", "*.uploadpack",
	"*.receivepack", "*.packobjectshook", "*.difffilter", "submodule.*.update", "*tool.*.path",
	"lfs.*.path", "lfs.*.args", "lfs.*.clean", "lfs.*.smudge", NULL,
};
static const char *const script_names[] = {
	"./*", "../*", "/*", "*.sh", "*.bash", "*.py", "*.pl", "*.rb", "*.js", "*.[cm]js", "*.ts", "*.php",
	"*.awk", "*.sed", "*.jq", "*.lua", "*.jar", NULL,
};
// clang-format on

static void add(struct strings *list, const char *path)
{
	const char *home = getenv("HOME");
	if (list->count < MAX_NAMED)
		strings_add_owned(list, home && starts_with(path, "~/") ? path_join(home, path + 2)
									: xstrdup(path));
}

/* What a shell would substitute before a slash, as in "$(git rev-parse --show-toplevel)/x", is taken for the
 * top. */
static void note_word(struct named *named, const char *word, bool follows_substitution, bool is_first,
		      bool is_alias)
{
	const char *slash = strchr(word, '/');
	AUTO_FREE char *path = starts_with(word, "$HOME/") ? xprintf("~%s", slash)
			       : slash && (*word == '$' || (follows_substitution && slash == word))
				       ? xprintf(".%s", slash)
				       : xstrdup(word);
	if (matches_any(script_names, path) || (slash && is_first))
		add(&named->scripts, path);
	else if (slash || !(is_alias || is_first))
		add(&named->words, path);
}

static void note_command(struct named *named, const char *command, bool is_alias)
{
	AUTO_BUFFER struct buffer word = {0};
	char quote = 0, before = 0;
	bool is_first = true;
	for (const char *next = command + (*command == '!');; next++) {
		if (*next && strchr("'\"", *next) && (!quote || quote == *next)) {
			quote = quote ? 0 : *next;
		} else if (*next && (quote || !strchr(ENDS_WORD, *next))) {
			next += *next == '\\' && next[1];
			buffer_add(&word, next, 1);
		} else {
			/* It may be a name with blanks, or the command of an "sh -c". */
			if (strpbrk(buffer_text(&word), ENDS_WORD))
				note_command(named, buffer_text(&word), is_alias);
			if (word.length)
				note_word(named, word.data, before && strchr(")}`", before), is_first,
					  is_alias);
			is_first &= !word.length;
			buffer_set_length(&word, 0);
			before = *next;
			if (!*next)
				return;
		}
	}
}

static void read_config(struct scan *scan, const char *path);

static void note_setting(const char *key, const char *value, void *context)
{
	struct scan *scan = context;
	const bool is_alias = starts_with(key, "alias.");
	if (!*value || strlen(value) >= PATH_MAX)
		return;
	if (git_is_include(key)) {
		/* Whatever its condition, which may hold tomorrow. */
		AUTO_FREE char *folder = path_parent(scan->file),
			       *path = git_expand_path(getenv("HOME"), folder, value);
		read_config(scan, path);
	} else if (streq(key, "core.hookspath") || streq(key, "init.templatedir")) {
		add(&scan->named->paths, value);
		/* Husky's hooks only call those in the folder above. */
		AUTO_FREE char *above = path_parent(value);
		if (streq(path_last_name(value), "_") && strchr(value, '/'))
			add(&scan->named->paths, above);
	} else if (is_alias ? *value == '!' : matches_any(commands, key)) {
		note_command(scan->named, value, is_alias);
	}
}

static void read_config(struct scan *scan, const char *path)
{
	const char *outer = scan->file;
	scan->file = path;
	add(&scan->named->paths, path);
	if (scan->files_read++ < GIT_MAX_CONFIG_FILES)
		git_config_visit(path, note_setting, scan);
	scan->file = outer;
}

static struct named by_user;

void git_note_obeyed_by_user(void)
{
	if (by_user.paths.count)
		return;
	AUTO_STRINGS struct strings files = {0};
	strings_add(&files, getenv("GIT_CONFIG_SYSTEM") ?: GIT_SYSTEM_CONFIG);
	git_list_user_configs(getenv("HOME") ?: "/", &files);
	struct scan scan = {.named = &by_user};
	for (size_t i = 0; i < files.count; i++)
		read_config(&scan, files.items[i]);
}

static void add_once(struct strings *paths, const char *path)
{
	if (paths->count < MAX_NAMED * 4 && !strings_contain(paths, path))
		strings_add(paths, path);
}

/* Adds each link on the way, and gives where it ends, even if nothing is there yet. */
static char *follow(const char *path, struct strings *links)
{
	AUTO_FREE char *done = xstrdup("/"), *pending = xstrdup(path);
	int count = 0;
	for (char *rest = pending; rest;) {
		AUTO_FREE char *joined = path_join(done, strsep(&rest, "/")), *step = path_normalize(joined);
		char target[PATH_MAX];
		if (count == MAX_LINKS_FOLLOWED || read_link_at(AT_FDCWD, step, target)) {
			free(done);
			done = TAKE(step);
			continue;
		}
		count++;
		add_once(links, step);
		if (*target == '/')
			done[1] = '\0';
		rest = path_join(target, rest ?: "");
		free(pending);
		pending = rest;
	}
	return TAKE(done);
}

struct listing {
	const char *folder;
	struct strings *paths;
	size_t links;
};

static int add_if_link(const struct dirent64 *entry, void *context)
{
	struct listing *listing = context;
	if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
		return 0;
	AUTO_FREE char *path = path_join(listing->folder, entry->d_name), *end = follow(path, listing->paths);
	add_once(listing->paths, end);
	return ++listing->links == MAX_HOOK_LINKS;
}

void add_with_links(struct strings *paths, const char *path)
{
	AUTO_FREE char *end = follow(path, paths);
	add_once(paths, end);
	AUTO_CLOSE int fd = open(end, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		visit_folder(fd, add_if_link, &(struct listing){end, paths, 0});
}

static void add_named(struct strings *paths, const char *top, const struct named *named)
{
	const struct strings *lists[] = {&named->paths, &named->scripts, &named->words};
	for (size_t kind = 0; kind < ARRAY_SIZE(lists); kind++) {
		for (size_t i = 0; i < lists[kind]->count; i++) {
			AUTO_FREE char *path = git_expand_path(NULL, top, lists[kind]->items[i]);
			struct stat st;
			if (lists[kind] == &named->paths ||
			    (stat(path, &st) ? lists[kind] == &named->scripts : S_ISREG(st.st_mode)))
				add_with_links(paths, path);
		}
	}
}

static void add_in(struct strings *paths, const char *folder, const char *name)
{
	AUTO_FREE char *path = path_join(folder, name);
	add_with_links(paths, path);
}

static void add_for_git_folder(struct strings *paths, const char *own, const char *known_top)
{
	AUTO_FREE char *common = git_source_common_folder(&git_host_source, own);
	AUTO_FREE char *top = known_top ? xstrdup(known_top) : git_source_work_tree(&git_host_source, own);
	AUTO_FREE char *shared = path_join(common, "config"), *private = path_join(own, "config.worktree");
	AUTO_FREE char *marker = top ? path_join(top, ".git") : NULL;
	CLEANUP(named_free) struct named named = {0};
	struct scan scan = {.named = &named};
	read_config(&scan, shared);
	read_config(&scan, private);
	add_named(paths, top ?: own, &named);
	add_named(paths, top ?: own, &by_user);
	add_in(paths, common, "hooks");
	add_in(paths, common, "objects/info/alternates");
	add_in(paths, own, "commondir");
	/* It may be a link to the git folder, which is not obeyed as a whole. */
	AUTO_FREE char *end = marker ? follow(marker, paths) : NULL;
	if (end && !git_has_type(end, S_IFDIR))
		add_once(paths, end);
}

void git_list_obeyed(const char *top, struct strings *paths)
{
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	if (!git_repository_follow(top, &repository) && !git_repository_find(top, &repository))
		return;
	git_note_obeyed_by_user();
	add_for_git_folder(paths, repository.own, top);
	AUTO_STRINGS struct strings folders = {0};
	git_source_list_folders(&git_host_source, repository.common, &folders);
	for (size_t i = 0; i < folders.count; i++)
		if (!streq(folders.items[i], repository.own))
			add_for_git_folder(paths, folders.items[i], NULL);
}
