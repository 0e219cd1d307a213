/* Turns the plan of a view into mounts. */
#include "vfs/core/mount.h"
#include "base/message.h"
#include "emulation/procfs/procfs.h"
#include "supervisor/view/view.h"
#include "vfs/fs/devices/devices.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/fs/parent/parent.h"
#include "vfs/fs/write_through/write_through.h"
#include "vfs/hiding/secrets.h"
#include "vfs/review/diff.h"

struct building {
	const struct view *view;
	struct sandbox *sandbox;
	struct state *state;
};

int view_find_node(struct vfs *vfs, const char *guest_path, struct vfs_node **node)
{
	struct vfs_walk walk = {
		.user = &(struct vfs_user){.privileged = true}, .root = vfs->root, .start = vfs->root};
	return vfs_walk(&walk, guest_path, true, node);
}

int view_find_first_folder(const struct view *view, struct vfs *vfs, struct vfs_node **folder)
{
	struct vfs_node *node;
	int err = view_find_node(vfs, view->start, &node);
	if (!err && !vfs_is_dir(node))
		err = -ENOTDIR;
	const struct vfs_user user = {view->uid, view->gid, view->account.groups, view->account.group_count,
				      .privileged = !view->uid};
	err = err ?: vfs_permission(node, &user, X_OK);
	if (err)
		return report_errno(err, "cannot start in %s", view->start);
	struct vfs_walk walk = {.user = &user, .root = vfs->root, .start = vfs->root};
	if (view->policy->image && view->workspace && !view->policy->quiet &&
	    vfs_walk(&walk, view->start, true, folder) == -EACCES)
		notice("in this image, user %u cannot reach %s by its whole path; to mount it elsewhere, "
		       "give --no-workspace --cow .:/work -w /work",
		       view->uid, view->start);
	*folder = node;
	return 0;
}

static bool is_temporary(const struct view_entry *entry)
{
	return entry->kind == VIEW_PRIVATE && !streq(entry->guest, "/") &&
	       (entry->origin == FROM_SYSTEM || entry->origin == FROM_OPTION);
}

static struct store *store_for(const struct building *building, const struct view_entry *entry)
{
	struct state *state = building->state;
	/* What is installed in a toolchain is not emptied with /tmp, so a kept sandbox keeps it. */
	if (is_temporary(entry) || entry->origin == FROM_TOOLCHAIN)
		return state->temporary;
	/* What a virtual root installs stays in a kept sandbox, and shows there to any user. */
	if (entry->origin == FROM_SYSTEM)
		return state->lifetime == STATE_KEPT ? state->changes : state->scratch;
	return entry->kind == VIEW_READ_ONLY ? state->scratch : state->changes;
}

static bool overlaps_write_through(const struct view *view, const char *host)
{
	FOR_EACH_ENTRY(other, view)
		if (other->kind == VIEW_WRITE_THROUGH &&
		    (path_below(host, other->host) || path_below(other->host, host)))
			return true;
	return false;
}

static bool is_cached_image(const struct view *view, const struct view_entry *entry)
{
	return entry->origin == FROM_IMAGE && view->policy->image;
}

static int host_options_for(const struct view *view, struct vfs *vfs, const struct view_entry *entry,
			    struct host_options *options)
{
	*options = (struct host_options){
		.owners = OWNERS_ARE_GUEST,
		.guest_uid = view->uid,
		.guest_gid = view->gid,
		.hides_secrets = true,
		.shown = view_patterns_of(entry->part),
		.uncached = overlaps_write_through(view, entry->host),
	};
	if (entry->origin == FROM_TOOLCHAIN) {
		options->public_only = is_in_system_folder(entry->host);
	} else if (entry->origin == FROM_SYSTEM) {
		options->owners = OWNERS_KEPT;
		options->public_only = true;
		options->skips_volumes = streq(entry->guest, "/etc");
	} else if (is_cached_image(view, entry)) {
		*options = (struct host_options){OWNERS_KEPT, .is_cached_image = true};
	} else if (entry->origin == FROM_IMAGE) {
		struct stat top;
		int err = vfs->lower->stat_path(vfs, entry->host, &top);
		if (err)
			return err;
		options->owners = OWNERS_OF_IMAGE;
		options->guest_uid = top.st_uid;
		options->guest_gid = top.st_gid;
		options->hides_secrets = false;
	}
	return 0;
}

