/*
 * Bringing layers that are in use to the state of a snapshot, by way of the keys that differ, so that all
 * else stays as it is: the nodes of open files and working folders, and the mounts.
 *
 * To a process it is as if another had made the changes. A file with other contents is replaced as by a
 * rename, and one that the snapshot lacks is removed. A folder that stays, or that is the host's again, keeps
 * its node.
 *
 * These are the insides of layers_restore(). No node is freed before it returns.
 */
#pragma once

#include "vfs/snapshot.h"

struct restore {
	struct store *store;
	struct vfs *vfs;
	struct difference *differences;
	struct difference *ready;
	struct waiting_names *waiting;
	struct vfs_node **pinned; /* those that have lost their record, but cannot go */
	size_t pinned_count;
	bool is_inexact; /* the layers could not be made to match the journal */
};

typedef void restore_step(struct restore *restore, struct difference *difference);

static inline struct vfs_node *node_of_folder(const struct vfs_inode *inode)
{
	return inode && S_ISDIR(inode->attr.st_mode) && inode->attr.st_nlink ? inode->aliases : NULL;
}

static inline bool is_pinned(const struct vfs_node *node)
{
	return node->leads_to_mount || vfs_is_mount_root(node);
}

/* restore.c */
/* The inode that a record is about, if it is in memory. */
struct vfs_inode *restore_subject_of(const struct restore *restore, const struct record *record);
void restore_replay(struct restore *restore, const struct record *record);

/* inodes.c */
void mark_if_ending(struct restore *restore, struct difference *difference);
void restore_rebind(struct vfs_node *node, struct vfs_inode *inode);
/* A layer's id is that of its top, which may have been made in another run or on another branch. */
void restore_layer(struct restore *restore, struct difference *difference);
/* Gives a copied-up folder back to the host, if the host still has it. */
bool revert_folder(struct vfs_node *dir);
void restore_inode(struct restore *restore, struct difference *difference);
/* The journal also has inodes that no name leads to: those that were open when their last name went. */
void drop_if_nameless(struct restore *restore, struct difference *difference);

/* names.c */
/* Whether `origin` is where the host has the name of this node. */
bool node_is_at(const struct vfs_node *node, const char *origin);
/* Takes away a node and all below it. A folder that somebody is in becomes one that has been removed. */
void remove_tree_of(struct vfs_node *top);
/* For a folder that is to show another of the host's, or none. */
void forget_host_names(struct vfs_node *dir);
/* Names come off before any is put back, so that no folder is ever moved into itself on the way. */
void lift_name(struct restore *restore, struct difference *difference);
void queue_name(struct restore *restore, struct difference *difference);
void put_names(struct restore *restore);
int keep_ways_to_mounts(struct restore *restore);
