#include "vfs/hiding/substitute.h"

#include "vfs/git/credentials.h"
#include "vfs/git/merge/merge.h"
#include "vfs/hiding/secret_names.h"
#include "vfs/hiding/secrets.h"

#define MAX_SETTINGS_BYTES ((size_t)8 << 20)
#define MAX_INCLUDED_FILES 256
#define MAX_GUESTS_OWN 4096

struct substitutes *substitutes_new(void)
{
	return NEW(struct substitutes);
}

void substitutes_free(struct substitutes *substitutes)
{
	for (size_t i = 0; i < HELD_SUBSTITUTES && substitutes->held[i].key; i++) {
		free(substitutes->held[i].key);
		close_fd(&substitutes->held[i].fd);
	}
	strings_free(&substitutes->included);
	strings_free(&substitutes->guests_own);
	free(substitutes);
}

struct including {
	struct secrets *secrets;
	const char *folder;
};

static void note_includes_of(struct secrets *secrets, const char *folder, const char *name);

/* Whatever its condition. */
static void note_include(const struct git_statement *statement, void *context)
{
	const struct including *including = context;
	struct secrets *secrets = including->secrets;
	struct strings *included = &secrets->substitutes->included;
	if (!git_is_include(statement->key) || included->count >= MAX_INCLUDED_FILES)
		return;
	AUTO_FREE char *path = git_expand_path(getenv("HOME"), including->folder, statement->value),
		       *real = NULL;
	AUTO_CLOSE int fd = secrets->source.open(secrets->source.context, path, &(struct stat){0}, &real);
	real = real ?: path_normalize(path);
	if (strings_contain(included, real))
		return;
	strings_add(included, real);
	AUTO_FREE char *folder = path_parent(path);
	note_includes_of(secrets, folder, path_last_name(path));
}

static void note_includes_of(struct secrets *secrets, const char *folder, const char *name)
{
	AUTO_BUFFER struct buffer text = {0};
	if (git_source_read(&secrets->source, folder, name, &text, MAX_SETTINGS_BYTES) == 0)
		git_config_scan(buffer_text(&text), note_include, &(struct including){secrets, folder});
}

static const struct strings *included_files(const struct hide_rules *rules)
{
	struct secrets *secrets = rules->secrets;
	if (secrets->substitutes->has_listed_includes)
		return &secrets->substitutes->included;
	secrets->substitutes->has_listed_includes = true;
	AUTO_STRINGS struct strings folders = {0};
	for (size_t i = 0; i < rules->anchor_count; i++)
		git_source_list_folders(&secrets->source, rules->anchors[i].host_path, &folders);
	for (size_t i = 0; i < folders.count; i++) {
		note_includes_of(secrets, folders.items[i], "config");
		note_includes_of(secrets, folders.items[i], "config.worktree");
	}
	return &secrets->substitutes->included;
}

static bool is_name_of_settings(const struct host_tree *tree, const char *name)
{
	if (*name == 'c' && (streq(name, "config") || streq(name, "config.worktree")))
		return true;
	/* pip's have the same form, but are written in place, which a write-through mount would refuse. */
	if (*name == 'p' && streq(name, "pip.conf"))
		return !tree->options.uncached;
	const char *git = strstr(name, "gitconfig");
	return streq(name, ".gitmodules") || streq(name, ".yarnrc.yml") ||
	       (git && (!git[strlen("gitconfig")] || (git == name + 1 && *name == '.')));
}

static bool is_named_as_settings(const struct host_tree *tree, const char *name)
{
	AUTO_STRINGS struct strings originals = {0};
	list_originals(name, &originals);
	for (size_t i = 0; i < originals.count; i++)
		if (is_name_of_settings(tree, originals.items[i]))
			return true;
	return is_name_of_settings(tree, name);
}

static bool has_substitutes(const struct host_tree *tree)
{
	return tree->hidden && tree->hidden->secrets;
}

