#include "emulation/procfs/tree.h"

#include "base/clock.h"
#include "base/sort.h"
#include "vfs/core/mount.h"
#include "vfs/core/quota.h"

/* From this size on, an open file counts against the memory limit. */
#define COUNTED_FILE_BYTES (64 << 10)

static int find_process(struct proc_location *location)
{
	if (!location->pid)
		return 0;
	location->process = process_find(location->sandbox, location->pid);
	if (!location->process)
		return -ENOENT;
	location->task = task_find(location->sandbox, location->tid);
	/* The first thread's folder stays for as long as the process does. */
	if (location->tid == location->pid)
		location->task = location->task ?: process_any_task(location->process);
	else if (!location->task || location->task->process != location->process)
		return -ENOENT;
	return 0;
}

static int locate(struct vfs_node *node, struct proc_location *location)
{
	*location = *(const struct proc_location *)node->data;
	location->node = node;
	return find_process(location);
}

/* From the numbers and not the names, since process 1 has another number on the host. */
// NOLINTNEXTLINE(misc-no-recursion): /proc is five folders deep at most.
static void add_host_path(const struct vfs_node *dir, struct buffer *path)
{
	const struct proc_location *place = dir->data;
	if (vfs_is_mount_root(dir)) {
		buffer_add_text(path, place->entry->name);
		return;
	}
	add_host_path(dir->parent, path);
	buffer_printf(path, "/%s", place->tid && place->entry->select ? decimal(place->tid).text : dir->name);
}

static char *host_path_in(const struct vfs_node *dir, const char *name)
{
	struct buffer path = {0};
	add_host_path(dir, &path);
	buffer_printf(&path, "/%s", name);
	return buffer_take(&path);
}

int read_host_sibling(const struct proc_location *location, const char *name, struct buffer *out)
{
	AUTO_FREE char *path = host_path_in(location->node->parent, name);
	return read_file_at(AT_FDCWD, path, out, TREE_MAX_FILE_BYTES);
}

int read_host_twin(const struct proc_location *location, struct buffer *out)
{
	return read_host_sibling(location, location->node->name, out);
}

static bool is_present(const struct vfs_node *dir, const struct entry *entry, const char *name)
{
	if (!entry->needs_host_file)
		return true;
	AUTO_FREE char *path = host_path_in(dir, name);
	return access(path, F_OK) == 0;
}

/* From the path, so that it is the same after the node has left the cache, and tells of no address. */
static ino_t inode_number(const struct vfs_node *dir, const char *name)
{
	unsigned hash;
	HASH_VALUE(name, strlen(name), hash);
	return (uint32_t)(dir->attr->st_ino * 2654435761U + hash) | 2;
}

/* Turns `location` from a folder into its entry of that name. */
static int descend(struct proc_location *location, const char *name)
{
	for (const struct entry *entry = location->entry->children; entry && entry->name; entry++) {
		uint64_t number = location->number;
		bool matches = entry->select
				       ? starts_with(name, entry->name) &&
						 parse_decimal(name + strlen(entry->name), INT_MAX, &number)
				       : streq(name, entry->name);
		if (!matches)
			continue;
		location->entry = entry;
		location->number = (int)number;
		int err = entry->select ? entry->select(location) ?: find_process(location) : 0;
		return err ?: is_present(location->node, entry, name) ? 0 : -ENOENT;
	}
	return -ENOENT;
}

static void remember(struct vfs_node *node, const struct proc_location *location)
{
	if (!node->data) {
		node->data = NEW(struct proc_location);
		node->attr->st_atim = node->attr->st_mtim = node->attr->st_ctim = file_time_now();
	}
	*(struct proc_location *)node->data = (struct proc_location){.sandbox = location->sandbox,
								     .entry = location->entry,
								     .pid = location->pid,
								     .tid = location->tid,
								     .number = location->number};
	node->is_magic_link = location->entry->follow;
	struct stat *attr = node->attr;
	attr->st_dev = node->mount->device;
	attr->st_mode = location->entry->mode;
	attr->st_nlink = S_ISDIR(attr->st_mode) ? 2 : 1;
	attr->st_blksize = 1024;
	if (location->process) {
		attr->st_uid = location->task ? location->task->credentials->uid.effective
					      : location->process->zombie_uid;
		attr->st_gid = location->task ? location->task->credentials->gid.effective
					      : location->process->zombie_gid;
	}
}

static int lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	struct proc_location location;
	int err = locate(dir, &location) ?: descend(&location, name);
	if (err)
		return err;
	*node = *node ?: node_add(dir, name);
	(*node)->attr->st_ino = inode_number(dir, name);
	remember(*node, &location);
	return 0;
}

