#include "vfs/core/copier.h"

#include <linux/fs.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/broker.h"
#include "base/clock.h"
#include "vfs/core/lower.h"
#include "vfs/core/quota.h"
#include "vfs/store/body.h"

/* Less than this takes about as long as a fork and a tick. */
#define LARGE_FILE_BYTES ((uint64_t)16 << 20)
/* For a VFS and all that are stacked on it. */
#define MAX_HELPERS 4
/* A file that never holds still is then copied at once. */
#define MAX_RESTARTS 3

struct background_copy {
	struct vfs *vfs;
	struct store *store;
	struct stat source;
	struct short_text draft; /* empty once it has been renamed or removed */
	int from, to;            /* while it is queued */
	int helper;              /* a socket, while it runs */
	int err;
	unsigned waiters;
	struct background_copy *prev, *next;
};

/* One list for the stack, oldest first. */
static struct background_copy **copies_of(struct vfs *vfs)
{
	return &vfs_lowest(vfs)->copies;
}

static uint64_t bytes_of(const struct stat *st)
{
	return MIN((uint64_t)st->st_blocks * 512, (uint64_t)st->st_size);
}

static bool is_queued(const struct background_copy *copy)
{
	return copy->from >= 0;
}

static bool is_finished(const struct background_copy *copy)
{
	return !is_queued(copy) && copy->helper < 0;
}

static void remove_draft(struct background_copy *copy)
{
	if (*copy->draft.text)
		store_entry_remove(copy->store->bodies, copy->draft.text);
	*copy->draft.text = '\0';
}

static void free_copy(struct background_copy **copies, struct background_copy *copy)
{
	DL_DELETE(*copies, copy);
	close_fd(&copy->from);
	close_fd(&copy->to);
	close_fd(&copy->helper);
	free(copy);
}

/* SIGIO ends it as soon as the supervisor hangs up or dies. */
static _Noreturn void copy_and_exit(int from, int to, int socket)
{
	close_all_but((int[]){from, to, socket}, 3);
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGIO);
	(void)signal(SIGIO, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
	fcntl(socket, F_SETOWN, getpid());
	fcntl(socket, F_SETFL, O_ASYNC);
	int err = poll(&(struct pollfd){socket, POLLIN, 0}, 1, 0) ? -EIO : copy_contents(from, to);
	close(to);
	_exit(write_all(socket, &err, sizeof(err)) != 0);
}

/* The tracer reaps the helper, as it does any child. */
static void start(struct background_copy *copy)
{
	AUTO_CLOSE int from = take_fd(&copy->from), to = take_fd(&copy->to);
	int ends[2] = {-1, -1};
	int err = or_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends));
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	pid_t pid = err ?: or_errno(fork());
	if (pid == 0)
		copy_and_exit(from, to, theirs);
	if (pid > 0)
		copy->helper = take_fd(&ours);
	else
		copy->err = copy_with_times(from, to, true);
}

static int take_times(const struct background_copy *copy)
{
	AUTO_CLOSE int fd = store_entry_open(copy->store->bodies, copy->draft.text, O_PATH);
	return fd < 0 ? fd
		      : broker_set_times(fd, NULL,
					 (struct timespec[]){copy->source.st_atim, copy->source.st_mtim});
}

static void take_result(struct background_copy *copy)
{
	int err, size = or_errno(read(copy->helper, &err, sizeof(err)));
	if (size == -EAGAIN)
		return;
	copy->err = (size == sizeof(err) ? err : -EIO) ?: *copy->draft.text ? take_times(copy) : 0;
	close_fd(&copy->helper);
}

/* No measurement sees drafts, so those that would not fit together take turns. */
static bool fits(const struct background_copy *copy, uint64_t bytes_in_drafts)
{
	for (const struct vfs *vfs = copy->vfs; vfs && bytes_in_drafts; vfs = vfs->lower_vfs)
		if (vfs->quota && vfs->quota->disk_limit &&
		    vfs->quota->disk_used + bytes_in_drafts + bytes_of(&copy->source) >
			    vfs->quota->disk_limit)
			return false;
	return true;
}

