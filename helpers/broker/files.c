#include "helpers/broker/files.h"

#include <stdio.h>

#include "helpers/broker/places.h"
#include "vfs/hiding/secrets.h"

#define OPEN_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_TRUNC | O_NOATIME | O_EXCL)
#define SET_ID_BITS (S_ISUID | S_ISGID)

/* One end of a request. */
struct place {
	const struct writable_mount *mount;
	struct buffer real; /* its path on the host now */
	struct buffer path; /* the same below the top as it was mounted, which is what the rules know */
	struct stat st;     /* with a mode of 0 if nothing is there */
};

enum use {
	TO_CHANGE, /* its contents or attributes */
	TO_MAKE,   /* a folder: that may be on the way to a guarded path */
	TO_REMOVE,
	TO_MOVE, /* either end of a rename, or a new name that is no folder */
};

static void place_free(struct place *place)
{
	buffer_free(&place->real);
	buffer_free(&place->path);
}

#define AUTO_PLACE CLEANUP(place_free)

bool broker_is_below(int fd, const char *folder)
{
	AUTO_BUFFER struct buffer path = {0};
	return folder && host_path_at(fd, "", &path) == 0 && path_below(path.data, folder);
}

static int check_covered(const struct writable_mount *mount, const char *relative, enum use use)
{
	for (size_t i = 0; i < mount->covered.count; i++) {
		AUTO_FREE char *absolute = path_join("/", relative);
		if (path_below(absolute, mount->covered.items[i]))
			return -EROFS;
		if (use >= TO_REMOVE && path_below(mount->covered.items[i], absolute))
			return -EBUSY;
	}
	return 0;
}

/* Leaves the place's path complete, if it passes. */
static int check_hidden(struct place *place, const char *relative)
{
	struct host_tree tree = *place->mount->tree;
	tree.is_reviewed = true;
	AUTO_FREE char *names = xstrdup(relative);
	buffer_set_length(&place->path, 0);
	host_tree_path(&tree, &place->path);
	for (char *rest, *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		if ((*rest || place->st.st_mode) &&
		    host_tree_hides(&tree, &place->path, name, *rest || S_ISDIR(place->st.st_mode)))
			return -EACCES;
		buffer_printf(&place->path, "/%s", name);
	}
	return 0;
}

static int check_in_mount(struct place *place, const char *relative, enum use use)
{
	struct host_tree *tree = place->mount->tree;
	if (!*relative && use != TO_CHANGE)
		return -EBUSY;
	const int err = check_covered(place->mount, relative, use) ?: check_hidden(place, relative);
	if (err ||
	    (place->st.st_mode && host_tree_is_off_limits(tree, AT_FDCWD, place->real.data, &place->st)))
		return err ?: -EACCES;
	if (use == TO_REMOVE && host_tree_is_of_worktree(tree, buffer_text(&place->path)))
		return 0;
	return host_tree_check_guarded(tree, buffer_text(&place->path), use == TO_MOVE);
}

/* A folder may be in several mounts, and any of them will do. */
static int check_place(const struct broker_policy *policy, struct place *place, enum use use)
{
	int err = -EACCES;
	for (size_t i = policy->mount_count; err && i--;) {
		const char *state = policy->mounts[i].tree->hidden->state_path,
			   *relative = path_in_mount(&policy->mounts[i], place->real.data);
		place->mount = &policy->mounts[i];
		if (relative && !(state && path_below(place->real.data, state)))
			err = check_in_mount(place, relative, use);
	}
	return err;
}

static int find_name(int folder, const char *name, struct place *place)
{
	const int err = *name ? or_errno(fstatat(folder, name, &place->st, AT_SYMLINK_NOFOLLOW)) : -EINVAL;
	return err && err != -ENOENT ? err : host_path_at(folder, name, &place->real);
}

static int find_target(const struct broker_job *job, struct place *place)
{
	place->st = job->st;
	return host_path_at(job->fds[0], job->request.name, &place->real);
}

static bool has_secret_name(const struct place *place, mode_t type)
{
	const struct host_tree *tree = place->mount->tree;
	return host_tree_may_hide(tree, path_last_name(place->path.data)) &&
	       hide_is_secret(secrets_judge_name(tree, place->path.data, S_ISDIR(type)));
}

/* A name that shows may be taken by another of its kind. */
static int check_new_name(const struct place *place, mode_t type)
{
	const struct host_tree *tree = place->mount->tree;
	return (place->st.st_mode & S_IFMT) == (type & S_IFMT) ||
			       !host_tree_may_hide(tree, path_last_name(place->path.data)) ||
			       secrets_allow_making(tree, place->path.data, type)
		       ? 0
		       : -EACCES;
}

