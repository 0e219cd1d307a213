#include "vfs/fs/devices/devices.h"

#include <sys/sysmacros.h>

#include "vfs/fs/overlay/overlay.h"

static const struct device {
	const char *name;
	unsigned major, minor;
} devices[] = {
	{"null", 1, 3},    {"zero", 1, 5}, {"full", 1, 7}, {"random", 1, 8},
	{"urandom", 1, 9}, {"tty", 5, 0},  {"ptmx", 5, 2},
};

static const struct {
	const char *name, *target;
} links[] = {
	{"fd", "/proc/self/fd"},
	{"stdin", "/proc/self/fd/0"},
	{"stdout", "/proc/self/fd/1"},
	{"stderr", "/proc/self/fd/2"},
};

int devices_mount(struct vfs *vfs, struct store *store, struct vfs_mount **mount)
{
	int err = private_mount(vfs, store, "/dev", &(struct vfs_new){.mode = 0755}, mount);
	struct vfs_node *node;
	for (size_t i = 0; !err && i < ARRAY_SIZE(devices); i++) {
		struct vfs_new file = {.mode = S_IFCHR | 0666,
				       .device = makedev(devices[i].major, devices[i].minor)};
		err = overlay_generate((*mount)->root, devices[i].name, &file, NULL, &node);
	}
	for (size_t i = 0; !err && i < ARRAY_SIZE(links); i++) {
		struct vfs_new file = {.mode = S_IFLNK | 0777, .link_target = links[i].target};
		err = overlay_generate((*mount)->root, links[i].name, &file, NULL, &node);
	}
	if (err)
		return err;
	(*mount)->read_only = (*mount)->allows_devices = true;
	(*mount)->open_device = device_open;
	return 0;
}

static int open_host_device(const struct device *device, int flags, struct vfs_opened *opened)
{
	AUTO_CLOSE int fd =
		or_errno(open(short_printf("/dev/%s", device->name).text, flags | O_CLOEXEC | O_NOCTTY));
	struct stat st;
	if (fd < 0)
		return fd;
	/* On a broken host /dev/null can be a plain file, with other people's output in it. */
	if (fstat(fd, &st) || !S_ISCHR(st.st_mode) || st.st_rdev != makedev(device->major, device->minor))
		return -ENXIO;
	*opened = (struct vfs_opened){take_fd(&fd), file_id_of(&st)};
	return 0;
}

int device_open(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	dev_t number = node->attr->st_rdev;
	flags &= O_ACCMODE | O_APPEND | O_NONBLOCK;
	if (number == PTMX_DEVICE)
		return terminal_create(node->mount->vfs, flags, opened);
	for (size_t i = 0; i < ARRAY_SIZE(devices) && number != TTY_DEVICE; i++)
		if (number == makedev(devices[i].major, devices[i].minor))
			return open_host_device(&devices[i], flags, opened);
	return terminal_open(node->mount->vfs, number, flags, opened);
}
