/* What the files of vfs/fs/overlay share. */
#pragma once

#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/body.h"

/* The files of git's that the guest has covered. */
struct git_files {
	struct strings paths;
	bool are_listed;
	char *index_path; /* of the last index that the guest has read from the lower layer */
	int index_fd;
	uint64_t index_id, last_id_at_read; /* of the last that it has read from the store */
};

struct overlay {
	struct layer_spec spec;
	struct vfs_new top; /* of a private one */
	struct generated *generated;
	uint64_t *spares; /* the ids of files that may be spares */
	size_t spare_count;
	struct git_files git;
	bool are_spares_listed, may_have_moved_folder, may_have_nameless_copy;
};

static inline struct overlay *overlay_of(const struct vfs_mount *mount)
{
	return mount->data;
}

/* NULL until the guest changes something. */
static inline struct layer *layer_of(const struct vfs_mount *mount)
{
	return mount->root->inode ? mount->root->inode->record->layer : NULL;
}

/* overlay.c */
extern const struct vfs_ops overlay_ops;
/* These stay in the overlay where a mount covers the name. They follow no link, and give NULL for nothing. */
struct vfs_node *overlay_child(struct vfs_node *dir, const char *name);
struct vfs_node *overlay_find(struct vfs_mount *mount, const char *path);

/* mount.c */
/* Binds the root to the top of its layer, which a private overlay makes if need be. The caller commits. */
void overlay_take_up_layer(struct vfs_mount *mount);
void overlay_destroy(struct vfs_mount *mount);

/* inode.c */
extern const struct store_feed overlay_feed;
/* With no name, and no body. */
struct inode *record_new(const struct vfs_mount *mount, const struct vfs_new *file);
/* The same, where a regular file gets an empty body next. */
struct inode *record_to_create(const struct vfs_mount *mount, const struct vfs_new *file);
ino_t record_own_number(const struct vfs_mount *mount, const struct inode *record);
/* In place of any that it had. `record` may be NULL. */
void node_bind(struct vfs_node *node, struct inode *record);
/* A node outside the tree that shows the lower layer's folder alone. The caller commits. */
struct vfs_node *lower_folder_node(struct vfs_mount *mount, const char *origin);
void node_note_new_contents(struct vfs_node *node, struct file_id old);

/* bodies.c: the bodies of nodes. */
int node_body_create(struct vfs_node *node, int flags, struct vfs_opened *opened);
int node_body_open(struct vfs_node *node, int flags, struct vfs_opened *opened);
void node_body_take_attributes(struct vfs_node *node, const struct stat *st);
void node_body_refresh(struct vfs_node *node);
/* Call before changing the contents or times of a regular file. */
int node_body_thaw(struct vfs_node *node, bool keeps_contents);

/* copy_up.c */
enum copy_up_purpose {
	COPY_TO_CHANGE,
	COPY_TO_WRITE, /* the guest may leave it as it is */
	COPY_TO_EMPTY,
};

int copy_up(struct vfs_node *node, enum copy_up_purpose purpose);

/* links.c: lower files with several names. */
/* Lets one name see what was done through the others. */
void links_consult(struct vfs_node *node);
void links_note_copy(struct vfs_node *node, struct inode *copy);
void links_note_removal(struct vfs_node *node);
/* Puts into the change tree each name that so far only shows a copy made by another name. */
int links_store_names(struct vfs_mount *mount);
/* Unties from their copies the lower layer's files at or below a path. The caller commits. */
void links_part_below(struct vfs_mount *mount, const char *path);
/* A change by the host would part such names from their copy, which must not be left without any. */
void links_keep_nameless_copies(struct vfs_mount *mount);

/* bases.c */
void note_read(const struct vfs_node *node);
/* Before the name of a lower node is covered. */
void note_base(struct vfs_node *node, const struct version *version);
/* Before contents are emptied or lose a name. If the guest has read older ones, that is a conflict. */
void note_loss_of_contents(struct vfs_node *node);

/* change.c: as in vfs_ops. */
int overlay_create(struct vfs_node *dir, const char *name, const struct vfs_new *file, struct vfs_node **node,
		   struct vfs_opened *opened);
int overlay_link(struct vfs_node *node, struct vfs_node *dir, const char *name);
int overlay_remove(struct vfs_node *node);
int overlay_rename(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		   unsigned flags);
int overlay_change(struct vfs_node *node, const struct vfs_change *change);
void overlay_mind_writes(struct vfs_node *node, bool clears_set_id);
int overlay_set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags);
void count_subfolders(struct inode *folder, int more);

/* follow.c: keeping up with the host where the guest has only passed through. */
/* For a folder of the change tree. False if it has gone, since the host has removed it. */
bool folder_follow_host(struct vfs_node *dir);
/* A folder that takes the place of one which the guest has removed shows what the host adds there from then
 * on. */
void folder_note_removal(struct vfs_node *dir);
void folder_take_place(struct vfs_node *dir, const char *path);
/* Gives a folder that origin, and whiteouts for all that it would then show. */
void folder_lay_over_lower(struct vfs_mount *mount, struct inode *folder, const char *path);
/* Drops the folders in it that would go that way. */
void folder_drop_removed(struct vfs_node *dir);
/* `original` is a descriptor of the lower file if its time may not show a write, else -1. */
void spare_add(struct vfs_mount *mount, struct inode *record, int original);
void spares_drop(struct vfs_mount *mount, bool has_guests);

/* git.c */
/* After the base at `path` has been set, or before a new file is put where the lower layer has none. */
void git_note_covered(struct vfs_mount *mount, const char *path, mode_t type);
void git_note_read(const struct vfs_node *node, const char *path);
bool git_is_index(const struct vfs_node *node);
/* Before the guest reads a file of the store. ESTALE if a merged one has taken its place. */
int git_merge_before_read(struct vfs_node *node);
void git_merge_all(struct vfs_mount *mount);
void git_files_free(struct git_files *git);

/* generate.c */
/* Does again each overlay_generate() whose name has gone. */
int overlay_regenerate(struct vfs_mount *mount);
void overlay_forget_generated(struct overlay *overlay);

/* moved.c */
/* Where the host has since made the same move, the folder shows the host's in its new place. */
void follow_hosts_moves(struct vfs_mount *mount);
/* Copies up all that these folders show. One whose origin has gone is left as it is, unless `even_if_gone`.
 */
int copy_moved_folders(struct vfs_mount *mount, const uint64_t *ids, size_t count, bool even_if_gone);

/* reconcile.c: bringing nodes into line with a tree that has been changed without them. */
int overlay_reconcile(struct vfs_mount *mount);
/* The same for one node and what is below it. */
void reconcile_node(struct vfs_node *node);

/* announce.c: telling watchers of such changes. */
struct watched_folders {
	struct watched_folder *items;
	size_t count;
};

void watched_folders_list(struct watched_folders *before, struct vfs *vfs, const struct store *store);
void watched_folders_announce(struct watched_folders *before);
