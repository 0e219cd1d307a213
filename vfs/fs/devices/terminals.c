/* /dev/pts: the host ptys that this sandbox made, under the host's numbers. */
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/broker.h"
#include "vfs/core/mount.h"
#include "vfs/fs/devices/devices.h"

#define TTY_GROUP 5

struct terminal {
	bool has_owner;
	uid_t owner;
	unsigned number;
	/* O_PATH, so that it keeps no end open. It dies with the master, even if the number is used again. */
	int slave_handle;
	struct stat attr;
	struct terminal *next;
};

static void remove_terminal(struct vfs *vfs, struct terminal *terminal)
{
	LL_DELETE(vfs->terminals, terminal);
	close(terminal->slave_handle);
	free(terminal);
}

void terminals_destroy(struct vfs *vfs)
{
	while (vfs->terminals)
		remove_terminal(vfs, vfs->terminals);
}

size_t terminals_prune(struct vfs *vfs)
{
	size_t count = 0;
	struct terminal *terminal, *next;
	LL_FOREACH_SAFE(vfs->terminals, terminal, next) {
		if (fstat(terminal->slave_handle, &terminal->attr) || !terminal->attr.st_nlink)
			remove_terminal(vfs, terminal);
		else
			count++;
	}
	return count;
}

int terminal_slave_handle(int master, unsigned *number)
{
	return or_errno(ioctl(master, TIOCGPTN, number))
		       ?: or_errno(open(short_printf("/dev/pts/%u", *number).text, O_PATH | O_CLOEXEC));
}

size_t terminals_list_handles(const struct vfs *vfs, int **handles)
{
	size_t count = 0;
	const struct terminal *terminal;
	LL_FOREACH(vfs->terminals, terminal)
		APPEND(*handles, count) = terminal->slave_handle;
	return count;
}

int terminal_create(struct vfs *vfs, int flags, struct vfs_opened *master)
{
	if (terminals_prune(vfs) >= VFS_MAX_TERMINALS)
		return -ENOSPC;
	AUTO_CLOSE int fd =
		broker_ask(&(struct broker_job){.request = {.order = BROKER_MAKE_TERMINAL, .flags = flags}});
	unsigned number = 0;
	const int handle = fd < 0 ? fd : terminal_slave_handle(fd, &number);
	if (handle < 0)
		return handle;
	struct terminal *terminal = NEW(struct terminal);
	*terminal = (struct terminal){.number = number, .slave_handle = handle};
	LL_APPEND(vfs->terminals, terminal);
	return opened_from_fd(take_fd(&fd), master);
}

static const struct terminal *find_terminal(struct vfs *vfs, dev_t device)
{
	terminals_prune(vfs);
	const struct terminal *terminal;
	LL_SEARCH_SCALAR(vfs->terminals, terminal, attr.st_rdev, device);
	return terminal;
}

int terminal_share(struct vfs *parent, struct vfs *child, dev_t device)
{
	const struct terminal *original = find_terminal(parent, device);
	if (!original || find_terminal(child, device))
		return original ? 0 : -ENXIO;
	int handle = or_errno(fcntl(original->slave_handle, F_DUPFD_CLOEXEC, 0));
	if (handle < 0)
		return handle;
	struct terminal *terminal = NEW(struct terminal);
	*terminal = (struct terminal){.number = original->number, .slave_handle = handle};
	LL_APPEND(child->terminals, terminal);
	return 0;
}

int terminal_open(struct vfs *vfs, dev_t device, int flags, struct vfs_opened *opened)
{
	const struct terminal *terminal = find_terminal(vfs, device);
	if (!terminal)
		return -ENXIO;
	return opened_from_fd(
		broker_reopen(terminal->slave_handle, flags & (O_ACCMODE | O_APPEND | O_NONBLOCK)), opened);
}

static int lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	struct vfs *vfs = dir->mount->vfs;
	terminals_prune(vfs);
	uint64_t number;
	const struct terminal *terminal = NULL;
	if (parse_decimal(name, INT_MAX, &number))
		LL_SEARCH_SCALAR(vfs->terminals, terminal, number, number);
	if (!terminal)
		return -ENOENT;
	*node = *node ?: node_add(dir, name);
	struct stat *attr = (*node)->attr;
	*attr = terminal->attr;
	attr->st_dev = dir->mount->device;
	attr->st_mode = S_IFCHR | 0620;
	attr->st_uid = terminal->has_owner ? terminal->owner : *(const uid_t *)dir->data;
	attr->st_gid = TTY_GROUP;
	return 0;
}

static int list(struct vfs_node *dir, struct vfs_listing *listing)
{
	struct vfs *vfs = dir->mount->vfs;
	terminals_prune(vfs);
	int err = 0;
	const struct terminal *terminal;
	LL_FOREACH(vfs->terminals, terminal)
		err = err
			      ?: listing_add(listing, decimal(terminal->number).text, terminal->attr.st_ino,
					     S_IFCHR);
	return err;
}

struct vfs_mount *terminals_mount(struct vfs *vfs, uid_t uid)
{
	static const struct vfs_ops ops = {.lookup = lookup, .list = list};
	struct vfs_mount *mount = mount_new(vfs, &ops, "devpts", DEVPTS_SUPER_MAGIC);
	mount_assign_device(mount);
	mount->allows_devices = true;
	mount->open_device = device_open;
	mount->root->data = memcpy(NEW(uid_t), &uid, sizeof(uid));
	return mount;
}

void terminal_give_to(struct vfs *vfs, unsigned number, uid_t owner)
{
	struct terminal *terminal;
	LL_FOREACH(vfs->terminals, terminal)
		if (terminal->number == number) {
			terminal->has_owner = true;
			terminal->owner = owner;
		}
}
