/*
 * Taking changes out of a sandbox, whether it is stopped, running or inside another.
 *
 * An apply selects, stages a draft of each file beside its place, puts its intent on disk, renames, and
 * deletes last. Only then does the store drop what the host now has too, in one transaction. So whenever it
 * is cut short, each file is on the host or in the sandbox, the sandbox looks as it did, and the next apply
 * does the rest.
 */
#pragma once

#include "vfs/review/diff.h"

struct apply_request {
	bool all, overwrite;
	struct strings paths;         /* absolute; none stands for everything */
	struct strings allowed_risks; /* absolute paths of files or folders */
	struct strings excluded;      /* globs */
};

void apply_request_free(struct apply_request *request);

/*
 * The files with the names of secrets that this sandbox's applies have written. A store can claim that its
 * guest has had any other, which is why this is kept apart from it.
 */
struct own_secrets {
	struct strings paths;                      /* sorted */
	void (*save)(struct own_secrets *secrets); /* after more have been added; may be NULL */
};

/* Whoever has the sandbox's store. Each step reports what fails. */
struct apply_owner {
	/* If its store is read-only, that is a copy. */
	struct diff_scope scope;
	/* Before each comparison: merges git's bookkeeping and calls store_begin_apply(). May read a new
	 * copy. */
	int (*begin)(struct apply_owner *owner);
	/* Gives these moved folders copies of all that they show. */
	int (*copy_folders)(struct apply_owner *owner, const uint64_t *ids, size_t count);
	/* As store_settle(). NULL if the store is only looked at. */
	int (*settle)(struct apply_owner *owner, const struct buffer *receipts);
	/* Has the store itself record the moves that a copy has. Without this, a copy renames no folder. */
	int (*pass_on_moves)(struct apply_owner *owner);
	struct own_secrets *own_secrets; /* NULL to believe the store */
};

struct apply_result {
	size_t count;               /* of the listed changes that were written */
	size_t listed[GROUP_COUNT]; /* before the apply, but for what goes along with a folder */
	bool is_refused;            /* with nothing changed */
};

/* These report what fails. */
int apply_changes(struct apply_owner *owner, const struct apply_request *request,
		  struct apply_result *result);
/* Call when a store has been opened. If an apply was cut short, has it follow what that did to the host. */
int apply_recover(struct apply_owner *owner);
/* Has the store follow the folders that an apply has renamed. */
int apply_follow_moves(const struct diff_scope *scope);

/* intent.c. `folder_fd` is that of a store. */
bool apply_was_cut_short(int folder_fd);
/* Whether the host may have only a part of what an apply was to write. */
bool apply_is_half_done(int folder_fd);
/* " --all" if it had that, else "". */
const char *apply_unfinished_options(int folder_fd);
/* Removes the drafts of one that was cut short, and gives back the modes that it had changed. Only in
 * `granted`, unless that is NULL. */
void apply_clear_drafts(int folder_fd, const struct granted_mounts *granted);
