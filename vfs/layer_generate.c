/* The files that trapbox supplies in a layer. They are made at each start, and again after a restore. */
#include "vfs/diff.h"
#include "vfs/layer.h"

static int generate(struct vfs_node *dir, const char *name, const struct vfs_new *file, const char *text,
		    struct vfs_node **node)
{
	*node = node_child(dir, name);
	if (*node && ((*node)->stored || (*node)->leads_to_mount))
		return 0;
	int err = copy_up(dir, true);
	if (err)
		return err;
	struct vfs_node *on_host;
	bool covers_lower = vfs_lookup(dir, name, &on_host) == 0;
	*node = layer_new_node(dir, name, file);
	(*node)->inode->generated = true;
	if (text) {
		(*node)->inode->text = xstrdup(text);
		(*node)->attr->st_size = (off_t)strlen(text);
	}
	node_attach(*node, dir, name);
	node_set_stored(*node, true, covers_lower);
	return 0;
}

int layer_generate(struct vfs_node *dir, const char *name, const struct vfs_new *file, const char *text,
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
	LL_APPEND(layer_of(dir->mount)->generated, generated);
	return generate(dir, name, file, text, node);
}

int layer_regenerate(struct layer *layer)
{
	int err = 0;
	const struct generated *generated;
	LL_FOREACH(layer->generated, generated) {
		struct vfs_node *dir = diff_find(layer->mount->root, generated->folder), *node;
		if (!err && dir && vfs_is_dir(dir))
			err = generate(dir, generated->name, &generated->file, generated->text, &node);
	}
	return err;
}

void layer_forget_generated(struct layer *layer)
{
	while (layer->generated) {
		struct generated *generated = layer->generated;
		layer->generated = generated->next;
		free(generated->folder);
		free(generated->name);
		free(generated->text);
		free(generated->link_target);
		free(generated);
	}
}
