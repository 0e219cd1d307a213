/*
 * The virtual file system: a tree of nodes, one for each name, made of mounts. It knows nothing of tasks.
 *
 * Ownership. The tree owns its nodes and frees them only in vfs_tidy(), which runs between requests. So a
 * node pointer is good for the whole of one request with no counting. To keep one longer, take a reference;
 * to also keep its file reachable after the name has gone, hold it.
 *
 * The functions here check permissions and rank errors as Linux does, then call the mount's operations.
 * ESTALE means that the host changed a file under us and nothing was done: walk the path again.
 */
#pragma once

#include <sys/statfs.h>

#include "vfs/core/request.h"
#include "vfs/store/tree.h"

#define VFS_MAX_SYMLINKS 40
/* Cached names are dropped past this count. */
#define VFS_MAX_CACHED_NODES 65536
#define VFS_MAX_CACHED_FOLDER_FDS 192
/* How long a fact about a read-only or copy-on-write host folder is believed. */
#define VFS_CACHE_MS 900
/* After a pause of this length, whatever woke the guest may have come after a change on the host. */
#define VFS_IDLE_MS 10
#define VFS_MAX_LISTING_BYTES ((size_t)256 << 20)

/* Who is asking. */
struct vfs_user {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
	bool privileged; /* has root's rights over files */
	void *caller;    /* for /proc, which looks different to each */
};

/* How the guest's view of a lower file differs from the file; see lower_open.c. */
struct substitution {
	unsigned char kind; /* an enum substitute_kind */
	bool is_withheld;   /* see SECRET_WITHHELD */
	bool is_folder_judged, may_hold_gits_files;
	off_t host_size;
	struct file_id last; /* the anonymous file that was last given out for it */
};

struct vfs_node {
	struct vfs_mount *mount;
	struct vfs_node *parent; /* for the root of a mount, the folder that the mount is in */
	struct vfs_node *children;
	struct vfs_node *mounted; /* the root of the mount that covers this name */
	char *name;
	char short_name[32]; /* holds `name` if it fits */
	/* As the guest sees them. A mode of 0 records that the name does not exist. */
	struct stat *attr;
	struct stat own_attr;

	unsigned references; /* children count too */
	unsigned holds;
	bool detached;       /* its name no longer leads to it */
	bool removed;        /* a folder that is known to be gone */
	bool leads_to_mount; /* is a mount point or above one, so it stays put */
	bool is_upper;       /* its name is in the change tree */
	bool is_magic_link;
	bool is_hidden;   /* of a name that does not exist: the host has it */
	bool hides_names; /* of a folder: its last listing left some out */
	bool doomed;
	bool fd_is_cached;

	/* The lower layer's file behind it. */
	struct file_id host;
	nlink_t host_links;
	mode_t host_mode;
	struct substitution substitution;
	uint64_t checked_ms, checked_epoch;
	uint64_t followed_ms, followed_epoch; /* the same for a folder of the change tree */
	int fd;                               /* O_PATH, or -1 */
	char *link_target;
	struct vfs_node
		*lower_node; /* referenced; in the place of a host file, if the lower layer is a VFS */

	/* The outside cache's own; see cache_ops.h. */
	struct {
		uint64_t generation;
		uint32_t entry;
		pid_t listed_by;
		uint32_t counted_in; /* the generation that the next two are of */
		uint16_t traps;
		bool is_filled;
	} cached;

	struct vfs_inode *inode; /* its file in the change tree */
	void *data;              /* the mount's own; freed with the node */

	UT_hash_handle hh;
	struct vfs_node *prev, *next;
	struct vfs_node *fd_prev, *fd_next;
	struct vfs_node *previous_alias, *next_alias;
	struct vfs_node *next_doomed;
};

/* An inode of the change tree, for as long as a node leads to it. */
struct vfs_inode {
	struct inode *record;
	struct vfs_node *aliases;
	const struct vfs_node *last_opener, *last_writer; /* only to be compared with those */
	struct file_id file;                              /* its body, once that has been looked at */
	/* The generation of the outside cache in which it was found to have no writer; else 0. */
	uint64_t settled_in;
	unsigned looks; /* by stat, since it was last opened for writing */
};

/* A folder's entries, packed as getdents64 returns them. */
struct vfs_listing {
	struct buffer entries;
};

#define FOR_EACH_LISTED(entry, listing)                                                          \
	for (const struct dirent64 *entry = (const struct dirent64 *)(listing)->entries.data;    \
	     entry && (const char *)entry < (listing)->entries.data + (listing)->entries.length; \
	     entry = (const struct dirent64 *)((const char *)entry + entry->d_reclen))

