/* Telling watchers of the names that a restore or a revert has changed, by listing their folders before and
 * after. */
#include <sys/inotify.h>

#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"

struct watched_folder {
	struct vfs_node *dir;
	struct strings entries; /* sorted */
};

/* Each is a letter for the type, what tells the file from others, a slash and the name. */
static void list_entries(struct vfs_node *dir, struct strings *entries)
{
	struct vfs_listing listing = {0};
	if (!dir->removed)
		dir->mount->ops->list(dir, &listing);
	FOR_EACH_LISTED(entry, &listing) {
		const struct dentry *dentry =
			entry->d_type == DT_DIR ? NULL : node_dentry(dir, entry->d_name);
		strings_add_owned(entries,
				  xprintf("%c%lu %s/%s", entry->d_type == DT_DIR ? 'd' : 'f', entry->d_ino,
					  dentry ? body_of(dentry->inode).text : "", entry->d_name));
	}
	buffer_free(&listing.entries);
	strings_sort(entries);
}

void watched_folders_list(struct watched_folders *before, struct vfs *vfs, const struct store *store)
{
	*before = (struct watched_folders){0};
	watch_catch_up(vfs);
	for (struct vfs_node *node = vfs->watches ? vfs->nodes : NULL; node; node = node->next)
		if (node->mount->store == store && vfs_is_dir(node) && !node->detached && watch_is_on(node))
			APPEND(before->items, before->count) = (struct watched_folder){.dir = node};
	for (size_t i = 0; i < before->count; i++)
		list_entries(before->items[i].dir, &before->items[i].entries);
}

/* A file that another has replaced is not said to be deleted, as after a rename. */
static void announce(struct vfs_node *dir, const struct strings *these, const struct strings *but,
		     uint32_t mask)
{
	for (size_t i = 0; i < these->count; i++) {
		if (sorted_strings_contain(but, these->items[i]))
			continue;
		const char *name = strchr(these->items[i], '/') + 1;
		const bool is_folder = *these->items[i] == 'd';
		const struct vfs_node *now =
			mask == IN_DELETE && !is_folder ? overlay_child(dir, name) : NULL;
		if (!now || vfs_is_dir(now))
			watch_notify_name(dir, name, NULL, mask | (is_folder ? IN_ISDIR : 0), 0);
	}
}

void watched_folders_announce(struct watched_folders *before)
{
	for (struct watched_folder *folder = before->items; folder < before->items + before->count;
	     folder++) {
		AUTO_STRINGS struct strings after = {0};
		list_entries(folder->dir, &after);
		announce(folder->dir, &folder->entries, &after, IN_DELETE);
		announce(folder->dir, &after, &folder->entries, IN_CREATE);
		if (folder->dir->removed)
			watch_notify_self(folder->dir, IN_DELETE_SELF);
		strings_free(&folder->entries);
	}
	free(TAKE(before->items));
}