static void make_progress(struct background_copy **copies)
{
	unsigned helpers = 0;
	uint64_t bytes_in_drafts = 0;
	struct background_copy *copy, *next;
	DL_FOREACH_SAFE(*copies, copy, next) {
		if (is_queued(copy) && (helpers == MAX_HELPERS || !fits(copy, bytes_in_drafts)))
			return;
		if (is_queued(copy))
			start(copy);
		else if (copy->helper >= 0)
			take_result(copy);
		helpers += copy->helper >= 0;
		bytes_in_drafts += *copy->draft.text ? bytes_of(&copy->source) : 0;
		if (!copy->waiters && is_finished(copy))
			free_copy(copies, copy);
	}
}

bool copy_wait_is_over(struct copy_wait *wait)
{
	if (!wait->copy)
		return true;
	make_progress(copies_of(wait->copy->vfs));
	return is_finished(wait->copy);
}

void copy_wait_end(struct copy_wait *wait)
{
	struct background_copy *copy = TAKE(wait->copy);
	if (!copy || --copy->waiters)
		return;
	remove_draft(copy);
	/* It counts as a helper until it has gone. Its VFS may go first. */
	if (copy->helper >= 0)
		shutdown(copy->helper, SHUT_WR);
	else
		free_copy(copies_of(copy->vfs), copy);
}

void copier_destroy(struct vfs *vfs)
{
	while (vfs->copies)
		free_copy(&vfs->copies, vfs->copies);
}

static bool is_same_version(const struct stat *a, const struct stat *b)
{
	return same_file(file_id_of(a), file_id_of(b)) && a->st_size == b->st_size &&
	       time_equal(a->st_mtim, b->st_mtim) && time_equal(a->st_ctim, b->st_ctim);
}

static struct background_copy *find_copy(struct vfs *vfs, const struct store *store, const struct stat *st)
{
	struct background_copy *copy;
	DL_FOREACH(*copies_of(vfs), copy)
		if (*copy->draft.text && copy->store == store && is_same_version(&copy->source, st))
			break;
	return copy;
}

int copier_admit(struct vfs *vfs, struct store *store, int from)
{
	struct stat st;
	if (fstat(from, &st))
		return or_errno(-1);
	/* To the VFS that holds a foreign store, a draft is a file like any other. */
	if (store->is_foreign && find_copy(vfs, store, &st))
		return 0;
	return quota_admit(vfs, (uint64_t)st.st_blocks * 512);
}

/* A reflink is finished when this returns. */
static int add_copy(struct vfs *vfs, struct store *store, int from, const struct stat *st,
		    struct background_copy **added)
{
	const struct short_text draft = short_printf(BODY_DRAFT_NAME "-%lu", ++vfs->last_draft);
	AUTO_CLOSE int source = or_errno(fcntl(from, F_DUPFD_CLOEXEC, 0));
	AUTO_CLOSE int to = source < 0 ? source : body_create_named(store, draft.text);
	if (to < 0)
		return to;
	struct background_copy *copy = *added = NEW(struct background_copy);
	*copy = (struct background_copy){vfs, store, *st, draft, .from = -1, .to = -1, .helper = -1};
	if (ioctl(to, FICLONE, from) == 0) {
		copy->err = copy_with_times(from, to, false);
	} else {
		copy->from = take_fd(&source);
		copy->to = take_fd(&to);
	}
	DL_APPEND(*copies_of(vfs), copy);
	return 0;
}

static int put_in_place(struct background_copy *copy, const char *name)
{
	int err = copy->err ?: store_entry_rename(copy->store->bodies, copy->draft.text, name);
	if (err)
		remove_draft(copy);
	*copy->draft.text = '\0';
	return err;
}

int copier_copy(struct vfs *vfs, struct store *store, int from, const char *name)
{
	struct copy_wait *wait = current_request.copy_wait;
	struct stat st;
	if (wait && fstat(from, &st))
		return or_errno(-1);
	if (!wait || bytes_of(&st) < LARGE_FILE_BYTES)
		return body_copy(store, from, name, true);
	struct background_copy *copy = find_copy(vfs, store, &st);
	if (!copy || copy != wait->copy) {
		wait->restarts += wait->copy && (*wait->copy->draft.text || wait->copy->err);
		copy_wait_end(wait);
		if (wait->restarts > MAX_RESTARTS)
			return body_copy(store, from, name, true);
		int err = copy ? 0 : add_copy(vfs, store, from, &st, &copy);
		if (err)
			return err;
		wait->copy = copy;
		copy->waiters++;
	}
	if (!copy_wait_is_over(wait)) {
		wait->is_waiting = true;
		return -EINPROGRESS;
	}
	int err = put_in_place(copy, name);
	return err == -ENOENT ? body_copy(store, from, name, true) : err;
}