static int list_name(struct vfs_node *dir, const struct entry *entry, const char *name,
		     struct vfs_listing *listing)
{
	const struct vfs_node *child = node_child(dir, name);
	if ((child && child->mounted) || !is_present(dir, entry, name))
		return 0;
	return listing_add(listing, name, inode_number(dir, name), entry->mode & S_IFMT);
}

static int list_numbered(const struct proc_location *folder, const struct entry *entry,
			 struct vfs_listing *listing)
{
	struct numbers numbers = {0};
	int err = entry->enumerate(folder, &numbers);
	if (numbers.count)
		qsort(numbers.items, numbers.count, sizeof(int), compare_ints);
	for (size_t i = 0; !err && i < numbers.count; i++)
		err = list_name(folder->node, entry, short_printf("%s%d", entry->name, numbers.items[i]).text,
				listing);
	free(numbers.items);
	return err;
}

static int list(struct vfs_node *dir, struct vfs_listing *listing)
{
	struct proc_location folder;
	int err = locate(dir, &folder);
	for (const struct entry *entry = folder.entry->children; !err && entry && entry->name; entry++)
		err = entry->enumerate ? list_numbered(&folder, entry, listing)
				       : list_name(dir, entry, entry->name, listing);
	return err;
}

static int stat_node(struct vfs_node *node, struct stat *st)
{
	*st = *node->attr;
	struct proc_location location;
	if (locate(node, &location) == 0 && location.entry->adjust_stat)
		location.entry->adjust_stat(&location, st);
	return 0;
}

/* Holds for root too. */
static int permit(struct vfs_node *node, int mask)
{
	const struct proc_location *location = node->data;
	return (mask & W_OK) && !location->entry->open_for_writing && !location->entry->open ? -EACCES : 0;
}

static int make_contents(struct vfs_node *node, struct task *caller, struct buffer *out)
{
	struct proc_location location;
	int err = locate(node, &location);
	if (err)
		return err;
	if (!location.entry->write) {
		buffer_add_text(out, location.entry->text);
		return 0;
	}
	location.caller = caller;
	err = location.entry->write(&location, out);
	/* A zombie may have been reaped meanwhile, and what was read be a stranger's who got its number. */
	return err ?: location.task ? 0 : find_process(&location);
}

static int read_link(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX])
{
	AUTO_BUFFER struct buffer text = {0};
	int err = make_contents(node, user ? user->caller : NULL, &text);
	if (err || text.length >= PATH_MAX)
		return err ?: -ENAMETOOLONG;
	memcpy(target, buffer_text(&text), text.length + 1);
	return 0;
}

static int follow_magic_link(struct vfs_node *node, struct vfs_node **target)
{
	struct proc_location location;
	return locate(node, &location) ?: location.entry->follow(&location, target);
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	struct proc_location location;
	if (tree_place_of(node)->entry->open)
		return locate(node, &location)
			       ?: opened_from_fd(location.entry->open(&location, flags), opened);
	if (opens_for_writing(flags)) {
		return permit(node, W_OK)
		    ?: locate(node, &location) ?: opened_from_fd(location.entry->open_for_writing(&location), opened);
	}
	AUTO_BUFFER struct buffer text = {0};
	AUTO_CLOSE int fd =
		make_contents(node, NULL, &text) ?: open_text_file(node->mount->type, text.data, text.length);
	int err = fd >= 0 && text.length >= COUNTED_FILE_BYTES ? quota_adopt_memory(node->mount->vfs, fd) : 0;
	return err ?: opened_from_fd(take_fd(&fd), opened);
}

static int regenerate(struct vfs_node *node, int fd)
{
	if (tree_place_of(node)->entry->open)
		return 0;
	AUTO_BUFFER struct buffer text = {0};
	/* The file of a process that has gone becomes empty. */
	if (make_contents(node, NULL, &text))
		buffer_free(&text);
	int written = or_errno(pwrite(fd, buffer_text(&text), text.length, 0));
	return written < 0 ? written : or_errno(ftruncate(fd, (off_t)text.length));
}

const struct proc_location *tree_place_of(const struct vfs_node *node)
{
	return node->mount->ops->lookup == lookup ? node->data : NULL;
}

struct vfs_mount *tree_mount(struct sandbox *sandbox, const struct entry *top, const char *type, long magic)
{
	static const struct vfs_ops ops = {
		.lookup = lookup,
		.stat = stat_node,
		.permit = permit,
		.read_link = read_link,
		.follow_magic_link = follow_magic_link,
		.open = open_node,
		.regenerate = regenerate,
		.list = list,
	};
	struct vfs_mount *mount = mount_new(&sandbox->vfs, &ops, type, magic);
	mount_assign_device(mount);
	remember(mount->root, &(struct proc_location){.sandbox = sandbox, .entry = top});
	return mount;
}