/* A file to be made. */
struct vfs_new {
	mode_t mode, umask;
	uid_t uid;
	gid_t gid;
	dev_t device;
	const char *link_target;
	const struct buffer *access_acl, *default_acl; /* its folder's, or NULL */
	int open_flags;                                /* for a regular file, which is opened too */
	bool leads_to_mount; /* made even on a full disk, or the sandbox could not start to free any */
};

struct vfs_change {
	enum {
		VFS_SET_MODE = 1,
		VFS_SET_OWNER = 2,
		VFS_SET_TIMES = 4,
		VFS_SET_SIZE = 8
	} what;
	mode_t mode;
	uid_t uid;
	gid_t gid;
	struct timespec times[2];
	off_t size;
};

/* A descriptor for the guest, and the host file that it turned out to be. */
struct vfs_opened {
	int fd;
	struct file_id id;
};

/* What a kind of mount does. Permissions are checked before any of these; most may be left out. */
struct vfs_ops {
	/* `*node` comes in as the cached node of that name, or NULL. */
	int (*lookup)(struct vfs_node *dir, const char *name, struct vfs_node **node);
	/*
	 * For a name that has just been listed and has no node. `node` has only that and its folder, and is
	 * in no tree. True if it is a plain file of the lower layer, and then `node` is as a lookup would
	 * leave it.
	 */
	bool (*glance)(struct vfs_node *node);
	int (*stat)(struct vfs_node *node, struct stat *st);
	/* Turns the host's attributes of a descriptor that `open` gave out into the guest's. */
	void (*present)(struct vfs_node *node, struct stat *st);
	/* A veto beside the mode bits. */
	int (*permit)(struct vfs_node *node, int mask);
	/* The host's own answer to access(2). */
	int (*access)(struct vfs_node *node, int mask);
	int (*read_link)(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX]);
	int (*follow_magic_link)(struct vfs_node *node, struct vfs_node **target);
	int (*open)(struct vfs_node *node, int flags, struct vfs_opened *opened);
	/* Opens a regular file for reading, with none of the effects of a guest's open. */
	int (*peek)(struct vfs_node *node, struct vfs_opened *opened);
	/*
	 * The host path by which a guest could open or look at the same file by itself. False if what it
	 * would get is not what it is to see. `note_read` is then what remains to be done, once it has opened
	 * it.
	 */
	bool (*host_path)(struct vfs_node *node, struct buffer *out);
	void (*note_read)(const struct vfs_node *node);
	/* For a file made up at `open`, when the guest rewinds it. `fd` is that file, open for writing. */
	int (*regenerate)(struct vfs_node *node, int fd);
	int (*list)(struct vfs_node *dir, struct vfs_listing *listing);
	/* With no name, the file is an O_TMPFILE. */
	int (*create)(struct vfs_node *dir, const char *name, const struct vfs_new *file,
		      struct vfs_node **node, struct vfs_opened *opened);
	int (*link)(struct vfs_node *node, struct vfs_node *dir, const char *name);
	int (*remove)(struct vfs_node *node);
	int (*rename)(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		      unsigned flags);
	int (*change)(struct vfs_node *node, const struct vfs_change *change);
	/* For a regular file with set-id bits: whether they are to go once it is seen to have been written.
	 */
	void (*mind_writes)(struct vfs_node *node, bool clears_set_id);
	int (*get_xattr)(struct vfs_node *node, const char *name, struct buffer *value);
	int (*list_xattrs)(struct vfs_node *node, struct buffer *names);
	/* With no value, the attribute is removed. */
	int (*set_xattr)(struct vfs_node *node, const char *name, const struct buffer *value, int flags);
	int (*statfs)(struct vfs_node *node, struct statfs *st);
	int (*sync_folder)(struct vfs_node *dir);
	/* A descriptor, not the caller's, on the file system where changes outlast the run; else -1. */
	int (*lasting_fd)(const struct vfs_mount *mount);
	/* Opens `node->fd`, where the name alone will not keep the file reachable. */
	int (*hold)(struct vfs_node *node);
	/* Takes over `fd`, an O_PATH descriptor of the node's open file, until the next vfs_tidy(). */
	void (*borrow)(struct vfs_node *node, int fd, struct file_id id);
	/* For vfs_catch_up(). */
	void (*catch_up)(struct vfs_mount *mount);
	void (*forget)(struct vfs_node *node);
	void (*destroy)(struct vfs_mount *mount);
};