static enum layer_role role_of(const struct view_entry *entry)
{
	if (entry->kind == VIEW_READ_ONLY || entry->origin == FROM_SYSTEM || entry->origin == FROM_TOOLCHAIN)
		return LAYER_PRIVATE;
	return entry->origin == FROM_IMAGE ? LAYER_IMAGE : LAYER_PROJECT;
}

void view_list_granted(const struct view *view, struct granted_mounts *granted)
{
	FOR_EACH_ENTRY(entry, view)
		if (entry->kind == VIEW_COPY_ON_WRITE)
			granted_mounts_add(granted, role_of(entry), entry->host);
}

static int make_host_mount(const struct building *building, struct view_entry *entry)
{
	if (path_below(entry->host, building->state->directory.path) &&
	    !is_cached_image(building->view, entry))
		return -EXDEV;
	struct vfs *vfs = &building->sandbox->vfs;
	struct overlay_spec spec = {
		entry->guest,       entry->host, {0}, role_of(entry), entry->kind == VIEW_READ_ONLY,
		is_temporary(entry)};
	int err = host_options_for(building->view, vfs, entry, &spec.options);
	if (err)
		return err;
	if (entry->kind == VIEW_WRITE_THROUGH)
		return write_through_mount(vfs, entry->host, &spec.options, &entry->mount);
	return overlay_mount(vfs, store_for(building, entry), &spec, &entry->mount);
}

static int make_private_mount(const struct building *building, struct view_entry *entry)
{
	struct vfs_new top = {.mode = entry->mode};
	if (entry->origin != FROM_SYSTEM) {
		top.uid = building->view->uid;
		top.gid = building->view->gid;
	}
	return (is_temporary(entry) ? temporary_mount : private_mount)(
		&building->sandbox->vfs, store_for(building, entry), entry->guest, &top, &entry->mount);
}

static int make_mount(const struct building *building, struct view_entry *entry)
{
	struct sandbox *sandbox = building->sandbox;
	switch (entry->kind) {
	case VIEW_PRIVATE:
		return make_private_mount(building, entry);
	case VIEW_PROC:
		entry->mount = procfs_mount(sandbox);
		return 0;
	case VIEW_SYS:
		entry->mount = sysfs_mount(sandbox);
		return 0;
	case VIEW_DEV:
		return devices_mount(&sandbox->vfs, building->state->scratch, &entry->mount);
	case VIEW_TERMINALS:
		entry->mount = terminals_mount(&sandbox->vfs, sandbox->uid);
		return 0;
	default:
		return make_host_mount(building, entry);
	}
}

/* A link is made only in private folders. Anywhere else, what the host or the guest has put there stands. */
static int make_link(struct vfs *vfs, const struct view_entry *entry)
{
	AUTO_FREE char *names = xstrdup(entry->guest);
	struct vfs_node *node = vfs->root;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		struct vfs_node *dir = node;
		if (!vfs_is_dir(dir))
			return 0;
		if (vfs_lookup(dir, name, &node) == 0)
			continue;
		if (!dir->mount->store || dir->mount->host)
			return 0;
		struct vfs_new file = {.mode = *rest ? S_IFDIR | 0755 : S_IFLNK | 0777,
				       .uid = dir->attr->st_uid,
				       .gid = dir->attr->st_gid,
				       .link_target = *rest ? NULL : entry->host};
		int err = overlay_generate(dir, name, &file, NULL, &node);
		if (err)
			return err;
	}
	return 0;
}

static char *label_of(const struct view *view, const struct view_entry *entry)
{
	if (entry->origin == FROM_IMAGE)
		return xprintf(view->policy->image ? "the image in %s" : "--rootfs %s", entry->host);
	if (entry->origin != FROM_OPTION)
		return xprintf("%s %s", entry->origin == FROM_WORKSPACE ? "the workspace" : "mounting",
			       entry->guest);
	if (entry->host && !streq(entry->host, entry->guest))
		return xprintf("%s %s:%s", view_option_name(entry->kind), entry->host, entry->guest);
	return xprintf("%s %s", view_option_name(entry->kind), entry->guest);
}

