/* What each file in a git folder is for, as gitrepository-layout(5) describes it. */
#include "vfs/git/merge/merge.h"
#include "vfs/git/repository.h"
#include "vfs/git/wildmatch.h"

#define HEX "[0-9a-f]"

/* The first that matches decides. */
static const struct {
	const char *pattern;
	enum git_file kind;
} layout[] = {
	{"objects/" HEX HEX "/" HEX "*", GIT_FILE_OBJECT},
	{"objects/" HEX HEX, GIT_FILE_OBJECT},
	{"objects/pack/multi-pack-index*", GIT_FILE_SCRATCH},
	{"objects/pack/multi-pack-index.d/*", GIT_FILE_SCRATCH},
	{"objects/pack/*.keep", GIT_FILE_ORDINARY},
	{"objects/pack/[!.]*-" HEX "*.*", GIT_FILE_OBJECT},
	{"objects/pack", GIT_FILE_OBJECT},
	{"objects", GIT_FILE_OBJECT},
	{"objects/info/packs", GIT_FILE_SCRATCH},
	{"objects/info/commit-graph", GIT_FILE_SCRATCH},
	{"objects/info/commit-graphs", GIT_FILE_SCRATCH},
	{"objects/info/commit-graphs/*", GIT_FILE_SCRATCH},
	{"HEAD", GIT_FILE_HEAD},
	{"index", GIT_FILE_INDEX},
	{"packed-refs", GIT_FILE_PACKED_REFS},
	{"logs/refs/**/*.lock", GIT_FILE_ORDINARY},
	{"logs/refs/**", GIT_FILE_REFLOG},
	{"logs/HEAD", GIT_FILE_REFLOG},
	{"refs/**/*.lock", GIT_FILE_ORDINARY},
	{"refs/heads/**", GIT_FILE_BRANCH},
	{"refs/stash", GIT_FILE_BRANCH},
	{"refs/remotes/**", GIT_FILE_SCRATCH},
	{"sharedindex.*", GIT_FILE_SCRATCH},
	{"info/refs", GIT_FILE_SCRATCH},
	{"gc.log", GIT_FILE_SCRATCH},
	{"gc.pid", GIT_FILE_SCRATCH},
	{"gitk.cache", GIT_FILE_SCRATCH},
	{"COMMIT_EDITMSG", GIT_FILE_SCRATCH},
	{"TAG_EDITMSG", GIT_FILE_SCRATCH},
	{"NOTES_EDITMSG", GIT_FILE_SCRATCH},
	{"EDIT_DESCRIPTION", GIT_FILE_SCRATCH},
	{"ORIG_HEAD", GIT_FILE_SCRATCH},
	{"FETCH_HEAD", GIT_FILE_SCRATCH},
	{"AUTO_MERGE", GIT_FILE_SCRATCH},
};

static enum git_file kind_in_git_folder(const char *relative)
{
	for (size_t i = 0; i < ARRAY_SIZE(layout); i++)
		if (*relative == *layout[i].pattern && git_wildmatch(layout[i].pattern, relative, false))
			return layout[i].kind;
	return GIT_FILE_ORDINARY;
}

static bool is_git_folder(const char *path, const char *end)
{
	AUTO_FREE char *folder = xstrndup(path, end - path), *common = git_common_folder(folder);
	return common;
}

/* The worktree's folder in COMMON/worktrees is the part of `path` before `end`. */
static bool is_out_of_sight(const char *path, const char *end, const struct strings *mounts)
{
	AUTO_FREE char *folder = xstrndup(path, end - path), *marker = git_worktree_marker(folder);
	AUTO_FREE char *top = marker ? path_parent(marker) : NULL;
	return top && !path_is_below_any(top, mounts);
}

enum git_file git_file_kind(const char *host_path, const struct strings *mounts)
{
	/* A git folder can have any name, so it is the rest of the path that says where to look for one. */
	for (const char *slash = host_path; slash; slash = strchr(slash + 1, '/')) {
		const char *rest = slash + 1;
		if (mounts && starts_with(rest, "worktrees/") && is_git_folder(host_path, slash) &&
		    is_out_of_sight(host_path, strchrnul(rest + strlen("worktrees/"), '/'), mounts))
			return GIT_FILE_OTHER_WORKTREE;
		enum git_file kind = kind_in_git_folder(rest);
		if (kind != GIT_FILE_ORDINARY && is_git_folder(host_path, slash))
			return kind;
	}
	return GIT_FILE_ORDINARY;
}

enum git_file git_file_kind_by_name(const char *path)
{
	const char *folder = strstr(path, ".git/");
	enum git_file kind = GIT_FILE_ORDINARY;
	for (const char *slash = folder ? strchr(folder, '/') : NULL; slash && !kind;
	     slash = strchr(slash + 1, '/'))
		kind = kind_in_git_folder(slash + 1);
	return kind;
}

const char *git_ref_name(const char *path)
{
	const char *name = strstr(path, "/refs/");
	return name ? name + 1 : path;
}

char *git_branch_of_head(const char *head_path, const char *text)
{
	if (!starts_with(text, "ref: refs/") || strstr(text, ".."))
		return NULL;
	const char *name = text + strlen("ref: ");
	AUTO_FREE char *folder = xstrndup(head_path, MAX(path_last_name(head_path) - head_path - 1, 0));
	/* A worktree's branches are in the common folder. */
	char *worktrees = strrchr(folder, '/');
	worktrees = worktrees ? memrchr(folder, '/', worktrees - folder) : NULL;
	if (worktrees && starts_with(worktrees, "/worktrees/") && !streq(path_last_name(folder), ".git"))
		*worktrees = '\0';
	return xprintf("%s/%.*s", folder, (int)MIN(strcspn(name, "\r\n"), PATH_MAX), name);
}

/* The host's work on a ref outweighs the guest's removal of it. */
enum git_ref_verdict git_ref_verdict(const char *base, const char *ours, const char *theirs)
{
	if (streq(theirs, base))
		return GIT_REF_OURS;
	return !*ours || streq(ours, base) || streq(ours, theirs) ? GIT_REF_THEIRS : GIT_REF_CONFLICT;
}

void git_packed_ref(const struct buffer *packed_refs, const char *name, struct buffer *value)
{
	AUTO_FREE char *ending = xprintf(" %s\n", name);
	const char *text = buffer_text(packed_refs), *end = strstr(text, ending);
	if (!end)
		return;
	const char *newline = memrchr(text, '\n', end - text), *start = newline ? newline + 1 : text;
	buffer_printf(value, "%.*s\n", (int)(end - start), start);
}

enum git_merge_result git_merge_file(enum git_file kind, const struct git_merge *merge, struct buffer *merged)
{
	enum git_merge_result result = GIT_MERGE_FAILED;
	if (kind == GIT_FILE_INDEX)
		result = git_merge_index(merge, merged);
	else if (kind == GIT_FILE_REFLOG)
		result = git_merge_reflog(merge, merged);
	else if (kind == GIT_FILE_PACKED_REFS)
		result = git_merge_packed_refs(merge, merged);
	if (result != GIT_MERGE_MADE)
		buffer_free(merged);
	return result;
}
