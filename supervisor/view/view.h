/*
 * What the guest sees: its mounts, hide rules, user, environment and first folder.
 *
 * view_plan() works all that out from a policy and the host, and changes nothing. view_mount() then builds
 * it. The view owns the hide rules, so it must outlive the VFS.
 */
#pragma once

#include "emulation/core/sandbox.h"
#include "helpers/image/accounts.h"
#include "supervisor/policy/policy.h"
#include "supervisor/state/state.h"

#define VIEW_DEFAULT_ID 1000
#define VIEW_USER_NAME "sandbox"
/* Says which packages the system folders hold. Only a virtual root sees it, to install more. */
#define VIEW_PACKAGE_DATABASE "/var/lib/dpkg"

enum view_kind {
	VIEW_PRIVATE,
	VIEW_READ_ONLY,
	VIEW_COPY_ON_WRITE,
	VIEW_WRITE_THROUGH,
	VIEW_LINK, /* a symbolic link to `host` */
	VIEW_PROC,
	VIEW_SYS,
	VIEW_DEV,
	VIEW_TERMINALS,
	VIEW_GUARDED, /* no mount: a path in a write-through one that the guest can neither change nor make */
};

/* How much of a host folder shows. */
enum view_part {
	PART_ALL,
	PART_OF_ETC,
	PART_OF_USR,
	PART_OF_VENV,
	PART_OF_PACKAGE, /* a program with a folder of its own in /opt */
	VIEW_PART_COUNT
};

/* Why an entry is there. */
enum view_origin {
	FROM_SYSTEM,
	FROM_IMAGE,
	FROM_HOME,
	FROM_TOOLCHAIN,
	FROM_WORKSPACE,
	FROM_OPTION,
};

struct view_entry {
	enum view_kind kind;
	enum view_origin origin;
	char *guest;
	char *host;  /* has no link in it; NULL if nothing of the host is behind the entry */
	mode_t mode; /* of a private folder */
	struct vfs_mount *mount;
	enum view_part part;
};

struct view {
	bool is_sketch; /* set by the caller: it will not be mounted, so its host paths need not exist */
	const struct image
		*image; /* set by the caller: the policy's, unless it is a sketch or a guest has planned it */
	const Trapbox__Policy *policy;
	struct view_entry *entries;
	size_t entry_count;
	struct hide_rules hidden;
	struct strings environment;
	uid_t uid;
	gid_t gid;
	struct image_user account;        /* empty without an image */
	char *home;                       /* the guest's */
	char *caller_home;                /* the host user's, with no link in it; may be NULL */
	char *workspace;                  /* NULL if there is none */
	char *git_folder;                 /* holds the workspace's index; may be NULL */
	char *git_identity;               /* the guest's .gitconfig; may be NULL */
	char *start;                      /* the command's first folder */
	struct strings worktrees_to_lock; /* their git folders in the guest, in copy-on-write mounts */
	/* These two are NULL unless a guest has planned it, for a child. */
	struct parent_view *parent_view;
	struct search_budget *budget; /* while the listed programs are being found */
};

#define FOR_EACH_ENTRY(entry, view)                                                                     \
	for (struct view_entry *entry = (view)->entries; entry < (view)->entries + (view)->entry_count; \
	     entry++)

/* Whether the host's system folders and toolchains are absent. */
static inline bool view_has_own_root(const struct view *view)
{
	return view->policy->rootfs || view->policy->image;
}

/* Both report what fails. `policy` is an effective one, and must outlive the view. */
int view_plan(struct view *view, const Trapbox__Policy *policy);
int view_mount(struct view *view, struct sandbox *sandbox, struct state *state);
void view_free(struct view *view);

/* Once all is mounted. Reports what fails. */
int view_find_first_folder(const struct view *view, struct vfs *vfs, struct vfs_node **folder);
/* Adds the mounts whose changes can go to the host. */
void view_list_granted(const struct view *view, struct granted_mounts *granted);
/* The guest's PATH. */
const char *view_search_path(const struct view *view);

/* The deepest entry at or above a guest path, going by its spelling. */
const struct view_entry *view_entry_over(const struct view *view, const char *guest_path);
/* Whether a host path is in the host's programs and libraries. */
bool is_in_system_folder(const char *path);
bool is_system_folder(const char *path);
/* Whether the rules hide a host path, or a folder on the way to it from `top`. */
bool view_hides(const struct view *view, const char *top, const char *path, bool is_folder);

/* Takes over NAME=VALUE, in place of any variable of that name. */
void environment_assign(struct strings *environment, char *assignment);

/* The rest is for the view's own files. */

/* Replaces any entry at the same guest path. The result is good until the next call. */
struct view_entry *view_add(struct view *view, enum view_kind kind, enum view_origin origin,
			    const char *guest, const char *host);
/* Whether mounting this real path would bring in a whole home folder. */
bool view_would_expose_home(const struct view *view, const char *path);
/* realpath(), which for a sketch goes as far as the path exists. */
char *view_resolve(const struct view *view, const char *path);
/* Lets patterns count from the top of each of the user's mounts. */
void view_plan_anchors(struct view *view);
int view_plan_workspace(struct view *view);
int view_plan_options(struct view *view);
/* git.c */
struct git_repository;
void view_plan_repository(struct view *view, const struct git_repository *repository);
void view_plan_git_settings(struct view *view);
/* parts.c. NULL for all. */
const char *const *view_patterns_of(enum view_part part);
/* worktrees.c. Keeps git in the sandbox from pruning the worktrees that it cannot see. */
void view_plan_worktree_locks(struct view *view);
void view_generate_worktree_locks(const struct view *view, struct vfs *vfs);
/* "--ro" and the like. */
const char *view_option_name(enum view_kind kind);
void view_plan_toolchains(struct view *view);
void view_plan_environment(struct view *view);
/* passwd, group, hosts, resolv.conf, hostname, git's identity, and what apt and dpkg expect to find. */
int view_generate_files(const struct view *view, struct vfs *vfs);
/* As mkdir -p, in the root's own mount only. `last` is for the last folder. They are kept only if the guest
 * changes them. */
int view_generate_folder(struct vfs *vfs, const char *path, const struct vfs_new *last,
			 struct vfs_node **node);
/* image.c. The user, the home folder and the first one, as an image has them. */
int view_plan_image_user(struct view *view);
char *view_image_folder(const struct view *view);
void view_generate_image_folders(const struct view *view, struct vfs *vfs);
/* A guest that cannot have it goes without. */
void view_mount_own_program(const struct view *view, struct vfs *vfs, struct store *scratch);
int view_find_node(struct vfs *vfs, const char *guest_path, struct vfs_node **node);
/* Through the VFS, so that a link in an image leads where it would for the guest. Gives nothing if it fails.
 */
void view_read_file(struct vfs *vfs, const char *path, struct buffer *text);
/* The home folder that /etc/passwd gives the caller, or NULL. */
char *home_of_caller(void);
