#include "vfs/git/lookup.h"

#include "base/clock.h"

static void forget(struct git_cached_index *cached)
{
	free(cached->git_folder);
	git_index_free(&cached->index);
	while (cached->mark_count)
		free(cached->marks[--cached->mark_count].last_path);
	free(cached->marks);
	*cached = (struct git_cached_index){0};
}

void git_lookups_free(struct git_lookups *lookups)
{
	for (size_t i = 0; i < GIT_CACHED_INDEXES; i++)
		forget(&lookups->indexes[i]);
}

int git_read_in_place(void *place, const char *name, struct buffer *out)
{
	const struct git_place *where = place;
	return git_source_read(where->source, where->folder, name, out, GIT_INDEX_MAX_BYTES);
}

static bool is_no_project(const char *folder)
{
	const char *variable = getenv("HOME");
	AUTO_FREE char *home = variable ? realpath(variable, NULL) : NULL;
	return streq(folder, "/etc") || (home && path_below(home, folder));
}

/* Gives the git folder, and in `*relative` the end of `path` by which that knows it. */
static char *find_repository(const struct git_source *source, const char *path, const char **relative)
{
	AUTO_FREE char *folder = xstrdup(path);
	for (char *slash; (slash = strrchr(folder, '/')) && !streq(slash, "/.git");) {
		*slash = '\0';
		if (!*folder)
			break;
		*relative = path + strlen(folder) + 1;
		AUTO_CLOSE int marker = git_source_open(source, folder, ".git", NULL);
		if (marker != -ENOENT && is_no_project(folder))
			break;
		if (marker != -ENOENT)
			return marker == -EISDIR ? path_join(folder, ".git")
						 : git_source_follow(source, folder, ".git", "gitdir: ");
	}
	return NULL;
}

bool git_index_is_locked(const struct git_source *source, const char *path)
{
	const char *relative;
	AUTO_FREE char *git_folder = find_repository(source, path, &relative);
	AUTO_CLOSE int lock = git_folder ? git_source_open(source, git_folder, "index.lock", NULL) : -ENOENT;
	return lock >= 0;
}

static bool may_be_split(const struct git_place *place)
{
	AUTO_STRINGS struct strings names = {0};
	place->source->list(place->source->context, place->folder, &names);
	for (size_t i = 0; i < names.count; i++)
		if (starts_with(names.items[i], "sharedindex."))
			return true;
	return false;
}

static void begin(struct git_cached_index *cached, const struct git_source *source, int fd)
{
	struct git_place place = {source, cached->git_folder};
	const size_t hash_size = cached->index.hash_size = git_source_hash_size(source, place.folder);
	AUTO_BUFFER struct buffer file = {0};
	APPEND(cached->marks, cached->mark_count) = (struct git_index_mark){0};
	cached->is_whole = may_be_split(&place);
	if (cached->is_whole &&
	    (read_to_end(fd, &file, GIT_INDEX_MAX_BYTES) ||
	     git_index_parse(&cached->index, &file, hash_size, git_read_in_place, &place)))
		git_index_free(&cached->index);
}

/* That with the first entry which does not sort before `key`, if there is one. */
static bool load_part(struct git_cached_index *cached, int fd, const char *key)
{
	struct git_index *index = &cached->index;
	struct git_index_mark next;
	size_t part = 1;
	for (;; part++) {
		if (part == cached->mark_count) {
			if (!git_index_read_part(index, fd, &cached->marks[part - 1], false, &next))
				return false;
			APPEND(cached->marks, cached->mark_count) = next;
		}
		if (strcmp(cached->marks[part].last_path, key) >= 0)
			break;
	}
	if (part == cached->part)
		return true;
	const struct git_index empty = {.hash_size = index->hash_size, .version = index->version};
	git_index_free(index);
	*index = empty;
	cached->part = part;
	if (git_index_read_part(index, fd, &cached->marks[part - 1], true, &next))
		free(next.last_path);
	return true;
}

static struct git_cached_index *cache_for(struct git_lookups *lookups, const char *git_folder,
					  const struct stat *file)
{
	struct git_cached_index *cached = lookups->indexes, *end = cached + GIT_CACHED_INDEXES;
	while (cached < end && !streq(cached->git_folder ?: "", git_folder))
		cached++;
	if (cached == end)
		cached = &lookups->indexes[lookups->next++ % GIT_CACHED_INDEXES];
	else if (cached->file.st_ino == file->st_ino && cached->file.st_size == file->st_size &&
		 time_equal(cached->file.st_ctim, file->st_ctim))
		return cached;
	forget(cached);
	*cached = (struct git_cached_index){xstrdup(git_folder), .file = *file};
	return cached;
}

bool git_look_up(struct git_lookups *lookups, const struct git_source *source, const char *path,
		 bool is_folder, struct git_found *found)
{
	const char *relative = NULL;
	struct stat file = {0};
	AUTO_FREE char *git_folder = find_repository(source, path, &relative);
	AUTO_CLOSE int fd = git_folder ? git_source_open(source, git_folder, "index", &file) : -ENOENT;
	if (fd < 0 || file.st_size > GIT_INDEX_MAX_BYTES)
		return false;
	struct git_cached_index *cached = cache_for(lookups, git_folder, &file);
	const struct git_index *index = &cached->index;
	AUTO_FREE char *key = xprintf("%s%s", relative, is_folder ? "/" : "");
	if (!cached->marks)
		begin(cached, source, fd);
	const size_t number = cached->is_whole || load_part(cached, fd, key)
				      ? git_entries_before(index->entries, index->count, key)
				      : index->count;
	if (number == index->count)
		return false;
	*found = (struct git_found){cached, &index->entries[number]};
	return is_folder ? starts_with(found->entry->path, key) : streq(found->entry->path, key);
}
