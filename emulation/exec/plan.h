/* What an exec is to load, worked out before the exec so that it can still fail as it would on Linux. */
#pragma once

#include "emulation/core/task.h"
#include "emulation/exec/elf.h"

#define MAX_SCRIPT_DEPTH 5

/* It owns the descriptors of its images, and holds `node`. */
struct load_plan {
	struct vfs_node *node;
	/* The file that was named, then each #! interpreter. Not held: good for the request that made the
	 * plan. */
	struct vfs_node *chain[MAX_SCRIPT_DEPTH + 1];
	size_t chain_length;
	struct elf_image program, interpreter;
	struct buffer file_name;
	char task_name[16];
	bool tells_of_start; /* the loader is to; see GETTID_TELLS_OF_START */
	/* For a script: the strings that take the place of the first argument. */
	struct buffer new_arguments;
	unsigned new_argument_count;
	size_t replaced_length;
};

/* `name` is the path as the guest gave it, which a script's interpreter gets unless `name_is_lost`. */
int load_plan_make(struct task *task, struct vfs_node *node, const char *name, bool name_is_lost,
		   struct load_plan **plan);
void load_plan_free(struct load_plan *plan);
