/*
 * Which entries of the name cache a guest may open with no trap, and what guests have made of that; see
 * guest/approved.h. An approval lasts as long as its entry.
 */
#pragma once

#include "emulation/fast/table.h"
#include "guest/name_cache.h"

struct open_folder;

struct approvals {
	struct sandbox *sandbox;
	struct cache_header *cache;
	struct path_table table;
	struct marks *marks; /* which guests write */
	struct approval {
		struct vfs_node *node; /* referenced; NULL once withdrawn, and for a name that is absent */
		struct file_id id;
		uint32_t slot;
	} *items; /* by number; the first is not used */
	size_t count;
	struct open_folder *placeholders[SHARED_PLACEHOLDERS];
	unsigned placeholders_with_slots;
	struct buffer path;
	uint64_t paused_until_ms;
	bool is_collecting;
};

/* Sets `sandbox->loader.shared_fd`. */
int approvals_start(struct approvals *approvals, struct sandbox *sandbox, struct cache_header *cache, char *table);
void approvals_destroy(struct approvals *approvals);

/* NULL, or why every open in that sandbox has to trap. */
const char *obstacle_to_approvals(const struct sandbox *sandbox);
/* These fill in an entry that guests cannot see yet, if they can. */
void approve(struct approvals *approvals, struct vfs_node *node, struct cache_entry *entry, struct cache_attributes *attributes);
void approve_absent(struct approvals *approvals, struct vfs_node *dir, const char *name, struct cache_entry *entry);
void approval_withdraw(struct approvals *approvals, struct cache_entry *entry);
/* Once the cache's generation has moved on. */
void approvals_withdraw_all(struct approvals *approvals);
/* NULL unless that number, which a guest gave, is of a folder. */
struct vfs_node *approved_folder(const struct approvals *approvals, uint64_t number);

/* Records what guests have opened, as if each open had trapped. */
void approvals_collect(struct approvals *approvals);
/* The supervisor has given out that placeholder. */
void approvals_note_placeholder(struct approvals *approvals, struct open_folder *folder);
/* As `may_move_on_host`: EINPROGRESS while an open that was approved for a file could still meet what is moved. */
int approvals_may_move(struct vfs *vfs);
bool approvals_have_been_left(const struct sandbox *sandbox);
