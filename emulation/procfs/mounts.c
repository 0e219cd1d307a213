/* The mount table. It names no host path: each mount's source is its type. */
#include <sys/sysmacros.h>

#include "emulation/procfs/files.h"

static bool is_attached(const struct vfs_mount *mount)
{
	return mount->path;
}

static void add_path(struct buffer *out, const struct vfs_mount *mount)
{
	for (const char *next = mount->path; *next; next++) {
		if (strchr(" \t\n\\", *next))
			buffer_printf(out, "\\%03o", *next);
		else
			buffer_add(out, next, 1);
	}
}

static const char *access_option(const struct vfs_mount *mount)
{
	return mount->read_only ? "ro" : "rw";
}

static void add_options(struct buffer *out, const struct vfs_mount *mount)
{
	buffer_printf(out, " %s,nosuid%s,relatime", access_option(mount),
		      mount->allows_devices ? "" : ",nodev");
}

int write_mounts(const struct proc_location *location, struct buffer *out)
{
	const struct vfs_mount *mount;
	DL_FOREACH(location->sandbox->vfs.mounts, mount) {
		if (!is_attached(mount))
			continue;
		buffer_printf(out, "%s ", mount->type);
		add_path(out, mount);
		buffer_printf(out, " %s", mount->type);
		add_options(out, mount);
		buffer_add_text(out, " 0 0\n");
	}
	return 0;
}

int write_mountinfo(const struct proc_location *location, struct buffer *out)
{
	const struct vfs_mount *mount;
	DL_FOREACH(location->sandbox->vfs.mounts, mount) {
		if (!is_attached(mount))
			continue;
		const struct vfs_node *above = mount->root->parent ?: mount->root;
		dev_t device = mount->root->attr->st_dev;
		buffer_printf(out, "%d %d %u:%u / ", mount->id, above->mount->id, major(device),
			      minor(device));
		add_path(out, mount);
		add_options(out, mount);
		buffer_printf(out, " - %s %s %s\n", mount->type, mount->type, access_option(mount));
	}
	return 0;
}
