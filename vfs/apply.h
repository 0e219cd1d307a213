/*
 * Taking changes out of the sandbox. Nothing in a layer is trusted: every host call names one entry of a
 * folder that was reached without following a link, and a file arrives by the rename of a finished copy.
 *
 * The layers stay whole until the host has everything, so an apply that is cut short can be run again.
 */
#pragma once

#include "vfs/diff.h"

struct apply_request {
	bool all, overwrite;
	struct strings paths;         /* absolute; none stands for everything */
	struct strings allowed_risks; /* absolute paths of files or folders */
};

/* apply_select.c. Sets `selected` in the changes, or reports why it refuses. Touches nothing. */
int apply_select(struct diff *diff, const struct apply_request *request);

/* apply.c. Writes what is selected to the host. Reports what fails. */
int apply_to_host(struct diff *diff);

/* apply_layers.c */
/* Before: copies up all that a moved folder still reads from its old place, which is about to go. */
int apply_detach_moved_folders(struct diff *diff, struct store *store);
/* The same for a child sandbox, whose diff is made by another process. Counts the folders. */
int apply_detach_in_projects(struct store *store, size_t *count);
/* After: forgets what the host now has too. The diff is of no more use then. */
int apply_settle(struct diff *diff, struct store *store);
/* Records that a guest's file, or its absence, is now as on the host. */
void apply_note_written(const struct change *change, const struct stat *written);
void layer_note_applied(struct layer *layer, const char *origin, const struct stat *written);
