/*
 * Which host files do not exist for the guest.
 *
 * Rules judge a file by its path on the host, so neither a rename inside a copy-on-write mount nor a second
 * mount changes the verdict. A pattern with a slash counts from "/" and from the top of each user mount.
 */
#pragma once

#include "base/files.h"
#include "vfs/hiding/glob.h"

/* Beside the defaults. */
#define HIDE_MAX_RULES 1024

enum hide_verdict {
	HIDE_NOTHING,
	HIDE_LIFTED, /* by the user */
	HIDE_SECRET, /* a default: a file of a project's own, which a guest may make if the host has none */
	HIDE_LOGIN,  /* a default that the user's tools would obey, so no guest may make it */
	HIDE_BY_USER,
};

static inline bool hide_is_secret(enum hide_verdict verdict)
{
	return verdict == HIDE_SECRET || verdict == HIDE_LOGIN;
}

struct hide_rule {
	struct glob glob;
	char *pattern; /* with `unhide`, as it was given */
	bool unhide;
	bool is_default; /* a well-known secret; these leave a root file system alone */
	enum hide_verdict verdict;
	const char *ending; /* of any name that it matches */
	size_t ending_length;
	size_t next; /* as in `by_initial` */
};

struct hide_anchor {
	char *host_path;
	char *guest_path;
};

struct hide_rules {
	struct hide_rule *rules;
	size_t rule_count, default_count;
	uint16_t
		by_initial[UCHAR_MAX + 1]; /* chains of the rules that hide: one more than the number, or 0 */
	/* For the chain of those with any initial: by their last character, or at 0 if they can have any. */
	bool has_final[UCHAR_MAX + 1];
	struct secrets *secrets; /* NULL without the defaults */
	struct hide_anchor *anchors;
	size_t anchor_count;
	struct file_id *private_folders; /* trapbox's own files, hidden wherever they turn up */
	size_t private_folder_count;
	char *state_path; /* no folder above it may be moved */
	struct strings
		guarded; /* paths that show, but that a write-through mount neither changes nor makes */
};

void hide_rules_free(struct hide_rules *rules);
/* Before any other rule. */
void hide_add_defaults(struct hide_rules *rules);
/* The last rule that matches decides. */
int hide_add(struct hide_rules *rules, const char *pattern, bool unhide);
void hide_add_anchor(struct hide_rules *rules, const char *host_path, const char *guest_path);
void hide_add_private_folder(struct hide_rules *rules, struct file_id id);

/* A quick look: false if no rule can hide a file with this name, wherever it is. */
bool hide_may_match(const struct hide_rules *rules, const char *name);
/* These look at the last name only: the folders above it were judged on the way. */
enum hide_verdict hide_judge(const struct hide_rules *rules, const char *host_path, bool is_folder,
			     bool with_defaults);
bool hide_matches(const struct hide_rules *rules, const char *host_path, bool is_folder, bool with_defaults);
bool hide_is_private_folder(const struct hide_rules *rules, struct file_id id);
/* The top of the deepest of the user's mounts that has this path, or NULL. */
const char *hide_anchor_over(const struct hide_rules *rules, const char *host_path);
/* Whether the user's rules would treat what is below one folder as they do what is below the other. */
bool hide_is_same_below(const struct hide_rules *rules, const char *host_path, const char *other_host_path);
/* Whether a path is hidden, or a folder between `top` and it. */
bool hide_matches_below(const struct hide_rules *rules, const char *top, const char *host_path,
			bool is_folder, bool with_defaults);
/* glob_progress() of a user's pattern at a folder, over all the ways to spell its path. */
uint64_t hide_progress(const struct hide_rules *rules, const struct glob *glob, const char *host_path);