struct vfs_mount {
	struct vfs *vfs;
	const struct vfs_ops *ops;
	struct vfs_node *root;
	int id;
	char *path;
	const char *type; /* as /proc/mounts names it */
	long magic;       /* as statfs does */
	dev_t device;
	bool read_only;
	bool allows_devices;
	/* Set along with that, for a mount that has the names of devices. */
	int (*open_device)(struct vfs_node *node, int flags, struct vfs_opened *opened);
	const struct lower_ops *lower; /* these two are NULL if nothing is behind it */
	struct host_tree *host;
	struct store *store; /* NULL unless it is an overlay */
	void *data;
	struct vfs_mount *prev, *next;
};

struct vfs {
	struct vfs_node *root;
	struct vfs_mount *mounts;
	int last_mount_id;
	uint64_t now_ms;
	uint64_t epoch;                /* counts calls of vfs_tidy() and vfs_expire() */
	uint64_t believed_since;       /* what an earlier one has learned of the host counts for nothing */
	bool has_idled;                /* since then */
	uint64_t hidden_below_request; /* the last that could not move a folder for one */

	struct vfs_node *nodes; /* oldest first */
	size_t node_count;
	size_t sweep_threshold;
	struct vfs_node *doomed;
	struct vfs_node *cached_fds; /* least recently used first */
	size_t cached_fd_count;
	struct vfs_node **borrowers;
	size_t borrower_count;

	const struct lower_ops *lower;     /* for its mounts */
	int run_fd;                        /* a private host folder that lasts as long as the sandbox runs */
	struct hide_rules *hidden;         /* may be NULL */
	struct watches *watches;           /* NULL until the first inotify watch */
	struct quota *quota;               /* NULL if nothing is measured */
	const struct cache_ops *cache_ops; /* these two are NULL unless somebody caches what it looks up */
	void *cache;
	struct vfs_mount *own_program; /* shows trapbox itself; may be NULL */
	struct reactor *reactor;
	struct terminal *terminals; /* the ptys in /dev/pts */
	size_t fifo_count;

	/* One VFS can be stacked on another, which is then its lower layer and must outlive it. */
	struct vfs *lower_vfs;
	void *lower_data; /* the own of `lower` */
	struct vfs *upper_vfss, *next;
	unsigned lookups_for_upper; /* that are under way */
	struct store *upper_stores; /* the lowest one's: those of all above it */

	struct background_copy *copies; /* the lowest one's; see copier.h */
	uint64_t last_draft;
	/*
	 * Optional. Called when a regular node has got another real file in place of `old`, and before that
	 * is written or given out. It may open the node for reading.
	 */
	void (*on_new_contents)(struct vfs_node *node, struct file_id old);
	/* Optional. Asked before a folder, FIFO or device gets another path on the host. An error is the
	 * result. */
	int (*may_move_on_host)(struct vfs *vfs);
};

/* The last name of a path, and the folder that it is in. */
struct vfs_parent {
	struct vfs_node *dir;
	char name[NAME_MAX + 2]; /* an overlong name is kept overlong: lookup refuses it */
	bool trailing_slash;
	bool is_root; /* the path had no name at all; `name` is "." */
};

struct vfs_walk {
	const struct vfs_user *user;
	struct vfs_node *root;
	struct vfs_node *start;
	uint64_t resolve; /* openat2's RESOLVE_* */
	int links_followed;
	struct vfs_node *last_dir; /* the folder that it had got to when it ended */
};

static inline mode_t vfs_type(const struct vfs_node *node)
{
	return node->attr->st_mode & S_IFMT;
}

static inline bool vfs_is_dir(const struct vfs_node *node)
{
	return vfs_type(node) == S_IFDIR;
}

static inline bool vfs_is_mount_root(const struct vfs_node *node)
{
	return node == node->mount->root;
}

static inline struct inode *node_record(const struct vfs_node *node)
{
	return node->inode ? node->inode->record : NULL;
}

