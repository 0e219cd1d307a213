/* The files that trapbox supplies in an overlay. They are made at each start, and again after a restore. */
#include "vfs/core/cache_ops.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

struct generated {
	char *folder; /* below the mount */
	char *name, *text, *link_target;
	size_t size; /* of the text, which may have NULs in it */
	struct vfs_new file;
	struct generated *next;
};

static char *copy_of(const char *bytes, size_t size)
{
	return bytes ? memcpy(xalloc(size + 1), bytes, size) : NULL;
}

static int generate(struct vfs_node *dir, const struct generated *generated, struct vfs_node **node)
{
	const char *name = generated->name;
	struct store *store = dir->mount->store;
	const struct vfs_node *known = node_child(dir, name);
	if (!node_dentry(dir, name) && !(known && known->leads_to_mount)) {
		int err = dir->inode && dir->inode->record->is_transient ? 0 : copy_up(dir, COPY_TO_CHANGE);
		if (err)
			return err;
		struct inode *record = record_new(dir->mount, &generated->file);
		record->is_transient = true;
		if (generated->text) {
			record->text = copy_of(generated->text, generated->size);
			record->attr.st_size = (off_t)generated->size;
		}
		dentry_set(store, node_record(dir), name, record);
		store_commit(store);
	}
	*node = overlay_child(dir, name) ?: node_child(dir, name) ?: node_new(dir->mount, dir, name);
	return 0;
}

static struct generated *note(struct vfs_node *dir, const char *name, const struct vfs_new *file)
{
	AUTO_BUFFER struct buffer folder = {0};
	node_path_from(dir->mount->root, dir, &folder);
	struct generated *generated = NEW(struct generated);
	*generated = (struct generated){buffer_take(&folder), xstrdup(name), .file = *file};
	generated->file.link_target = generated->link_target =
		file->link_target ? xstrdup(file->link_target) : NULL;
	LL_APPEND(overlay_of(dir->mount)->generated, generated);
	return generated;
}

int overlay_generate(struct vfs_node *dir, const char *name, const struct vfs_new *file, const char *text,
		     struct vfs_node **node)
{
	struct generated *generated = note(dir, name, file);
	generated->size = text ? strlen(text) : 0;
	generated->text = copy_of(text, generated->size);
	return generate(dir, generated, node);
}

static struct generated *find_note(struct vfs_node *dir, const char *name)
{
	AUTO_BUFFER struct buffer folder = {0};
	node_path_from(dir->mount->root, dir, &folder);
	struct generated *generated;
	LL_FOREACH(overlay_of(dir->mount)->generated, generated)
		if (streq(generated->folder, buffer_text(&folder)) && streq(generated->name, name))
			break;
	return generated;
}

static int rewrite(struct vfs_node *node, const struct buffer *contents)
{
	struct vfs_opened opened;
	int err = node_body_thaw(node, false) ?: node_body_open(node, O_WRONLY | O_TRUNC, &opened);
	if (err)
		return err;
	err = write_all(opened.fd, contents->data, contents->length);
	close(opened.fd);
	node_body_refresh(node);
	TELL_CACHE(node->mount->vfs, forget, node);
	return err;
}

int overlay_supply(struct vfs_node *dir, const char *name, const struct buffer *contents)
{
	const struct vfs_new file = {
		.mode = S_IFREG | 0644, .uid = dir->attr->st_uid, .gid = dir->attr->st_gid};
	struct generated *earlier = find_note(dir, name), *generated = earlier ?: note(dir, name, &file);
	free(generated->text);
	generated->size = contents->length;
	generated->text = copy_of(buffer_text(contents), contents->length);
	TELL_CACHE(dir->mount->vfs, forget_name, dir, name);
	struct vfs_node *node;
	const int err = generate(dir, generated, &node);
	const bool is_ours =
		!err && node->inode && node->inode->record->is_transient && vfs_type(node) == S_IFREG;
	return earlier && is_ours ? rewrite(node, contents) : err;
}

int overlay_regenerate(struct vfs_mount *mount)
{
	int err = 0;
	const struct generated *generated;
	LL_FOREACH(overlay_of(mount)->generated, generated) {
		struct vfs_node *dir = overlay_find(mount, generated->folder), *node;
		if (!err && dir && vfs_is_dir(dir))
			err = generate(dir, generated, &node);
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
