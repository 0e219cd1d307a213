#include "vfs/git/objects.h"

#include "vfs/git/repository.h"

void git_objects_add(struct git_objects *objects, const char *folder)
{
	if (objects->folders.count > GIT_MAX_ALTERNATES || strings_contain(&objects->folders, folder))
		return;
	strings_add(&objects->folders, folder);
	AUTO_BUFFER struct buffer list = {0};
	if (git_source_read(objects->source, folder, "info/alternates", &list, GIT_MAX_ALTERNATES * PATH_MAX))
		return;
	FOR_EACH_LINE(line, &list) {
		AUTO_FREE char *joined = git_expand_path(NULL, folder, line), *other = path_normalize(joined);
		if (*line != '#')
			git_objects_add(objects, other);
	}
}

void git_objects_free(struct git_objects *objects)
{
	strings_free(&objects->folders);
}

static int read_loose(const struct git_objects *objects, const char *folder, const struct git_id *id,
		      struct buffer *out)
{
	AUTO_BUFFER struct buffer name = {0};
	git_id_print(id->bytes, 1, &name);
	buffer_add_text(&name, "/");
	git_id_print(id->bytes + 1, objects->hash_size - 1, &name);
	AUTO_CLOSE int fd = git_source_open(objects->source, folder, name.data, NULL);
	int err = fd < 0 ? fd : git_inflate(fd, 0, out);
	if (err || strlen(buffer_text(out)) == out->length)
		return err ?: -EBADMSG;
	const int type = starts_with(out->data, "blob ")     ? GIT_BLOB
			 : starts_with(out->data, "commit ") ? GIT_COMMIT
							     : 0;
	buffer_drop_front(out, strlen(out->data) + 1);
	return type;
}

static int read_in(const struct git_objects *objects, const char *folder, const struct git_id *id,
		   enum git_object_type type, struct buffer *out)
{
	int found = read_loose(objects, folder, id, out);
	if (found == -ENOENT)
		found = git_pack_read(objects, folder, id, out);
	if (found == (int)type)
		return 0;
	buffer_free(out);
	return found < 0 ? found : -ENOENT;
}

int git_object_read(const struct git_objects *objects, const struct git_id *id, enum git_object_type type,
		    struct buffer *out)
{
	int err = -ENOENT;
	for (size_t i = 0; err == -ENOENT && i < objects->folders.count; i++)
		err = read_in(objects, objects->folders.items[i], id, type, out);
	return err;
}
