/* Reading and comparing single nodes for a diff, with no user's permissions in the way. */
#include "base/sort.h"
#include "vfs/diff.h"

#define COMPARE_CHUNK ((size_t)64 * 1024)

int diff_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	*node = NULL;
	if (!is_folder(dir))
		return 0;
	struct vfs_node *found = node_child(dir, name);
	int err = found && found->leads_to_mount ? 0 : vfs_lookup(dir, name, &found);
	if (!err && vfs_type(found))
		*node = found;
	return err == -ENOENT ? 0 : err;
}

struct vfs_node *diff_find(struct vfs_node *top, const char *relative_path)
{
	AUTO_FREE char *names = xstrdup(relative_path);
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name && top; name = strtok_r(NULL, "/", &rest))
		if (is_dot_or_dot_dot(name) || diff_lookup(top, name, &top))
			return NULL;
	return top;
}

#define FOR_EACH_ENTRY(entry, listing)                                                \
	for (const struct dirent64 *entry = (const struct dirent64 *)(listing)->data; \
	     entry && (const char *)entry < (listing)->data + (listing)->length;      \
	     entry = (const struct dirent64 *)((const char *)entry + entry->d_reclen))

static int list_entries(struct vfs_node *dir, struct buffer *entries)
{
	struct vfs_listing listing = {0};
	int err = dir->mount->ops->list(dir, &listing);
	*entries = listing.entries;
	return err;
}

int diff_list(struct vfs_node *dir, struct strings *names)
{
	AUTO_BUFFER struct buffer entries = {0};
	int err = list_entries(dir, &entries);
	FOR_EACH_ENTRY(entry, &entries)
		strings_add(names, entry->d_name);
	return err;
}

static int open_for_reading(struct vfs_node *node)
{
	struct vfs_opened opened;
	return vfs_open(node, O_RDONLY, &opened) ?: opened.fd;
}

int diff_read(struct vfs_node *node, struct buffer *out, size_t limit)
{
	if (vfs_type(node) == S_IFLNK) {
		char target[PATH_MAX];
		int err = vfs_read_link(node, NULL, target);
		if (!err)
			buffer_add_text(out, target);
		return err;
	}
	if (vfs_type(node) != S_IFREG)
		return -EINVAL;
	if ((uint64_t)node->attr->st_size > limit)
		return -EFBIG;
	AUTO_CLOSE int fd = open_for_reading(node);
	return fd < 0 ? fd : read_to_end(fd, out, limit);
}

static bool buffers_are_equal(const struct buffer *a, const struct buffer *b)
{
	return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

static bool files_are_equal(struct vfs_node *a, struct vfs_node *b)
{
	if (a->attr->st_size != b->attr->st_size)
		return false;
	if (!a->attr->st_size)
		return true;
	AUTO_CLOSE int a_fd = open_for_reading(a), b_fd = open_for_reading(b);
	AUTO_FREE char *chunks = xresize(NULL, 2, COMPARE_CHUNK);
	for (;;) {
		ssize_t size = read(a_fd, chunks, COMPARE_CHUNK);
		if (size < 0 || read(b_fd, chunks + COMPARE_CHUNK, COMPARE_CHUNK) != size ||
		    memcmp(chunks, chunks + COMPARE_CHUNK, size) != 0)
			return false;
		if (!size)
			return true;
	}
}

static bool links_are_equal(struct vfs_node *a, struct vfs_node *b)
{
	AUTO_BUFFER struct buffer a_target = {0}, b_target = {0};
	return !diff_read(a, &a_target, PATH_MAX) && !diff_read(b, &b_target, PATH_MAX) &&
	       buffers_are_equal(&a_target, &b_target);
}

static bool xattrs_are_equal(struct vfs_node *a, struct vfs_node *b)
{
	AUTO_BUFFER struct buffer names = {0}, other_names = {0};
	vfs_list_xattrs(a, &names);
	vfs_list_xattrs(b, &other_names);
	if (names.length != other_names.length)
		return false;
	for (size_t offset = 0; offset < names.length; offset += strlen(names.data + offset) + 1) {
		AUTO_BUFFER struct buffer value = {0}, other_value = {0};
		if (a->mount->ops->get_xattr(a, names.data + offset, &value) !=
			    b->mount->ops->get_xattr(b, names.data + offset, &other_value) ||
		    !buffers_are_equal(&value, &other_value))
			return false;
	}
	return true;
}

bool diff_nodes_are_alike(struct vfs_node *guest, struct vfs_node *host)
{
	if (vfs_type(guest) != vfs_type(host))
		return false;
	if (vfs_type(guest) == S_IFLNK)
		return links_are_equal(guest, host);
	if (((guest->attr->st_mode ^ host->attr->st_mode) & CARRIED_MODE_BITS) ||
	    guest->attr->st_rdev != host->attr->st_rdev)
		return false;
	return (vfs_type(guest) != S_IFREG || files_are_equal(guest, host)) && xattrs_are_equal(guest, host);
}

static bool has_unstored_names(const struct vfs_inode *inode)
{
	nlink_t stored = 0;
	const struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias)
		stored += alias->stored;
	return stored < inode->attr.st_nlink;
}

int diff_store_other_names(struct layer *layer)
{
	AUTO_FREE ino_t *wanted = NULL;
	size_t wanted_count = 0;
	for (const struct lower_link *link = layer->lower_links; link; link = link->hh.next)
		if (link->inode && has_unstored_names(link->inode))
			APPEND(wanted, wanted_count) = link->key.inode;
	if (!wanted_count || !vfs_is_dir(layer->mount->root))
		return 0;
	qsort(wanted, wanted_count, sizeof(*wanted), compare_inodes);

	AUTO_FREE struct vfs_node **folders = NULL;
	size_t count = 0;
	APPEND(folders, count) = layer->mount->root;
	while (count) {
		struct vfs_node *dir = folders[--count], *node;
		AUTO_BUFFER struct buffer entries = {0};
		/* A folder that cannot be read holds no name that the guest could have seen. */
		list_entries(dir, &entries);
		FOR_EACH_ENTRY(entry, &entries) {
			bool matters = entry->d_type == DT_DIR || bsearch(&entry->d_ino, wanted, wanted_count,
									  sizeof(*wanted), compare_inodes);
			if (!matters || starts_with(entry->d_name, DRAFT_PREFIX) ||
			    diff_lookup(dir, entry->d_name, &node) || !node)
				continue;
			int err = !vfs_is_dir(node) && node->inode ? copy_up(node, true) : 0;
			if (err)
				return err;
			if (vfs_is_dir(node))
				APPEND(folders, count) = node;
		}
	}
	return 0;
}
