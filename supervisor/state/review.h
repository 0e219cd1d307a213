/* A kept sandbox opened without a guest, to see its changes, take them out or drop them. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "supervisor/state/charter.h"
#include "vfs/core/vfs.h"
#include "vfs/review/apply.h"

/* owner.c. A store of this process's own, for an apply. */
struct local_owner {
	struct apply_owner owner;
	struct vfs *vfs;
};

struct local_owner local_owner(struct vfs *vfs, struct store *store);

struct review {
	struct state_directory directory;
	const char *name;
	int sandbox_fd;
	struct manifest manifest;
	struct charter charter;
	struct vfs vfs;
	struct store store;
	struct local_owner local;
	bool has_moved; /* the project, as of now */
};

struct review_options {
	enum store_mode mode;  /* STORE_INSPECT; STORE_KEPT, which takes the lock; or STORE_UNREAD */
	const int *locked_fd;  /* if the caller has that already */
	const char *workspace; /* where the project is now, if it has been moved; or NULL */
	bool may_be_another;   /* project, if the old workspace is still there */
	bool leaves_others;    /* that an earlier trapbox has kept */
};

/*
 * A sandbox that is opened to be changed is also brought up to date: with an apply that was cut short, with a
 * project that has moved, and with the present format. Reports what fails. Whatever the result, end with
 * review_close().
 */
int review_open(struct review *review, const char *name, struct review_options options);
/* The same with STORE_UNREAD, for one that is running and is not kept. `charter_fd` is a file to read. */
int review_open_run(struct review *review, const char *run_name, int charter_fd);
/* Keeps its time, which is that of the last run. Reports what fails. */
int review_save_manifest(struct review *review);
void review_close(struct review *review);
#define AUTO_REVIEW CLEANUP(review_close)
void mention_ungranted_layers(const struct diff_scope *scope);

/* upgrade.c. The tag of the present state while snapshots are being upgraded. No user can spell it. */
#define UPGRADE_TAG ".upgrade"
int review_upgrade(struct review *review);
/* For all that may share moved folders with one that is about to be used. Skips those that are in use. */
void upgrade_old_sandboxes(const struct state_directory *directory);

/* relocate.c */
int review_relocate(struct review *review, const struct review_options *options);

/* paths.c. Relative paths start at `folder`, which may be NULL. So may `hidden`. Reports what fails. */
int review_add_paths(struct strings *paths, const struct hide_rules *hidden, char *const *given,
		     const char *folder);
/* The same for those of a request. */
int review_add_sent_paths(struct strings *paths, const struct hide_rules *hidden,
			  const ProtobufCBinaryData *given, size_t count, const char *folder);

/* Each mount of the user's has an anchor among the hide rules. */
bool path_is_in_a_mount(const struct hide_rules *hidden, const char *path);

/* What a user asks of a diff. */
struct diff_request {
	bool all, counts_lines;
	const char *since; /* a snapshot's tag, or NULL */
	struct strings paths;
};

struct comparison {
	struct store snapshot;
	struct diff diff;
};

/* comparison.c. Reports what fails. Whatever the result, end with comparison_free(). */
int comparison_make(struct comparison *comparison, const struct diff_scope *scope,
		    struct diff_request *request);
void comparison_free(struct comparison *comparison);
#define AUTO_COMPARISON CLEANUP(comparison_free)

/* home.c. What the guest has made in $HOME, outside the folders of caches and settings. No diff lists that.
 */
struct home_work {
	size_t files;
	char *work_tree; /* the path of one of git's; or NULL */
};

struct home_work home_work_of(const struct store *store);
void home_work_free(struct home_work *work);
#define AUTO_HOME_WORK CLEANUP(home_work_free)
/* "$HOME holds ...", or NULL. */
char *home_work_text(const struct home_work *work);

/* print.c */
enum diff_format {
	DIFF_AS_LIST,
	DIFF_AS_PATCH,
	DIFF_AS_JSON,
};

const char *change_type_name(const struct change *change);
const char *change_group_name(enum change_group group);
/* The deepest folder that holds every mount with a change; NULL if there is no change. */
char *patch_base(const struct diff *diff, bool all);
/* That of the repository in which a patch from `base` would be applied. */
size_t patch_hash_size(const char *base);
/* Of the changes that only --all covers: adds to the counts; and says "5 in .git, 2 ignored by git". */
void count_out_of_view(const struct diff *diff, bool all, size_t counts[GROUP_COUNT]);
void add_counts_out_of_view(struct buffer *out, const size_t listed[GROUP_COUNT]);
/* Reports what fails. */
int print_diff(const struct diff *diff, enum diff_format format, const struct diff_request *request);
void report_applied(const struct apply_result *result, bool all);
/* "8 changes (2 added, 1 deleted, 5 in .git)"; NULL for none. */
char *summarize_changes(const struct diff *diff);