bool substitute_may_be_named(const struct host_tree *tree, const char *name)
{
	if (!has_substitutes(tree))
		return false;
	if (streq(name, "index") || streq(name, "FETCH_HEAD") || is_named_as_settings(tree, name))
		return true;
	const struct strings *included = tree->options.owners == OWNERS_ARE_GUEST
						 ? included_files(tree->hidden)
						 : &(struct strings){0};
	for (size_t i = 0; i < included->count; i++)
		if (streq(path_last_name(included->items[i]), name))
			return true;
	return false;
}

bool substitute_may_be_in(const char *folder)
{
	const char *name = path_last_name(folder);
	return streq(name, ".git") || streq(name, "logs") || strstr(folder, "/logs/refs");
}

static enum substitute_kind kind_with_credentials(const struct host_tree *tree, const char *path)
{
	AUTO_FREE char *folder = path_parent(path);
	const char *name = path_last_name(path), *above = path_last_name(folder);
	if (streq(name, "FETCH_HEAD") || (streq(above, "logs") && streq(name, "HEAD")) ||
	    strstr(path, "/logs/refs/"))
		return SUBSTITUTE_LOG;
	/* Such as "config.bak". */
	const bool is_copy = streq(above, ".git") && strstr(name, "config");
	return is_copy || is_named_as_settings(tree, name) ||
			       strings_contain(included_files(tree->hidden), path)
		       ? SUBSTITUTE_SETTINGS
		       : SUBSTITUTE_NONE;
}

enum substitute_kind substitute_kind_of(const struct host_tree *tree, const char *path)
{
	if (!has_substitutes(tree))
		return SUBSTITUTE_NONE;
	if (streq(path_last_name(path), "index"))
		return tree->options.owners == OWNERS_KEPT ? SUBSTITUTE_NONE : SUBSTITUTE_INDEX;
	const enum substitute_kind kind =
		tree->options.hides_secrets ? kind_with_credentials(tree, path) : SUBSTITUTE_NONE;
	return kind && hide_judge(tree->hidden, path, false, false) != HIDE_LIFTED ? kind : SUBSTITUTE_NONE;
}

static bool has_entry(const struct host_tree *tree, const char *folder, const char *name)
{
	AUTO_CLOSE int fd = git_source_open(&tree->hidden->secrets->source, folder, name, NULL);
	return fd != -ENOENT;
}

bool substitutes_allow_moving(const struct host_tree *tree, const char *from, const char *to)
{
	const struct strings *included = included_files(tree->hidden);
	for (size_t i = 0; i < included->count; i++)
		if (path_below(included->items[i], from))
			return false;
	if (streq(path_last_name(from), "logs"))
		return streq(path_last_name(to), "logs") ||
		       !(has_entry(tree, from, "HEAD") || has_entry(tree, from, "refs"));
	return !strstr(from, "/logs/refs") || strstr(to, "/logs/refs/");
}

/* What git tracks is a sample, and must not look changed. */
static bool is_sample(const struct conversion *conversion)
{
	AUTO_SECRET struct secret secret;
	const struct host_tree tree = {.hidden = conversion->tree->hidden, .path = conversion->tree->path};
	secret_judge(&tree, conversion->path, &secret);
	return secret.verdict == SECRET_COPIED;
}

static bool says_what_it_is(const struct buffer *text)
{
	AUTO_FREE char *format = git_config_value(buffer_text(text), "core.repositoryformatversion");
	return format;
}

/* "config" is a common name. */
static bool is_settings(const struct conversion *conversion, const struct buffer *text)
{
	const char *path = conversion->path;
	return !is_name_or_copy_of(path_last_name(path), "config") || strstr(path, "/.git/") ||
	       strstr(path, "/git/config") || says_what_it_is(text) ||
	       strings_contain(included_files(conversion->tree->hidden), path);
}