static void note_name(const struct place *place, int folder, const char *name, mode_t type)
{
	struct stat st;
	if ((S_ISREG(type) || S_ISDIR(type)) && has_secret_name(place, type) &&
	    fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		secret_give(place->mount->tree, file_id_of(&st), name);
}

static void note_removal(const struct place *place)
{
	if (place->st.st_mode)
		secret_take_back(place->mount->tree, file_id_of(&place->st));
}

static int create(const struct broker_policy *policy, const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	AUTO_PLACE struct place place = {0};
	if ((request->mode & SET_ID_BITS) || (request->flags & ~OPEN_FLAGS))
		return -EPERM;
	if (!*request->name)
		return or_errno(fstat(job->fds[0], &place.st)) ?: host_path_at(job->fds[0], "", &place.real)
		    ?: check_place(policy, &place, TO_CHANGE) ?: broker_carry_out(job);
	int result = find_name(job->fds[0], request->name, &place);
	result = result ?: check_place(policy, &place, S_ISDIR(request->mode) ? TO_MAKE : TO_MOVE);
	result = result ?: check_new_name(&place, request->mode) ?: broker_carry_out(job);
	if (result >= 0)
		note_name(&place, job->fds[0], request->name, request->mode);
	return result;
}

static int link_target(const struct broker_policy *policy, const struct broker_job *job)
{
	AUTO_PLACE struct place from = {0}, to = {0};
	int err = find_target(job, &from) ?: check_place(policy, &from, TO_CHANGE);
	err = err ?: find_name(job->fds[1], job->request.new_name, &to) ?: check_place(policy, &to, TO_MOVE);
	err = err ?: check_new_name(&to, job->st.st_mode) ?: broker_carry_out(job);
	if (!err)
		note_name(&to, job->fds[1], job->request.new_name, job->st.st_mode);
	return err;
}

static int remove_name(const struct broker_policy *policy, const struct broker_job *job)
{
	AUTO_PLACE struct place place = {0};
	int err = find_name(job->fds[0], job->request.name, &place);
	if (!err && streq(place.real.data, policy->run_path))
		return broker_carry_out(job);
	err = err ?: check_place(policy, &place, TO_REMOVE) ?: broker_carry_out(job);
	if (!err)
		note_removal(&place);
	return err;
}

/* A rule such as "config/key.pem" would lose track of its file if "config" moved. */
static int check_move(const struct place *from, const struct place *to)
{
	const struct host_tree *tree = from->mount->tree;
	if (!from->st.st_mode)
		return -ENOENT;
	if (S_ISDIR(from->st.st_mode) && !(hide_is_same_below(tree->hidden, from->path.data, to->path.data) &&
					   secrets_allow_moving(tree, from->path.data, to->path.data)))
		return -EXDEV;
	return check_new_name(to, from->st.st_mode);
}

static int rename_name(const struct broker_policy *policy, const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	const bool exchanges = request->flags & RENAME_EXCHANGE;
	AUTO_PLACE struct place from = {0}, to = {0};
	int err = request->flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE) ? -EINVAL : 0;
	err = err ?: find_name(job->fds[0], request->name, &from) ?: check_place(policy, &from, TO_MOVE);
	err = err ?: find_name(job->fds[1], request->new_name, &to) ?: check_place(policy, &to, TO_MOVE);
	err = err ?: check_move(&from, &to) ?: (exchanges ? check_move(&to, &from) : 0) ?: broker_carry_out(job);
	if (err)
		return err;
	host_paths_forget();
	note_removal(&from);
	note_removal(&to);
	note_name(&to, job->fds[1], request->new_name, from.st.st_mode);
	if (exchanges)
		note_name(&from, job->fds[0], request->name, to.st.st_mode);
	return 0;
}

/* Through any other, the host's set-id programs and devices would be within reach. */
static bool is_harmless(const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	const mode_t mode = job->st.st_mode;
	const bool takes_writes = S_ISREG(mode) && !(mode & SET_ID_BITS);
	switch (request->order) {
	case BROKER_OPEN:
		return takes_writes && !(request->flags & ~OPEN_FLAGS);
	case BROKER_CHANGE:
		return (takes_writes || !(request->flags & BROKER_SET_SIZE)) &&
		       !((request->flags & BROKER_SET_MODE) &&
			 (request->mode & SET_ID_BITS & ~(S_ISDIR(mode) ? mode & S_ISGID : 0)));
	case BROKER_SET_XATTR:
		return starts_with(request->new_name, "user.");
	default:
		return true;
	}
}

/* A body that the owner cannot write is shared with another sandbox. */
static bool is_own(const struct broker_policy *policy, const struct broker_job *job, const char *path)
{
	if (job->request.order != BROKER_CHANGE)
		return false;
	if (starts_with(path, "pipe:") || starts_with(path, "socket:") ||
	    (starts_with(path, "/memfd:") && !job->st.st_nlink))
		return true;
	return job->request.flags == BROKER_SET_TIMES && (job->st.st_mode & S_IWUSR) &&
	       (path_below(path, policy->run_path) ||
		(policy->sandbox_path && path_below(path, policy->sandbox_path)));
}

static int change_target(const struct broker_policy *policy, const struct broker_job *job)
{
	AUTO_PLACE struct place place = {0};
	int err = is_harmless(job) ? find_target(job, &place) : -EPERM;
	if (err || is_own(policy, job, place.real.data))
		return err ?: broker_carry_out(job);
	err = check_place(policy, &place, TO_CHANGE);
	/* A secret that shows goes on showing once the guest has changed it. */
	if (!err && job->request.order != BROKER_JUDGE && S_ISREG(job->st.st_mode) &&
	    has_secret_name(&place, S_IFREG))
		secret_give(place.mount->tree, file_id_of(&job->st), path_last_name(place.path.data));
	return err ?: broker_carry_out(job);
}

int broker_change_files(const struct broker_policy *policy, const struct broker_job *job)
{
	switch (job->request.order) {
	case BROKER_CREATE:
		return create(policy, job);
	case BROKER_LINK:
		return link_target(policy, job);
	case BROKER_REMOVE:
		return remove_name(policy, job);
	case BROKER_RENAME:
		return rename_name(policy, job);
	default:
		return change_target(policy, job);
	}
}
