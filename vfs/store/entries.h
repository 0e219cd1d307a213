/* What a change tree is made of. tree.h has the rules, and the only functions that may change these. */
#pragma once

#include "base/files.h"

struct store;

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

struct xattr {
	char *name;
	struct buffer value;
	struct xattr *next;
};

/* For the quota: who was the last to open a file for writing, and what it held then. Never recorded. */
struct writing {
	uint64_t writer, bytes_before;
};

struct inode {
	uint64_t id;
	struct stat attr; /* a mode of 0 while records only refer to it */
	char *origin;     /* where it was copied up from */
	char *link_target;
	char *text;     /* contents that have no body yet */
	uint64_t epoch; /* in which its body was made. One from an earlier epoch is never written */
	struct xattr *xattrs;
	struct dentry *entries;
	struct dentry *name;    /* the one that it was last given, while that lasts. A folder has no other */
	struct layer *layer;    /* whose top it is */
	struct host_link *link; /* whose copy it is */
	unsigned references;
	uint32_t checksum; /* of a spare whose time would not show a write */
	void *user;

	bool has_body, has_checksum;
	bool is_spare;      /* the guest has at most written to it, or changed what is in it */
	bool is_opaque;     /* a folder that has copies of all that it showed from its origin */
	bool is_transient;  /* supplied at each start, so not recorded unless the guest changes it */
	bool is_linkable;   /* it has no name, but keeps its body since it may yet get one */
	bool is_busy;       /* since an apply began, it has been changed or has had a writer */
	bool is_on_host;    /* it has ended because the host has the same file */
	bool is_made_ahead; /* its body is on disk before has_body says so */
	bool may_go_later;  /* its body is small, and nobody has it open */
	bool loses_set_id;  /* once its body has another size or time than `attr`: it has been written */
	bool is_recorded, is_changed;

	size_t charge;
	struct writing writing;
	struct inode *next_changed;
	struct inode *previous_written, *next_written;
	UT_hash_handle hh;
};

struct dentry {
	struct inode *folder;
	struct inode *inode; /* NULL for a whiteout */
	UT_hash_handle hh;
	char name[];
};

/* What tells one state of a host file from another. A mode of 0 says that there is no file. */
struct version {
	uint64_t number, size, links;
	mode_t mode;
	struct timespec modified, changed;
	uint32_t checksum; /* of the contents of some bases; else 0 */
};

/* The version of the host's file that the guest's change at that path is based on. */
struct base {
	struct version version;
	struct inode *copy; /* of its contents, if it is to be merged and not compared */
	UT_hash_handle hh;
	char path[];
};

/* A host file with several names, once one of them has been changed or removed. */
struct host_link {
	struct short_text key;
	uint64_t names_removed, host_links;
	struct inode *inode;
	UT_hash_handle hh;
};

/* A host folder that an apply may have renamed by now. See moves.h. */
struct move {
	char *to;
	uint64_t number;
	UT_hash_handle hh;
	char from[];
};

enum layer_role {
	LAYER_PRIVATE, /* its changes never go to the host */
	LAYER_PROJECT, /* diff and apply deal with it */
	LAYER_IMAGE,   /* a root file system: they do only when asked for everything */
};

enum layer_flags {
	LAYER_PUBLIC_ONLY = 1,
	LAYER_HIDES_SECRETS = 2,
	LAYER_SKIPS_VOLUMES = 4,
	LAYER_TEMPORARY = 8,     /* it is in snapshots, but is emptied when the sandbox ends */
	LAYER_CACHED_IMAGE = 16, /* its host path is in the cache of images, and ends in ID/root */
};

/* As `Layer` in proto/store.proto. */
struct layer_spec {
	enum layer_role role;
	char *guest_path, *host_path;
	unsigned flags, owners;
	uid_t uid;
	gid_t gid;
};

/* The changes to one mount. */
struct layer {
	struct layer_spec spec;
	struct inode *top;
	struct base *bases;
	struct host_link *links;
	struct move *moves;
	struct layer *next;
};

#define FOR_EACH_DENTRY(dentry, folder) \
	for (struct dentry *dentry = (folder)->entries; dentry; dentry = dentry->hh.next)
#define FOR_EACH_LAYER(each, store) for (struct layer *each = (store)->layers; each; each = each->next)

static inline struct short_text body_name(uint64_t id, uint64_t epoch)
{
	return epoch ? short_printf("%lu.%lu", id, epoch) : decimal(id);
}

static inline bool is_name_of_acl(const char *name)
{
	return streq(name, ACCESS_ACL) || streq(name, DEFAULT_ACL);
}

/* The set-id bits that a write or a new owner takes from that mode. */
static inline mode_t fragile_bits(mode_t mode)
{
	return mode & (S_ISUID | (mode & S_IXGRP ? S_ISGID : 0));
}

static inline bool layer_is_of_cached_image(const struct layer_spec *spec)
{
	return spec->flags & LAYER_CACHED_IMAGE;
}

/* The path by which users name its top. Those in an image they know only as the guest does. */
static inline const char *layer_shown_path(const struct layer_spec *spec)
{
	return layer_is_of_cached_image(spec) ? "/" : spec->host_path;
}

static inline bool inode_is_folder(const struct inode *inode)
{
	return inode && S_ISDIR(inode->attr.st_mode);
}

/* The host's folder whose names show in this one, or NULL. */
static inline const char *inode_lower_path(const struct inode *folder)
{
	return folder->is_opaque ? NULL : folder->origin;
}
