#include "helpers/image/tree.h"

#include <sys/xattr.h>

#include "base/message.h"
#include "helpers/image/layer.h"
#include "vfs/hiding/records.h"
#include "vfs/review/files.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct writing_tree {
	const int *layers;
	int folder; /* only one is open, however deep the tree is */
	struct buffer path, records;
	uint32_t last_number;
};

int write_new_file(int folder, const char *name, const struct buffer *bytes)
{
	AUTO_CLOSE int fd = or_errno(openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
	return fd < 0 ? fd : write_all(fd, buffer_text(bytes), bytes->length);
}

static int copy_xattr(const char *name, const struct buffer *value, void *fd)
{
	return starts_with(name, "user.")
		       ? or_errno(fsetxattr(*(int *)fd, name, value->data, value->length, 0))
		       : 0;
}

/* A file system allows a file only so many names. The images that have it keep the old file, and others get a
 * copy. */
static int renew_file(int layer, const char *path, int folder, const char *draft)
{
	AUTO_CLOSE int from = or_errno(openat(layer, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
	AUTO_CLOSE int to =
		from < 0 ? from
			 : or_errno(openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	struct stat st;
	int err = to < 0 ? to : or_errno(fstat(from, &st)) ?: copy_with_times(from, to, true);
	err = err ?: host_xattrs_visit(fd_path(from).text, copy_xattr, &to) ?: or_errno(fchmod(to, st.st_mode & S_IRWXU));
	return err ?: or_errno(fsync(to)) ?: or_errno(renameat(folder, draft, layer, path));
}

static int link_file(const int *layers, const struct merged_file *file, int folder, const char *name)
{
	const struct short_text path = short_printf(LAYER_FILES "/%lu", file->number);
	const int layer = layers[file->layer], err = or_errno(linkat(layer, path.text, folder, name, 0));
	if (err != -EMLINK || !S_ISREG(file->attributes.mode))
		return err;
	return renew_file(layer, path.text, folder, name)
		       ?: or_errno(linkat(layer, path.text, folder, name, 0));
}

static int enter(struct writing_tree *writing, const char *name)
{
	AUTO_CLOSE int left = writing->folder;
	writing->folder = or_errno(openat(left, name, FOLDER_FLAGS));
	return MIN(writing->folder, 0);
}

static int write_name(struct writing_tree *writing, const struct merged_name *name, const char *host_name);

static int fill_folder(struct writing_tree *writing, const struct merged_name *folder)
{
	const struct piece_heading *attributes = &folder->file->attributes;
	const struct timespec time = {attributes->seconds, attributes->nanoseconds};
	const size_t length = writing->path.length;
	for (const struct merged_name *child = folder->children; child; child = child->hh.next) {
		buffer_printf(&writing->path, "/%s", child->name);
		const int err = write_name(writing, child, child->name);
		if (err)
			return err;
		buffer_set_length(&writing->path, length);
	}
	return (folder->parent ? 0 : write_new_file(writing->folder, RECORDS_NAME, &writing->records))
	    ?: set_recorded_xattrs(writing->folder, folder->file->extra, folder->file->extra_bytes)
	    ?: or_errno(futimens(writing->folder, (struct timespec[]){time, time}));
}

static uint32_t count_unusual(const struct merged_name *folder)
{
	uint32_t count = 0;
	for (const struct merged_name *child = folder->children; child; child = child->hh.next)
		count += child->file->links > 1 || S_ISCHR(child->file->attributes.mode) ||
			 S_ISBLK(child->file->attributes.mode);
	return count;
}

static int write_name(struct writing_tree *writing, const struct merged_name *name, const char *host_name)
{
	const struct piece_heading *attributes = &name->file->attributes;
	const struct merged_file *file = name->file;
	if (file->links > 1 && !file->shared_number)
		name->file->shared_number = ++writing->last_number;
	const struct file_record record = {0,
					   attributes->mode,
					   attributes->uid,
					   attributes->gid,
					   attributes->device,
					   S_ISDIR(attributes->mode) ? count_unusual(name) : file->links,
					   file->shared_number};
	const int err = records_add(&writing->records, buffer_text(&writing->path), record);
	if (err || !S_ISDIR(attributes->mode))
		return err ?: link_file(writing->layers, name->file, writing->folder, host_name);
	return or_errno(mkdirat(writing->folder, host_name, 0700)) ?: enter(writing, host_name) ?: fill_folder(writing, name) ?: enter(writing, "..");
}

int tree_write(struct merge *merge, const int *layers, int folder, uint64_t seed)
{
	static const char *const accounts[] = {"/etc/passwd", "/etc/group"};
	struct writing_tree writing = {layers, .folder = or_errno(openat(folder, ".", FOLDER_FLAGS))};
	records_begin(&writing.records, merge->name_count, seed);
	int err = writing.folder < 0 ? writing.folder : write_name(&writing, merge->top, TREE_ROOT);
	for (size_t i = 0; !err && i < ARRAY_SIZE(accounts); i++) {
		const struct merged_file *file = merge_find(merge, accounts[i]);
		err = file ? link_file(layers, file, folder, path_last_name(accounts[i])) : 0;
	}
	if (err)
		report_errno(err, "putting the image's %.200s in the cache",
			     writing.path.length ? writing.path.data : "files");
	close_fd(&writing.folder);
	buffer_free(&writing.path);
	buffer_free(&writing.records);
	return err;
}
