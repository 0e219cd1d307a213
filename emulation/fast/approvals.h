/*
 * Which entries of the name cache a guest may open with no trap, and what guests have made of that; see
 * guest/approved.h. An approval lasts as long as its entry.
 */
#pragma once

#include "emulation/fast/cache_memory.h"
#include "emulation/fast/table.h"

#define INODE_FILTER_BITS 65536

struct open_folder;

struct approvals {
	struct sandbox *sandbox;
	struct cache_header *cache;
	const struct cache_memory *memory;
	struct path_table table;
	struct marks *marks; /* which guests write */
	struct approval {
		/* Referenced. NULL once it is withdrawn, and for what can only be looked at. */
		struct vfs_node *node;
		struct file_id id;
		uint32_t slot, entry;
		bool is_glance;    /* the file has no node, and that is its folder */
		bool lacks_record; /* such a file has been opened */
	} * items;                 /* by number; the first is not used */
	size_t count, lacking_records;
	uint64_t lacking_inodes[INODE_FILTER_BITS / 64]; /* false for any that is not one of those */
	struct open_folder *placeholders[SHARED_PLACEHOLDERS];
	unsigned placeholders_with_slots;
	struct buffer path;
	uint64_t paused_until_ms;
	bool is_collecting;
};

/* Sets `sandbox->loader.shared_fd`. */
int approvals_start(struct approvals *approvals, struct sandbox *sandbox, struct cache_header *cache,
		    char *table);
void approvals_destroy(struct approvals *approvals);

/* NULL, or why every open in that sandbox has to trap. */
const char *obstacle_to_approvals(const struct sandbox *sandbox);
/* These fill in an entry that guests cannot see yet, if they can. */
void approve(struct approvals *approvals, struct vfs_node *node, uint32_t offset, bool has_node);
void approve_absent(struct approvals *approvals, struct vfs_node *dir, const char *name,
		    struct cache_entry *entry);
/* A file that had no node has got one. The number may be 0. */
void approval_take_node(struct approvals *approvals, uint16_t number, struct vfs_node *node);
void approval_withdraw(struct approvals *approvals, struct cache_entry *entry);
/* Before the cache is emptied. */
void approvals_withdraw_all(struct approvals *approvals);
/* NULL unless that number, which a guest gave, is of a folder. */
struct vfs_node *approved_folder(const struct approvals *approvals, uint64_t number);

/* marks.c. Records what guests have opened, as if each open had trapped. For a glance that can wait. */
void approvals_collect(struct approvals *approvals);
void approvals_collect_last(struct approvals *approvals, uint16_t generation);
void approval_record(struct approvals *approvals, struct approval *approval, bool may_take_name);
/* A guest has that file open, and it has no record. */
void approvals_find_record(struct approvals *approvals, struct file_id id);

/* The supervisor has given out that placeholder. */
void approvals_note_placeholder(struct approvals *approvals, struct open_folder *folder);
/* As `may_move_on_host`: ERESTART while an open that was approved for a file could still meet what is moved.
 */
int approvals_may_move(struct vfs *vfs);
bool approvals_have_been_left(const struct sandbox *sandbox);
