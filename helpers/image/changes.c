#include "helpers/image/changes.h"

#include "base/message.h"

#define WHITEOUT ".wh."

/* The first name in the archive of a file that has several. */
struct first_name {
	struct file_id key;
	UT_hash_handle hh;
	char path[];
};

struct packing {
	struct packer *packer;
	struct file_view after, before;
	struct buffer path;
	struct first_name *first_names;
	bool has_moved_link; /* so a second pass ties the file's unchanged names to it */
	bool is_second_pass;
};

static int add_marker(const struct packing *packing, size_t folder_length, const char *name)
{
	AUTO_FREE char *path =
		xprintf(".%.*s/" WHITEOUT "%s", (int)folder_length, buffer_text(&packing->path), name);
	return packer_add(packing->packer, packer_entry(path, S_IFREG), -1, false);
}

static struct file_id key_of(const struct file *file)
{
	return (struct file_id){!file->inode, file->inode ? file->inode->id : file->version.number};
}

static const struct first_name *find_first_name(const struct packing *packing, const struct file *file)
{
	const struct file_id key = key_of(file);
	struct first_name *first;
	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the bytes of two numbers
	HASH_FIND(hh, packing->first_names, &key, sizeof(key), first);
	return first;
}

static const char *earlier_name(struct packing *packing, const struct file *file, const char *path)
{
	const struct first_name *known = find_first_name(packing, file);
	if (known || file_is_folder(file) || file->version.links < 2)
		return known ? known->path : NULL;
	struct first_name *first = xalloc(sizeof(*first) + strlen(path) + 1);
	first->key = key_of(file);
	memcpy(first->path, path, strlen(path));
	HASH_ADD(hh, packing->first_names, key, sizeof(first->key), first);
	packing->has_moved_link |= !file->inode;
	return NULL;
}

static int add_xattr(const char *name, const struct buffer *value, void *entry)
{
	archive_entry_xattr_add_entry(entry, name, buffer_text(value), value->length);
	return 0;
}

static int add_file(struct packing *packing, const struct file *file)
{
	AUTO_FREE char *path = xprintf(".%s", buffer_text(&packing->path));
	const char *earlier = earlier_name(packing, file, path);
	const mode_t mode = file->version.mode;
	const struct stat st = view_owner(&packing->after, file);
	char target[PATH_MAX] = "";
	AUTO_CLOSE int fd = !S_ISREG(mode) || earlier ? -1
			    : file->inode             ? view_open(&packing->after, file)
						      : view_open_real(&packing->after, file);
	int err = S_ISREG(mode) && !earlier   ? MIN(fd, 0)
		  : S_ISLNK(mode) && !earlier ? view_read_link(&packing->after, file, target)
					      : 0;
	struct archive_entry *entry = packer_entry(path, mode);
	archive_entry_set_uid(entry, st.st_uid);
	archive_entry_set_gid(entry, st.st_gid);
	archive_entry_set_rdev(entry, st.st_rdev);
	archive_entry_set_mtime(entry, file->version.modified.tv_sec, file->version.modified.tv_nsec);
	archive_entry_copy_hardlink(entry, earlier);
	archive_entry_copy_symlink(entry, *target ? target : NULL);
	err = err ?: earlier ? 0 : view_xattrs_visit(&packing->after, file, add_xattr, entry);
	if (!err)
		return packer_add(packing->packer, entry, fd, true);
	archive_entry_free(entry);
	return report_errno(err, "%s", path + 1);
}

static int add_name(struct packing *packing, const struct file *after, const struct file *before);

/* A changed file may have other names anywhere, so then every folder is looked at. */
static int list_names(struct packing *packing, const struct file *folder, bool shows_lower,
		      struct strings *names)
{
	if (folder->inode)
		FOR_EACH_DENTRY(dentry, folder->inode)
			strings_add(names, dentry->name);
	const int fd =
		folder->source && (!shows_lower || packing->after.layer->links || packing->is_second_pass)
			? host_files_folder(packing->after.host, folder->source)
			: -ENOENT;
	const int err = fd == -ENOENT ? 0 : fd < 0 ? fd : list_folder(fd, names);
	strings_sort(names);
	return err;
}

/* `before` is what the image has there, or nothing if that does not show through. */
static int add_contents(struct packing *packing, const struct file *after, const struct file *before)
{
	AUTO_STRINGS struct strings names = {0};
	const size_t length = packing->path.length;
	int err = list_names(packing, after, file_exists(before), &names);
	if (err)
		return report_errno(err, "%s/", buffer_text(&packing->path));
	for (size_t i = 0; !err && i < names.count; i++) {
		if (i && streq(names.items[i], names.items[i - 1]))
			continue;
		AUTO_FILE struct file now = {0}, then = {0};
		buffer_printf(&packing->path, "/%s", names.items[i]);
		const char *path = packing->path.data;
		err = view_look_up(&packing->after, after, path, &now)
			      ?: view_look_up(&packing->before, before, path, &then);
		if (err)
			err = report_errno(err, "%s", path);
		else if (file_exists(&now) &&
			 (starts_with(names.items[i], WHITEOUT) || packing->path.length >= PATH_MAX - 1))
			err = report_error("%.200s: an image can have no name that starts with " WHITEOUT
					   ", and no path that long",
					   path);
		else if (file_exists(&now) && !S_ISSOCK(now.version.mode))
			err = add_name(packing, &now, &then);
		else if (file_exists(&then) && !packing->is_second_pass)
			err = add_marker(packing, length, names.items[i]);
		buffer_set_length(&packing->path, length);
	}
	return err;
}

static int add_name(struct packing *packing, const struct file *after, const struct file *before)
{
	const bool shows_before =
		files_have_one_source(after, before) && file_is_folder(after) == file_is_folder(before);
	const bool is_unchanged = shows_before && !after->inode;
	if (packing->is_second_pass)
		return !shows_before           ? 0
		       : file_is_folder(after) ? add_contents(packing, after, before)
		       : is_unchanged && find_first_name(packing, after) ? add_file(packing, after)
									 : 0;
	int err = is_unchanged ? 0 : add_file(packing, after);
	if (err || !file_is_folder(after))
		return err;
	if (!shows_before && file_is_folder(before))
		err = add_marker(packing, packing->path.length, WHITEOUT ".opq");
	return err ?: add_contents(packing, after, shows_before ? before : &(struct file){0});
}

int pack_changes(struct packer *packer, struct store *store, const struct layer *layer)
{
	CLEANUP(host_files_close) struct host_files host;
	struct packing packing = {packer, {&host, store, layer, NULL}, .before = {.host = &host}};
	AUTO_FILE struct file after = {0}, before = {0};
	int err = host_files_open(&host, &layer->spec, NULL);
	if (err)
		return err;
	view_top(&packing.after, &after);
	view_top(&packing.before, &before);
	err = add_name(&packing, &after, &before);
	packing.is_second_pass = true;
	err = err ?: packing.has_moved_link ? add_name(&packing, &after, &before) : 0;
	buffer_free(&packing.path);
	HASH_FREE_ALL(packing.first_names, free);
	return err;
}
