/* Reads git's files on the host, also once the supervisor is confined. */
#include "vfs/git/repository.h"

static struct remembered {
	char *path;
	struct buffer contents;
} * remembered;
static size_t remembered_count;

static const struct buffer *recall(const char *path)
{
	for (size_t i = 0; i < remembered_count; i++)
		if (streq(remembered[i].path, path))
			return &remembered[i].contents;
	return NULL;
}

int git_read_file(const char *path, struct buffer *out, size_t limit)
{
	/* A setting can name a device, and just opening one can have an effect. */
	struct stat st;
	if (stat(path, &st))
		return or_errno(-1);
	if (!S_ISREG(st.st_mode))
		return -EINVAL;
	if ((uint64_t)st.st_size > limit)
		return -EFBIG;
	int err = read_file_at(AT_FDCWD, path, out, limit);
	const struct buffer *earlier = err == -EACCES ? recall(path) : NULL;
	if (!earlier)
		return err;
	buffer_add(out, earlier->data, earlier->length);
	return 0;
}

bool git_has_type(const char *path, mode_t type)
{
	struct stat st;
	return lstat(path, &st) == 0 && (st.st_mode & S_IFMT) == type;
}

bool git_remember_file(const char *path)
{
	AUTO_BUFFER struct buffer contents = {0};
	if (recall(path))
		return true;
	if (git_read_file(path, &contents, GIT_CONFIG_MAX_BYTES))
		return false;
	struct remembered file = {.path = xstrdup(path)};
	buffer_add(&file.contents, contents.data, contents.length);
	APPEND(remembered, remembered_count) = file;
	return true;
}