static int report_entry(int err, const struct view *view, const struct view_entry *entry)
{
	AUTO_FREE char *label = label_of(view, entry);
	if (err == -EMEDIUMTYPE)
		return report_error("%s: the host kernel's own file systems cannot be mounted", label);
	if (err == -EROFS && entry->kind == VIEW_WRITE_THROUGH)
		return report_error("%s: it is read-only in the sandbox around this one", label);
	if (err == -EXDEV)
		return report_error("%s: trapbox's state directory is always hidden", label);
	return report_errno(err, "%s", label);
}

/* A kept sandbox that has files in a private home goes on with that. */
static bool image_has_home(const struct building *building, const struct view_entry *entry)
{
	const struct view *view = building->view;
	struct vfs *vfs = &building->sandbox->vfs;
	struct vfs_node *home;
	if (view->entries[0].origin != FROM_IMAGE || (entry->mode & S_ISVTX) ||
	    view_find_node(vfs, entry->guest, &home) || !vfs_is_dir(home) ||
	    home->mount != vfs->root->mount || (view->uid && home->attr->st_uid != view->uid))
		return false;
	FOR_EACH_LAYER(layer, store_for(building, entry))
		if (layer->spec.role == LAYER_PRIVATE && streq(layer->spec.guest_path, entry->guest) &&
		    layer->top->entries)
			return false;
	return true;
}

static int build_entry(const struct building *building, struct view_entry *entry)
{
	const struct view *view = building->view;
	if (entry->kind == VIEW_LINK)
		return make_link(&building->sandbox->vfs, entry);
	if (entry->kind == VIEW_GUARDED) {
		strings_add(&building->sandbox->vfs.hidden->guarded, entry->host);
		return 0;
	}
	if (entry->origin == FROM_HOME && image_has_home(building, entry)) {
		entry->kind = VIEW_COPY_ON_WRITE;
		entry->origin = FROM_IMAGE;
		entry->host = path_join(view->entries[0].host, entry->guest + 1);
		return 0;
	}
	/* What the guest puts beside a mount in an image is part of that image. */
	AUTO_FREE char *above =
		view->policy->image && building->sandbox->vfs.root ? path_parent(entry->guest) : NULL;
	if (above)
		view_generate_folder(&building->sandbox->vfs, above, NULL, &(struct vfs_node *){NULL});
	return make_mount(building, entry)
		       ?: mount_attach(entry->mount, entry->guest, building->state->scratch, view->uid,
				       view->gid);
}

static size_t depth_of(const char *path)
{
	size_t depth = 0;
	for (; *path; path++)
		depth += path[0] == '/' && path[1];
	return depth;
}

static int shallow_first(const void *a, const void *b)
{
	const struct view_entry *first = a, *second = b;
	return (int)depth_of(first->guest) - (int)depth_of(second->guest)
		       ?: strcmp(first->guest, second->guest);
}

int view_mount(struct view *view, struct sandbox *sandbox, struct state *state)
{
	const struct building building = {view, sandbox, state};
	sandbox->vfs.hidden = &view->hidden;
	sandbox->groups = view->account.groups;
	sandbox->group_count = view->account.group_count;
	if (parent_view_of(&sandbox->vfs))
		view->hidden.secrets->source = parent_view_source(parent_view_of(&sandbox->vfs));
	qsort(view->entries, view->entry_count, sizeof(*view->entries), shallow_first);
	FOR_EACH_ENTRY(entry, view) {
		int err = build_entry(&building, entry);
		if (err)
			return report_entry(err, view, entry);
	}
	FOR_EACH_LAYER(layer, state->changes)
		if (layer_is_of_cached_image(&layer->spec) && !layer->top->user)
			return report_error("that snapshot is of a sandbox with another image; give the same "
					    "--image, by its id");
	view_mount_own_program(view, &sandbox->vfs, state->scratch);
	int err = view_generate_files(view, &sandbox->vfs);
	FOR_EACH_ENTRY(entry, view) {
		bool is_bare_root = streq(entry->guest, "/") && entry->origin == FROM_SYSTEM;
		if (entry->kind == VIEW_PRIVATE && is_bare_root && view->uid)
			entry->mount->read_only = true;
	}
	vfs_catch_up(&sandbox->vfs);
	return err;
}
