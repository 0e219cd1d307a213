/*
 * What a guest gets of a file that has the name of a secret. What git holds of it is no secret, since the
 * guest can ask git, and to hide it would make the next commit delete it. Nor is what the guest has had.
 *
 * A guest may have written all that is read here. So the host's file shows only if its bytes have the hash
 * that the index gives.
 */
#pragma once

#include "vfs/git/lookup.h"
#include "vfs/hiding/host_tree.h"

/* What has been learned while the rules were in use. They own it. */
struct secrets {
	struct git_source source;
	struct git_lookups lookups;
	bool shows_a_folder; /* in which any name may be a secret */
	struct judged_file *judged;
	struct substitutes *substitutes;
};

struct secrets *secrets_new(void);
void secrets_free(struct secrets *secrets);

enum secret_verdict {
	SECRET_HIDDEN,
	SECRET_WITHHELD, /* git tracks other contents: it looks as the index says, and cannot be read */
	SECRET_COPIED,   /* it shows, but as a copy, so that a descriptor does not follow the host's edits */
	SECRET_OWN,      /* the guest has written it, in a write-through mount */
	SECRET_NO_FILE,  /* git tracks that path, and no regular file is there */
};

struct secret {
	enum secret_verdict verdict;
	struct stat st;       /* of the host's file */
	struct git_stat stat; /* of the index's entry */
	struct buffer contents;
};

/* Paths are the host's, below the top of the tree. As hide_judge(), and what is in a secret is one too. */
enum hide_verdict secrets_judge_name(const struct host_tree *tree, const char *path, bool is_folder);
/* The rest are for paths which that calls secrets. */
void secret_judge(const struct host_tree *tree, const char *path, struct secret *secret);
void secret_free(struct secret *secret);
#define AUTO_SECRET CLEANUP(secret_free)
bool secret_shows(const struct host_tree *tree, const char *path, bool is_folder);
bool secret_is_tracked(const struct host_tree *tree, const char *path);

/* Whether a guest's file of this type may go there, if the host has nothing. */
bool secrets_allow_making(const struct host_tree *tree, const char *path, mode_t type);
/* Whether all that the defaults hide or change below a folder would still be, after a rename on the host. */
bool secrets_allow_moving(const struct host_tree *tree, const char *from, const char *to);
/* Whether anything below a folder is kept from the guest, by any rule. */
bool secrets_are_below(const struct host_tree *tree, const char *folder);

/* In a write-through mount: from now on, this file is the guest's own for as long as it has this name. */
void secret_give(const struct host_tree *tree, struct file_id id, const char *name);
void secret_take_back(const struct host_tree *tree, struct file_id id);