/* One that is too large, or starts otherwise, is not git's, and leaves `out` empty. */
static int read_whole(const struct conversion *conversion, int fd, struct buffer *out)
{
	const size_t limit =
		conversion->kind == SUBSTITUTE_SETTINGS ? MAX_SETTINGS_BYTES : GIT_INDEX_MAX_BYTES;
	char start[2 * GIT_MAX_HASH_SIZE + 2] = "";
	struct stat st;
	if (fstat(fd, &st) || pread(fd, start, sizeof(start) - 1, 0) < 0)
		return or_errno(-1);
	if ((uint64_t)st.st_size > limit ||
	    (conversion->kind == SUBSTITUTE_INDEX && !starts_with(start, "DIRC")) ||
	    (conversion->kind == SUBSTITUTE_LOG && !git_id_length(start)))
		return 0;
	buffer_reserve(out, st.st_size + (1 << 20) * (st.st_size > 1 << 20));
	return read_to_end(fd, out, limit);
}

static bool strip(const struct conversion *conversion, const struct buffer *text, struct buffer *out)
{
	struct secrets *secrets = conversion->tree->hidden->secrets;
	if (conversion->kind == SUBSTITUTE_LOG)
		return git_strip_urls(text, out);
	if (!is_settings(conversion, text))
		return false;
	AUTO_FREE char *folder = path_parent(conversion->path);
	git_config_scan(buffer_text(text), note_include, &(struct including){secrets, folder});
	return git_strip_settings(text, &secrets->substitutes->guests_own, out);
}

int substitute_for_guest(const struct conversion *conversion, int fd, struct buffer *out)
{
	AUTO_BUFFER struct buffer text = {0};
	const bool is_index = conversion->kind == SUBSTITUTE_INDEX;
	int err = read_whole(conversion, fd, is_index ? out : &text);
	if (err)
		return err;
	/* What git would not take for an index is none. */
	const bool differs = is_index ? index_for_guest(conversion, out) > 0 : strip(conversion, &text, out);
	return differs && !is_sample(conversion);
}

static int settings_for_host(const struct conversion *conversion, const struct buffer *text,
			     const struct buffer *original, struct buffer *out)
{
	if (!is_settings(conversion, original))
		return 0;
	git_restore_settings(text, original, out);
	if (out->length == text->length && memcmp(buffer_text(out), buffer_text(text), out->length) == 0)
		return 0;
	/* Else they would not be taken out again, at least once its folder has been renamed. */
	return out->length > MAX_SETTINGS_BYTES ? -EFBIG : says_what_it_is(out) || !says_what_it_is(original);
}

int substitute_for_host(const struct conversion *conversion, int fd, int original_fd, struct buffer *out)
{
	AUTO_BUFFER struct buffer text = {0}, original = {0};
	if (conversion->kind == SUBSTITUTE_LOG || (original_fd >= 0 && is_sample(conversion)))
		return 0;
	const bool is_index = conversion->kind == SUBSTITUTE_INDEX;
	int err = read_whole(conversion, fd, is_index ? out : &text);
	err = err ?: original_fd < 0 ? 0 : read_whole(conversion, original_fd, &original);
	if (err)
		return err;
	return is_index ? index_for_host(conversion, out, &original) > 0
			: settings_for_host(conversion, &text, &original, out);
}

void substitute_note_written(const struct host_tree *tree, int fd)
{
	struct strings *own = &tree->hidden->secrets->substitutes->guests_own;
	AUTO_BUFFER struct buffer text = {0};
	AUTO_STRINGS struct strings found = {0};
	if (read_to_end(fd, &text, MAX_SETTINGS_BYTES) == 0)
		git_list_credentials(&text, &found);
	for (size_t i = 0; i < found.count && own->count < MAX_GUESTS_OWN; i++)
		if (strlen(found.items[i]) < PATH_MAX && !strings_contain(own, found.items[i]))
			strings_add(own, found.items[i]);
	strings_sort(own);
}