static inline bool opens_for_writing(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

static inline bool is_name_of_library(const char *name)
{
	const char *ending = strrchr(name, '.') ?: "";
	return streq(ending, ".so") || streq(ending, ".node") || strstr(name, ".so.");
}

/* lifetime.c */
void vfs_init(struct vfs *vfs, const struct lower_ops *lower, int run_fd);
void vfs_destroy(struct vfs *vfs);
/* Call before each request. */
void vfs_tidy(struct vfs *vfs);
/* The same, and drops every name and descriptor that is only cached. */
void vfs_drop_caches(struct vfs *vfs);
/* Stops believing what is known of the host. */
void vfs_expire(struct vfs *vfs);
/* From here on the view shows all that the host has changed until now. Also for the VFSs below it. */
void vfs_catch_up(struct vfs *vfs);

static inline struct vfs *vfs_lowest(struct vfs *vfs)
{
	return vfs->lower_vfs ? vfs_lowest(vfs->lower_vfs) : vfs;
}

/* node.c */
struct vfs_node *vfs_ref(struct vfs_node *node);
void vfs_unref(struct vfs_node *node);
int vfs_hold(struct vfs_node *node);
void vfs_release(struct vfs_node *node);
void vfs_borrow(struct vfs_node *node, int fd, struct file_id id);
void vfs_path(const struct vfs_node *node, struct buffer *out);

/* walk.c */
int vfs_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node);
int vfs_walk(struct vfs_walk *walk, const char *path, bool follow_last, struct vfs_node **node);
int vfs_walk_to_parent(struct vfs_walk *walk, const char *path, struct vfs_parent *parent);
/* For O_CREAT: follows a last link if asked to, and gives a NULL node if only the last name is missing. */
int vfs_walk_to_create(struct vfs_walk *walk, const char *path, bool follow_last, struct vfs_parent *parent,
		       struct vfs_node **node);

/* permission.c; `mask` is R_OK, W_OK and X_OK. */
bool vfs_user_in_group(const struct vfs_user *user, gid_t gid);
bool vfs_user_owns(const struct vfs_user *user, const struct vfs_node *node);
int vfs_permission(struct vfs_node *node, const struct vfs_user *user, int mask);
int vfs_access(struct vfs_node *node, const struct vfs_user *user, int mask);

/* content.c */
int vfs_stat(struct vfs_node *node, struct stat *st);
void vfs_present(struct vfs_node *node, struct stat *st);
int vfs_statfs(struct vfs_node *node, struct statfs *st);
int vfs_read_link(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX]);
int vfs_may_open(struct vfs_node *node, const struct vfs_user *user, int flags);
/* For anything but a folder, once allowed. A FIFO is opened without waiting for its other end. */
int vfs_open(struct vfs_node *node, int flags, struct vfs_opened *opened);
int vfs_peek(struct vfs_node *node, struct vfs_opened *opened);
int vfs_list(struct vfs_node *dir, struct vfs_listing *listing);
/* Without ".", ".." and mount points. */
int vfs_list_names(struct vfs_node *dir, struct strings *names);
int vfs_sync_folder(struct vfs_node *dir);
/* As the operation of that name. */
int vfs_lasting_fd(const struct vfs_mount *mount);

/* namespace.c; of `file`, the caller sets all but the owner and the ACLs. */
int vfs_create(const struct vfs_parent *parent, const struct vfs_user *user, struct vfs_new file,
	       struct vfs_node **node, struct vfs_opened *opened);
int vfs_create_unnamed(struct vfs_node *dir, const struct vfs_user *user, struct vfs_new file,
		       struct vfs_node **node, struct vfs_opened *opened);
int vfs_link(struct vfs_node *node, const struct vfs_parent *parent, const struct vfs_user *user);
int vfs_unlink(const struct vfs_parent *parent, const struct vfs_user *user);
int vfs_rmdir(const struct vfs_parent *parent, const struct vfs_user *user);
int vfs_rename(const struct vfs_parent *from, const struct vfs_parent *to, const struct vfs_user *user,
	       unsigned flags);

/* attributes.c */
int vfs_chmod(struct vfs_node *node, const struct vfs_user *user, mode_t mode);
int vfs_chown(struct vfs_node *node, const struct vfs_user *user, uid_t uid, gid_t gid);
int vfs_set_times(struct vfs_node *node, const struct vfs_user *user, const struct timespec times[2]);
int vfs_truncate(struct vfs_node *node, const struct vfs_user *user, off_t size);
/* After it has been opened for writing. Writes pass us by, so they count as this user's from now on. */
void vfs_note_writer(struct vfs_node *node, const struct vfs_user *user, bool has_emptied);
int vfs_get_xattr(struct vfs_node *node, const struct vfs_user *user, const char *name, struct buffer *value);
bool vfs_may_have_xattrs(const struct vfs_node *node);
int vfs_list_xattrs(struct vfs_node *node, struct buffer *names);
int vfs_set_xattr(struct vfs_node *node, const struct vfs_user *user, const char *name,
		  const struct buffer *value, int flags);
