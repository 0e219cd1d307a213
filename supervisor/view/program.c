/* Puts trapbox itself in the guest, read-only, so that the same command works there. */
#include "supervisor/view/view.h"
#include "vfs/core/mount.h"
#include "vfs/fs/host/host.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/fs/parent/parent.h"

#define OWN_PROGRAM "/proc/self/exe"

/* Where a login shell, which sets a PATH of its own, finds it too. */
static const char *const folders[] = {"/usr/local/bin", "/usr/bin", "/bin"};

static bool is_on_search_path(const struct view *view, const char *folder)
{
	AUTO_FREE char *list = xprintf(":%s:", view_search_path(view)), *item = xprintf(":%s:", folder);
	return strstr(list, item);
}

/* Only one that exists: a made-up folder would not keep what a virtual root installs in it. */
static const char *choose_folder(const struct view *view, struct vfs *vfs)
{
	const char *first = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		struct vfs_node *dir;
		if (view_find_node(vfs, folders[i], &dir) || !vfs_is_dir(dir))
			continue;
		if (is_on_search_path(view, folders[i]))
			return folders[i];
		first = first ?: folders[i];
	}
	return first ?: "/sbin";
}

static int open_program(struct vfs_mount *mount)
{
	const struct parent_view *parent_view = parent_view_of(mount->vfs);
	if (parent_view)
		return parent_view->vfs->own_program
			       ? parent_adopt_top(mount, parent_view->vfs->own_program->root)
			       : -ENOENT;
	return host_adopt_top(mount, or_errno(open(OWN_PROGRAM, O_PATH | O_CLOEXEC)));
}

void view_mount_own_program(const struct view *view, struct vfs *vfs, struct store *scratch)
{
	AUTO_FREE char *path = path_join(choose_folder(view, vfs), "trapbox");
	struct vfs_node *present;
	/* What the user has mounted there stands. */
	if (view_find_node(vfs, path, &present) == 0 && vfs_is_mount_root(present))
		return;
	char real_path[PATH_MAX] = OWN_PROGRAM;
	if (!parent_view_of(vfs) && read_link_at(AT_FDCWD, OWN_PROGRAM, real_path))
		return;
	const struct overlay_spec spec = {
		path, real_path, {OWNERS_ARE_GUEST, view->uid, .guest_gid = view->gid}, .read_only = true};
	struct vfs_mount *mount = overlay_new(vfs, scratch, &spec);
	if (!open_program(mount) && !mount_attach(mount, path, scratch, view->uid, view->gid))
		vfs->own_program = mount;
}
