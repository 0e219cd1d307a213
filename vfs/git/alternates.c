#include "vfs/git/alternates.h"

#include "vfs/git/merge/bookkeeping.h"
#include "vfs/git/objects.h"
#include "vfs/git/repository.h"

#define MAX_COMMITS 4096
#define MAX_PACKED_REFS_BYTES (64 << 20)
#define MAX_TIPS 16
#define ON_BRANCH "ref: "

/* HEAD, and the first of the packed refs. Each line starts with a commit's name. */
static void list_tips(const char *git_folder, struct buffer *tips)
{
	AUTO_BUFFER struct buffer head = {0}, packed = {0};
	git_source_read(&git_host_source, git_folder, "HEAD", &head, PATH_MAX);
	git_source_read(&git_host_source, git_folder, "packed-refs", &packed, MAX_PACKED_REFS_BYTES);
	if (starts_with(buffer_text(&head), ON_BRANCH "refs/") && !strstr(head.data, "..")) {
		head.data[strcspn(head.data, "\r\n")] = '\0';
		const char *branch = head.data + strlen(ON_BRANCH);
		if (git_source_read(&git_host_source, git_folder, branch, tips, PATH_MAX))
			git_packed_ref(&packed, branch, tips);
	} else {
		buffer_add_text(tips, buffer_text(&head));
	}
	buffer_printf(tips, "\n%s", buffer_text(&packed));
}

/* Goes by first parents. */
static bool has_ancestor(const struct git_objects *objects, const struct git_objects *borrowed,
			 struct git_id id, size_t *budget)
{
	for (; *budget; --*budget) {
		AUTO_BUFFER struct buffer commit = {0};
		if (git_object_read(borrowed, &id, GIT_COMMIT, &commit) == 0)
			return true;
		const char *second_line = git_object_read(objects, &id, GIT_COMMIT, &commit)
						  ? NULL
						  : strchr(buffer_text(&commit), '\n');
		if (!second_line || !starts_with(second_line, "\nparent ") ||
		    !git_id_parse(second_line + strlen("\nparent "), objects->hash_size, &id))
			break;
	}
	return false;
}

static bool shares_history(const struct git_objects *objects, const char *git_folder, const char *folder)
{
	AUTO_GIT_OBJECTS struct git_objects borrowed = {objects->source, objects->hash_size, {0}};
	git_objects_add(&borrowed, folder);
	AUTO_BUFFER struct buffer tips = {0};
	list_tips(git_folder, &tips);
	size_t budget = MAX_COMMITS, tried = 0;
	FOR_EACH_LINE(line, &tips) {
		struct git_id id;
		if (git_id_parse(line, objects->hash_size, &id) &&
		    has_ancestor(objects, &borrowed, id, &budget))
			return true;
		if (++tried == MAX_TIPS)
			break;
	}
	return false;
}

void git_list_alternates(const char *git_folder, struct strings *folders)
{
	AUTO_GIT_OBJECTS struct git_objects objects = {.source = &git_host_source};
	AUTO_FREE char *own = path_join(git_folder, "objects");
	git_objects_add(&objects, own);
	if (objects.folders.count > 1)
		objects.hash_size = git_source_hash_size(&git_host_source, git_folder);
	for (size_t i = 1; i < objects.folders.count; i++)
		if (shares_history(&objects, git_folder, objects.folders.items[i]))
			strings_add(folders, objects.folders.items[i]);
}
