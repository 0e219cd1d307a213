/*
 * Which host files do not exist for the guest.
 *
 * Rules judge a file by its path on the host, so neither a rename inside a copy-on-write mount nor a second
 * mount changes the verdict. A pattern with a slash counts from "/" and from the top of each user mount.
 */
#pragma once

#include "base/files.h"
#include "vfs/glob.h"

#define HIDE_MAX_RULES 1024

struct hide_rule {
	struct glob glob;
	char *pattern; /* with `unhide`, as it was given */
	bool unhide;
	bool is_default; /* a well-known secret; these leave a root file system alone */
};

struct hide_anchor {
	char *host_path;
	char *guest_path;
};

struct hide_rules {
	struct hide_rule *rules;
	size_t rule_count;
	bool initials[UCHAR_MAX + 1]; /* of the globs that hide */
	struct hide_anchor *anchors;
	size_t anchor_count;
	struct file_id *private_folders; /* trapbox's own files, hidden wherever they turn up */
	size_t private_folder_count;
	char *state_path; /* no folder above it may be moved */
};

void hide_rules_free(struct hide_rules *rules);
void hide_add_defaults(struct hide_rules *rules);
/* The last rule that matches decides. */
int hide_add(struct hide_rules *rules, const char *pattern, bool unhide);
void hide_add_anchor(struct hide_rules *rules, const char *host_path, const char *guest_path);
void hide_add_private_folder(struct hide_rules *rules, struct file_id id);

/* A quick look: false if no rule can hide a file with this name, wherever it is. */
bool hide_may_match(const struct hide_rules *rules, const char *name);
/* These look at the last name only: the folders above it were judged on the way. */
bool hide_matches(const struct hide_rules *rules, const char *host_path, bool is_folder, bool with_defaults);
bool hide_is_private_folder(const struct hide_rules *rules, struct file_id id);
/* Whether the rules would treat what is below one folder as they do what is below the other. */
bool hide_is_same_below(const struct hide_rules *rules, const char *host_path, const char *other_host_path);
/* Whether a path is hidden, or a folder between `top` and it. */
bool hide_matches_below(const struct hide_rules *rules, const char *top, const char *host_path,
			bool is_folder, bool with_defaults);
/* glob_progress() of a user's pattern at a folder, over all the ways to spell its path. */
uint64_t hide_progress(const struct hide_rules *rules, const struct glob *glob, const char *host_path);
