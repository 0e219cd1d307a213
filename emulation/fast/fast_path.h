/*
 * The supervisor's side of the fast path: the loader's file with the cache in it, what the cache says of
 * tasks and descriptors, and copies of libc and ld.so whose call sites ask it first.
 *
 * All of it is only for speed. A guest that changes its copy of any of it fools itself, and still traps.
 * Every function here does nothing if the fast path is off.
 */
#pragma once

#include "base/reactor.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/fast/approvals.h"
#include "emulation/fast/process_state.h"
#include "guest/fast_frame.h"
#include "guest/name_cache.h"

#define MAX_REWRITTEN_IMAGES 16
#define MAX_WAITING_FOLDERS 1024
#define MAX_IMAGE_BYTES (4 << 20)

struct fast_path {
	struct sandbox *sandbox;
	struct cache_header *cache;
	struct channel *channel; /* may be NULL */
	struct approvals approvals;
	struct look_ahead {
		struct waiting_folder {
			struct vfs_node *dir;   /* referenced */
			pid_t pid;              /* that is expected there */
		} folders[MAX_WAITING_FOLDERS]; /* a ring, with the next last */
		unsigned end, count;
		int folders_left;
		unsigned names_done;
		uint32_t reached; /* the guests' count, when it was last read */
		pid_t walker;
		bool has_new;
		struct io_op turn;
	} ahead;
	bool has_probed_positions, shows_positions; /* see listings.c */

	struct fast_layout layout;
	struct rewritten_image *images;
	size_t image_count;
	unsigned loads_of_libc;
};

struct fast_path_setting {
	bool is_wanted; /* set before the launch */
	struct fast_path *running;
};

SANDBOX_STATE(fast_path_setting, fast_path_setting, fast_path_part)

/* NULL if it was not started. */
static inline struct fast_path *fast_path_of(const struct sandbox *sandbox)
{
	return fast_path_setting(sandbox)->running;
}

/* `loader` is a memfd with the loader in it, not yet sealed. Gives it a fixed address and adds the cache. */
int fast_path_start(struct sandbox *sandbox, int loader);
void fast_path_destroy(struct sandbox *sandbox);
/* Whether any of those addresses is the table's or the loader's, in every process. */
bool fast_path_lies_within(const struct sandbox *sandbox, uint64_t start, uint64_t end);
/* For good: a guest's own filter has to see its calls, and might refuse ours. */
void fast_path_turn_off(struct sandbox *sandbox);

/* The task is new, or has used or changed its working folder, its root or its ids. */
void fast_path_note_task(struct task *task);
/* It is in no approved open. */
void fast_path_note_seen(struct task *task);
void fast_path_forget_task(const struct task *task);
/* The record is new, has changed, or has been asked about. */
void fast_path_note_file(struct sandbox *sandbox, const struct guest_file *file);
void fast_path_note_stream_files(struct sandbox *sandbox, bool has_any);
void fast_path_forget_file(struct sandbox *sandbox, struct file_id id);

struct open_folder;
/* listings.c. Whether guests may read them from the cache. */
bool listings_can_be_shared(const struct sandbox *sandbox);
void listing_note_open(struct task *task, struct open_folder *folder, int flags);
int listing_serve_request(const struct call *call);

/* arch/exit.c */
bool leave_fast_path(struct task *task, struct way_out *out, uint64_t signal_mask);

/* prefetch.c: a stat or an open of it has trapped. */
void prefetch_note_use(struct task *task, struct vfs_node *node);
/* After each trap. */
void prefetch_go_on(struct task *task);
void prefetch_stop(struct fast_path *fast);
void prefetch_note_listing(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing);

/* hot_sites.c */
void hot_sites_note_trap(const struct call *call);
/* At a stop. */
void hot_sites_rewrite(struct task *task);
void hot_sites_restore(const struct task *task);
/* If the task is in a stub, puts it where it is to go on. */
bool leave_hot_stub(const struct task *task, registers *values);

/* images.c. These give a descriptor of the rewritten copy of `opened`, or -1 to use the file as it is. */
int fast_path_open_interpreter(struct sandbox *sandbox, struct vfs_node *node,
			       const struct vfs_opened *opened);
int fast_path_open_library(const struct call *call, struct vfs_node *node, const struct vfs_opened *opened,
			   int flags);
bool is_libc(const struct vfs_node *node);
/* This needs no open of the real file, but finds only a copy that has been made of it as it is now. */
int fast_path_open_known_interpreter(struct sandbox *sandbox, const struct vfs_node *node);
/* As leave_hot_stub(). */
bool leave_image_stub(const struct task *task, registers *values);
/* For a stopped task, in the memory of its process. */
void images_restore_sites(const struct task *task);
bool is_rewritten_site(const struct task *task, uint64_t address);
bool is_rewritten_image(const struct fast_path *fast, ino_t inode);
void fast_path_free_images(struct fast_path *fast);

/* lockers.c. True if the call has been postponed. */
bool lockers_hold_back(struct call *call, struct verdict *verdict);
/* Of a new process. */
void lockers_note_birth(struct task *parent, struct task *task, uint64_t clone_flags);
