/* The steps of one apply. Each reports what fails. */
#pragma once

#include "vfs/review/apply.h"

/* What is done for one change of the plan. */
struct step {
	char *draft;           /* below the mount, as the host is before any rename; NULL if there is none */
	bool is_in_place;      /* the draft has its name already, in that of a new folder */
	struct rename *rename; /* that brings the folder here */
	struct timespec modified; /* as the draft was given */
	struct version written;   /* the mode is 0 unless the host has that */
};

struct plan {
	const struct apply_request *request;
	struct own_secrets *own_secrets; /* may be NULL */
	struct diff diff;                /* against the host as it is */
	struct diff
		residual; /* against the host as the renames will leave it. Its trees are those of `diff` */
	struct renames *renames; /* one for each tree; NULL if there is none at all */
	struct diff *work;       /* one of those two */
	struct step *steps;      /* one for each of its changes */
	struct short_text draft_prefix;
	bool must_copy; /* its renames cannot be made, so another plan is needed */
};

/* select.c. Marks the changes of the diff, or reports why it refuses. Touches nothing. */
int plan_select(struct plan *plan, bool is_first_try);
/* A new folder comes with the first thing in it, and an old one goes only with the last. */
void select_folders(struct diff *diff);
void report_left_out(const struct plan *plan);

/* own_secrets.c */
/* Sets `is_hosts_secret`. */
void plan_mark_secrets(struct plan *plan);
/* Why a change needs the user's leave, beside its own risk; or NULL. */
const char *risk_to_secret(const struct plan *plan, const struct change *change);
/* Before the host is written, so that an apply that is cut short can be finished. */
void plan_note_secrets(const struct plan *plan);

/* renames.c */
/*
 * Chooses the moved folders that rename(2) can take to their places. Gives in `*to_copy` those others whose
 * origins the apply would take away. Unless there are any, it fills in the rest of the plan.
 */
int plan_renames(struct plan *plan, bool may_rename, uint64_t **to_copy, size_t *count);
struct renames *renames_of(const struct plan *plan, const struct diff_tree *wanted);
void plan_free_renames(struct plan *plan);

/* intent.c */
struct short_text draft_prefix_of(int folder_fd);
/* Lists the folders that will be written in, and makes them writable. */
int intent_begin(struct plan *plan);
/* When all drafts are whole. From here on the host may be half applied. */
int intent_commit(struct plan *plan);
/* As apply_clear_drafts(), when there are none. */
void intent_restore_modes(int folder_fd, const struct granted_mounts *granted);
/* Adds what the same apply had brought along when it was cut short. */
void intent_list_unfinished(const struct plan *plan, struct strings *paths);
/* Unless an earlier apply of everything is still unfinished. */
void intent_end(const struct plan *plan);

/* drafts.c */
int plan_stage(struct plan *plan);
/* As the guest has them, on a file or folder that is open as `fd`. */
int give_guests_xattrs(const struct change *change, int fd);

/* commit.c. That a folder's rename has failed is not reported, but sets `must_copy`. */
int plan_commit(struct plan *plan);
/* Gives folders their modes, and notes what has been written. */
int plan_finish(struct plan *plan);
int plan_sync_host(const struct plan *plan);
int report_change(int err, const struct change *change);
