/* `trapbox cp`, in its two directions. Each function reports what fails. */
#pragma once

#include "base/files.h"
#include "supervisor/client/client.h"

/* In place of a host path: stdin or stdout. */
#define COPY_STREAM "-"

#define HOST_FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/*
 * Gives an absolute path with no link in it, whose last name need not exist. Unless `follows_links`, it
 * refuses a link that is the last name, or that lies below one of `guests_folders`.
 */
int host_path_resolve(const char *given, const struct strings *guests_folders, bool follows_links,
		      char **path);
/* These may not exist yet, so only the part of each that does is resolved. */
int host_paths_resolve_loosely(const struct strings *given, struct strings *resolved);
/* What a source is called in a folder that it is copied into. NULL for "DIR/.", which means its contents. */
char *name_of_source(const char *path);
bool ends_with_slash(const char *path);
/* Follows no link, so none can be slipped in after the path was resolved. Reports nothing. */
int host_folder_open(int start, const char *path);

/* These take the whole path of the copy, not the folder that it goes in. Host paths have been resolved. */
/* A single file gets `mode`, unless that is 0. */
int copy_in(struct client *client, const char *host_path, const char *guest_path, mode_t mode,
	    bool makes_parents);

struct copy_terms {
	const struct strings *allowed_risks; /* as the user gave them */
	uint64_t max_bytes;                  /* 0 for no limit */
	mode_t mode;      /* unless 0, the source must be a single file, and its copy gets this */
	bool was_refused; /* set if that was for risky files */
};

int copy_out(struct client *client, const char *guest_path, const char *host_path, struct copy_terms *terms);

/* copy_plan.c: all that a copy out is to write, known and judged before any of it is. */

struct planned_file {
	char *path; /* on the host */
	mode_t mode;
	char *link_target;
	struct planned_file *folder; /* NULL for the top */
	UT_hash_handle hh;
};

struct copy_plan {
	struct planned_file *files; /* the top first, and each folder before what is in it */
	const char *guest_top;
	size_t bytes;
	uint64_t content_bytes;
};

int copy_plan_make(struct copy_plan *plan, struct client *client, const char *guest_path,
		   const char *host_path);
int copy_plan_judge(const struct copy_plan *plan, const struct strings *allowed_risks);
char *copy_plan_guest_path(const struct copy_plan *plan, const struct planned_file *file);
void copy_plan_free(struct copy_plan *plan);
