/*
 * Layers: the mounts that never write to the host's folders. A private folder is a layer with nothing
 * below it, a copy-on-write mount has a host folder below, and a read-only mount is one that takes no
 * changes.
 *
 * What the guest has changed is a tree of stored nodes and inodes in memory, so a whiteout, an owner or a
 * device is only a record, and no guest name ever reaches the host. The contents of each regular file are a
 * real file in the store, named by number, which the guest reads and writes at native speed.
 *
 * An inode lives while a node or a lower link refers to it.
 */
#pragma once

#include "vfs/host.h"
#include "vfs/store.h"

struct xattr {
	char *name;
	struct buffer value;
	struct xattr *next;
};

struct vfs_inode {
	uint64_t id;
	struct layer *layer;
	struct stat attr;
	char *origin; /* where it was copied up from: "" for the top of the mount, else "/a/b" */
	char *link_target;
	char *text;     /* contents that have no file in the store yet */
	bool generated; /* made at each start, so not kept unless the guest changes it */
	bool has_file;  /* its file has a name in the store */
	bool linkable;  /* an O_TMPFILE that may yet be given a name */
	bool is_ending; /* during a restore: the snapshot does not have it, or has another body */
	uint64_t epoch; /* in which its file was made. One from an earlier epoch is never written */
	/* The generation of the mirror in which it was found to have no writer; else 0. */
	uint64_t settled_in;
	unsigned looks; /* by stat, since it was last opened for writing */
	struct file_id file;
	struct xattr *xattrs;
	struct vfs_node *aliases;
	struct lower_link *lower_link;
	size_t charge;
	struct vfs_inode *previous_written, *next_written;
	UT_hash_handle hh;
};

/* A host file with several names, once one of them has been changed or removed. */
struct lower_link {
	struct lower_link_key {
		uint64_t inode;
		struct timespec modified; /* tells a reused inode number apart */
	} key;
	uint64_t names_removed;
	struct vfs_inode *inode;
	UT_hash_handle hh;
};

/* What a host file was like when the guest first changed or removed it. */
struct baseline {
	char *path; /* as an origin */
	uint64_t inode, size, links;
	mode_t mode;
	struct timespec modified, changed;
	UT_hash_handle hh;
};

/* What layer_generate() was asked for, so that a restore can bring it back. */
struct generated {
	char *folder; /* as an origin */
	char *name, *text, *link_target;
	struct vfs_new file;
	struct generated *next;
};

enum layer_role {
	LAYER_PRIVATE, /* its changes never go to the host */
	LAYER_PROJECT, /* diff and apply deal with it */
	LAYER_IMAGE,   /* a root file system: they do only when asked for everything */
};

struct layer {
	struct vfs_mount *mount;
	struct store *store;
	enum layer_role role;
	char *guest_path;
	char *host_path; /* "" if there is none */
	struct host_options options;
	bool in_use;
	bool is_temporary; /* it is in snapshots, but is emptied when the sandbox ends */
	struct generated *generated;
	struct lower_link *lower_links;
	struct baseline *baselines;
	struct vfs_mount *host_side; /* the same folder as the host has it, once a diff has asked */
	struct layer *next;
};

/* layer.c. Each takes up what `store` has kept for the same paths. */
int private_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		  struct vfs_mount **mount);
int temporary_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		    struct vfs_mount **mount);
struct overlay_spec {
	const char *guest_path, *host_path;
	struct host_options options;
	enum layer_role role;
	bool read_only;
	bool is_temporary;
};
int overlay_mount(struct vfs *vfs, struct store *store, const struct overlay_spec *spec,
		  struct vfs_mount **mount);
struct layer *layer_new(struct vfs *vfs, struct store *store, const char *guest_path, const char *host_path);
/* Puts the host's folder below a layer, as its `options` say. */
int layer_open_host(struct layer *layer);
/* NULL for another kind of mount. */
struct layer *layer_of(const struct vfs_mount *mount);
/* Tells the VFS's on_new_contents. */
void layer_note_new_contents(struct vfs_node *node, struct file_id old);
/* After a copy-up a file has two bodies. Opens the one that is not `id`, to look at its locks. */
int layer_open_twin(struct vfs_node *node, struct file_id id, struct vfs_opened *opened);

