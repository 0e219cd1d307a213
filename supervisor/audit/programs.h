/*
 * Lists of programs, for --allow-exec and --kill-on exec:. A name stands for the files that the guest's PATH
 * leads to when the sandbox starts, and not for whatever the guest later gives that name.
 */
#pragma once

#include "emulation/core/events.h"
#include "supervisor/view/view.h"

struct program_list {
	struct listed_file *files;
	size_t file_count;
	struct listed_glob *globs;
	size_t glob_count;
};

/* Once it is spent, lists are left incomplete. */
struct search_budget {
	size_t searches_left;
	uint64_t until_us; /* of own_time_us() */
	bool is_spent;
};

/* What is wrong with PROGRAM, or NULL. */
const char *program_check(const char *text);
/* `text` must outlive the list. Call once the mounts are there. */
void program_list_add(struct program_list *list, const char *text, const struct view *view, struct vfs *vfs);
/* The text that lists this program, or NULL. */
const char *program_list_find(const struct program_list *list, const struct event *exec);
/* Whether `text` has found files, and `allows_exec` refuses them all. */
bool program_list_is_refused(const struct program_list *list, const char *text, const struct view *view,
			     struct sandbox *sandbox,
			     bool (*allows_exec)(const struct sandbox *sandbox, const struct event *exec));
void program_list_free(struct program_list *list);
