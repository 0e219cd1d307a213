/* The files that trapbox supplies in an overlay. They are made at each start, and again after a restore. */
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

struct generated {
	char *folder; /* below the mount */
	char *name, *text, *link_target;
	struct vfs_new file;
	struct generated *next;
};

static int generate(struct vfs_node *dir, const char *name, const struct vfs_new *file, const char *text,
		    struct vfs_node **node)
{
	struct store *store = dir->mount->store;
	const struct vfs_node *known = node_child(dir, name);
	if (!node_dentry(dir, name) && !(known && known->leads_to_mount)) {
		int err = dir->inode && dir->inode->record->is_transient ? 0 : copy_up(dir, COPY_TO_CHANGE);
		if (err)
			return err;
		struct inode *record = record_new(dir->mount, file);
		record->is_transient = true;
		if (text) {
			record->text = xstrdup(text);
			record->attr.st_size = (off_t)strlen(text);
		}
		dentry_set(store, node_record(dir), name, record);
		store_commit(store);
	}
	*node = overlay_child(dir, name) ?: node_child(dir, name) ?: node_new(dir->mount, dir, name);
	return 0;
}

int overlay_generate(struct vfs_node *dir, const char *name, const struct vfs_new *file, const char *text,
		     struct vfs_node **node)
{
	AUTO_BUFFER struct buffer folder = {0};
	node_path_from(dir->mount->root, dir, &folder);
	struct generated *generated = NEW(struct generated);
	*generated = (struct generated){buffer_take(&folder),
					xstrdup(name),
					text ? xstrdup(text) : NULL,
					file->link_target ? xstrdup(file->link_target) : NULL,
					*file,
					NULL};
	generated->file.link_target = generated->link_target;
	LL_APPEND(overlay_of(dir->mount)->generated, generated);
	return generate(dir, name, file, text, node);
}

int overlay_regenerate(struct vfs_mount *mount)
{
	int err = 0;
	const struct generated *generated;
	LL_FOREACH(overlay_of(mount)->generated, generated) {
		struct vfs_node *dir = overlay_find(mount, generated->folder), *node;
		if (!err && dir && vfs_is_dir(dir))
			err = generate(dir, generated->name, &generated->file, generated->text, &node);
	}
	return err;
}

void overlay_forget_generated(struct overlay *overlay)
{
	while (overlay->generated) {
		struct generated *generated = overlay->generated;
		overlay->generated = generated->next;
		free(generated->folder);
		free(generated->name);
		free(generated->text);
		free(generated->link_target);
		free(generated);
	}
}
