/* A kept sandbox opened without a guest, to see its changes or to take them out. */
#pragma once

#include "supervisor/state/directory.h"
#include "supervisor/state/manifest.h"
#include "vfs/apply.h"

struct review {
	struct state_directory directory;
	int sandbox_fd;
	struct manifest manifest;
	struct vfs vfs;
	struct store store;
	struct diff diff;
};

/* With STORE_KEPT it takes the sandbox's lock. Reports what fails. Whatever the result, end with
 * review_close(). */
int review_open(struct review *review, const char *name, enum store_mode mode);
void review_close(struct review *review);
#define AUTO_REVIEW CLEANUP(review_close)

extern const struct diff_git host_git;

/* These report what fails. Relative paths start at `folder`, which may be NULL. */
int review_add_paths(struct strings *paths, const struct diff *diff, char *const *given, const char *folder);
/* After apply_select(). `*count` is how many of the listed changes that was. */
int review_write_selected(struct diff *diff, struct store *store, size_t *count);

/* print.c */
enum diff_format {
	DIFF_AS_LIST,
	DIFF_AS_PATCH,
	DIFF_AS_JSON,
};

bool change_is_shown(const struct change *change, bool all);
const char *change_type_name(const struct change *change);
const char *change_group_name(enum change_group group);
/* The deepest folder that holds every mount with a change; NULL if there is no change. */
char *patch_base(const struct diff *diff, bool all);
/* That of the repository in which a patch from `base` would be applied. */
size_t patch_hash_size(const char *base);
/* Reports what fails. */
int print_diff(const struct diff *diff, enum diff_format format, bool all);
void report_applied(const struct diff *diff, size_t count, bool all);
/* "8 changes (2 added, 1 deleted, 5 in .git)" */
char *summarize_changes(const struct diff *diff);
/* For a store that has only been read: puts the host's folders below the layers that diff looks at. */
int store_open_projects(struct store *store);