/* layer_inode.c */
struct vfs_inode *inode_new(struct layer *layer, uint64_t id);
void inode_free(struct vfs_inode *inode);
void inode_bind(struct vfs_node *node, struct vfs_inode *inode);
void inode_unbind(struct vfs_node *node);
/* Brings the store's count of memory up to date with this inode. */
void inode_recharge(struct vfs_inode *inode);
int inode_create_file(struct vfs_inode *inode, int flags, struct vfs_opened *opened);
int inode_open_file(struct vfs_inode *inode, int flags, struct vfs_opened *opened);
void inode_remove_file(struct vfs_inode *inode);
/* Takes size and times from its file, which the guest writes without us. */
void inode_take_file_attributes(struct vfs_inode *inode, const struct stat *st);
void inode_refresh(struct vfs_inode *inode);
struct xattr *inode_find_xattr(const struct vfs_inode *inode, const char *name);
void inode_put_xattr(struct vfs_inode *inode, const char *name, const struct buffer *value);
void node_set_stored(struct vfs_node *node, bool stored, bool covers_lower);
/* Its name is no longer stored, and no longer leads to it. */
void node_take_out(struct vfs_node *node);

/* layer_body.c: a body is the file in the store that has an inode's contents. */
struct short_text body_name(uint64_t id, uint64_t epoch);
bool body_name_parse(const char *name, uint64_t *id, uint64_t *epoch);
struct short_text body_of(const struct vfs_inode *inode);
/* Whether a snapshot or a fork may have it too. */
bool body_is_frozen(const struct vfs_inode *inode);
/* Call before changing the contents or times of a regular file. */
int body_thaw(struct vfs_inode *inode, bool with_contents);
void body_note_writer(struct vfs_inode *inode);
void body_forget_writer(struct vfs_inode *inode);
/* Just after an epoch has ended: leaves copies in place of the bodies that can still be written. */
int bodies_part_from_writers(struct store *store);

/* layer_temporary.c */
int store_empty_temporary_layers(struct store *store);

/* layer_copy_up.c */
int copy_up(struct vfs_node *node, bool with_contents);
struct lower_link *lower_link_find(struct layer *layer, struct lower_link_key key, bool create);
/* Lets a name of a host file see what was done through its other names. */
void lower_link_consult(struct vfs_node *node);
void lower_link_note_removal(struct vfs_node *node);
struct baseline *baseline_find(struct layer *layer, const char *path, bool create);
void baseline_set(struct baseline *baseline, const struct stat *st);
bool baseline_matches(const struct baseline *baseline, const struct stat *st);
void baseline_drop(struct layer *layer, struct baseline *baseline);
void baseline_note(struct vfs_node *node);
void lower_link_drop(struct layer *layer, struct lower_link *link);

/* layer_change.c: the operations that write. */
int layer_create(struct vfs_node *dir, const char *name, const struct vfs_new *file, struct vfs_node **node,
		 struct vfs_opened *opened);
int layer_link(struct vfs_node *node, struct vfs_node *dir, const char *name);
int layer_remove(struct vfs_node *node);
int layer_rename(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		 unsigned flags);
int layer_change(struct vfs_node *node, const struct vfs_change *change);
int layer_set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags);
/* With an inode, and not yet under its name. */
struct vfs_node *layer_new_node(struct vfs_node *dir, const char *name, const struct vfs_new *file);

/* layer_generate.c */
/* Adds a file, link or folder that trapbox supplies, unless the guest has put something there. */
int layer_generate(struct vfs_node *dir, const char *name, const struct vfs_new *file, const char *text,
		   struct vfs_node **node);
/* Does again each layer_generate() whose name has gone. */
int layer_regenerate(struct layer *layer);
void layer_forget_generated(struct layer *layer);
