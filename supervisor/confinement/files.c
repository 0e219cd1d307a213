/* The Landlock domains of the supervisor and the broker. Each can still stat any path, which hints and
 * `learn` rely on. */
#include <sys/prctl.h>

#include "base/message.h"
#include "emulation/net/network.h"
#include "emulation/process/jobs.h"
#include "supervisor/confinement/confinement.h"
#include "supervisor/launch/landlock.h"
#include "vfs/core/lower.h"
#include "vfs/git/ignores.h"
#include "vfs/git/repository.h"

#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define USE_DEVICE \
	(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_IOCTL_DEV)
#define CHANGE                                                                                           \
	(READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_TRUNCATE | LANDLOCK_ACCESS_FS_REFER | \
	 LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |  \
	 LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_MAKE_FIFO |      \
	 LANDLOCK_ACCESS_FS_MAKE_SOCK)

static const struct {
	const char *path;
	uint64_t rights;
} fixed_paths[] = {
	/* Landlock keeps the private files of a process in /proc from all outside its domain. */
	{"/proc", READ},
	{"/sys", READ},
	{"/dev/null", USE_DEVICE},
	{"/dev/zero", USE_DEVICE},
	{"/dev/full", USE_DEVICE},
	{"/dev/random", USE_DEVICE},
	{"/dev/urandom", USE_DEVICE},
#ifdef __SANITIZE_ADDRESS__
	/* For the names in a report. */
	{"/proc/self/exe", READ},
	{"/usr/lib", READ},
#endif
};

static const char *const resolver_files[] = {"/etc/resolv.conf", "/etc/hosts"};

/* What cannot be reached now needs no rule. */
static int grant_path(const struct landlock_rules *rules, const char *path, uint64_t rights)
{
	AUTO_CLOSE int fd = or_errno(open(path, O_PATH | O_CLOEXEC));
	if (fd == -ENOENT || fd == -ENOTDIR || fd == -EACCES || fd == -ELOOP)
		return 0;
	return fd < 0 ? fd : landlock_grant(rules, fd, rights);
}

static int grant_fixed_paths(const struct landlock_rules *rules)
{
	int err = 0;
	for (size_t i = 0; !err && i < ARRAY_SIZE(fixed_paths); i++)
		err = grant_path(rules, fixed_paths[i].path, fixed_paths[i].rights);
	return err;
}

/* A hostile repository's settings can name any file. */
static bool is_secret(const struct view *view, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);
	return real && view_hides(view, "/", real, false);
}

/*
 * Grouping a project's changes takes git's settings, rules and index, which may be outside the mount. A rule
 * holds for an inode, so each single file is also remembered, in case it gets replaced.
 */
static int grant_git_files(const struct landlock_rules *rules, const struct view *view, const char *top)
{
	AUTO_STRINGS struct strings files = {0};
	AUTO_FREE char *git_folder = git_ignores_list_sources(top, &files);
	int err = git_folder ? grant_path(rules, git_folder, READ) : 0;
	for (size_t i = 0; !err && i < files.count; i++) {
		const char *path = files.items[i];
		bool is_granted = git_folder && path_below(path, git_folder) && !strstr(path, "/../");
		if (!is_granted && access(path, R_OK) == 0 && !is_secret(view, path) &&
		    git_remember_file(path))
			err = grant_path(rules, path, LANDLOCK_ACCESS_FS_READ_FILE);
	}
	return err;
}

/* Its index says which secrets git tracks. */
static int grant_repository_around(const struct landlock_rules *rules, const char *top)
{
	AUTO_FREE char *work_tree = git_work_tree_around(top);
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	return work_tree && git_repository_find(work_tree, &repository)
		       ? grant_path(rules, repository.common, READ)
		       : 0;
}

static int grant_mounts(const struct landlock_rules *rules, const struct view *view)
{
	FOR_EACH_ENTRY(entry, view) {
		if (!entry->mount || !entry->mount->host)
			continue;
		int err = landlock_grant(rules, entry->mount->root->fd, READ);
		if (!err && entry->kind == VIEW_COPY_ON_WRITE && entry->origin >= FROM_WORKSPACE)
			err = grant_git_files(rules, view, entry->host);
		else if (!err && entry->origin >= FROM_WORKSPACE)
			err = grant_repository_around(rules, entry->host);
		if (err)
			return err;
	}
	return view->git_folder ? grant_path(rules, view->git_folder, READ) : 0;
}

static int grant_state(const struct landlock_rules *rules, const struct state *state)
{
	/* That of a recent run is moved away at the end, and a rule goes with its folder. */
	const int lasting = state->lifetime == STATE_KEPT ? state->sandbox_fd : state->changes->top.fd;
	return landlock_grant(rules, state->run_fd, CHANGE)
		       ?: state->lifetime == STATE_DROPPED ? 0
							   : landlock_grant(rules, lasting, CHANGE);
}

/* For /dev/stdin and the like, which open the file again. */
static int grant_stdio(const struct landlock_rules *rules, const struct guest_stdio *stdio)
{
	int err = 0;
	for (size_t i = 0; !err && i < ARRAY_SIZE(stdio->fds); i++) {
		if (stdio->fds[i] < 0)
			continue;
		int mode = fcntl(stdio->fds[i], F_GETFL) & O_ACCMODE;
		err = landlock_grant(rules, stdio->fds[i],
				     (mode == O_WRONLY ? 0 : LANDLOCK_ACCESS_FS_READ_FILE) |
					     (mode == O_RDONLY ? 0 : LANDLOCK_ACCESS_FS_WRITE_FILE) |
					     LANDLOCK_ACCESS_FS_IOCTL_DEV);
	}
	return err;
}

/* A rule holds for an inode, and these files get replaced, so it is their folders that are granted. */
static int grant_resolver_files(const struct landlock_rules *rules)
{
	int err = 0;
	for (size_t i = 0; !err && i < ARRAY_SIZE(resolver_files); i++) {
		AUTO_FREE char *real = realpath(resolver_files[i], NULL);
		AUTO_FREE char *folder = path_parent(real ?: resolver_files[i]);
		err = grant_path(rules, folder, LANDLOCK_ACCESS_FS_READ_FILE);
	}
	return err;
}

static int grant_network(const struct landlock_rules *rules, const struct confinement *confinement)
{
	const Trapbox__Policy *policy = confinement->view->policy;
	int err = confinement_needs_dialer(confinement) ? grant_resolver_files(rules) : 0;
	for (size_t i = 0; !err && i < policy->n_allow_socket; i++)
		err = grant_path(rules, policy->allow_socket[i]->host, LANDLOCK_ACCESS_FS_RESOLVE_UNIX);
	return err;
}

/* Landlock's first version forbids every rename and link from one folder to another. */
static bool supervisor_can_use_landlock(const struct confinement *confinement)
{
	/* A long-lived sandbox may be asked for a snapshot. */
	const bool moves_files =
		confinement->state->lifetime != STATE_DROPPED || jobs_of(confinement->sandbox);
	return landlock_version() > moves_files;
}

static int enter(int err, struct landlock_rules *rules, const char *who)
{
	err = err ?: or_errno(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) ?: landlock_enter(rules);
	close_fd(&rules->fd);
	return err ? report_errno(err, "cannot confine the %s: Landlock", who) : 0;
}

int confine_files(const struct confinement *confinement, const struct guest_stdio *stdio)
{
	struct broker_confinement broker = {*confinement, .is_on_terminal = stdio->terminal >= 0};
	int err = network_prepare_host(&broker.loopback_port);
	err = err ? report_errno(err, "cannot start a helper") : confinement_start_broker(&broker);
	if (err || !supervisor_can_use_landlock(confinement))
		return err;
	/* Published ports are bound by now. */
	struct landlock_rules rules;
	err = landlock_begin(&rules, LANDLOCK_ALL_TCP, LANDLOCK_ALL_SCOPES);
	err = err ?: landlock_grant_port(&rules, broker.loopback_port);
	err = err ?: grant_fixed_paths(&rules);
	err = err ?: grant_mounts(&rules, confinement->view);
	const struct vfs_mount *own_program = confinement->sandbox->vfs.own_program;
	err = err ?: own_program ? landlock_grant(&rules, own_program->root->fd, READ) : 0;
	err = err ?: grant_state(&rules, confinement->state);
	return enter(err ?: grant_stdio(&rules, stdio), &rules, "supervisor");
}

static int grant_writable_mounts(const struct landlock_rules *rules, const struct view *view)
{
	int err = 0;
	FOR_EACH_ENTRY(entry, view)
		if (!err && entry->kind == VIEW_WRITE_THROUGH)
			err = landlock_grant(rules, entry->mount->root->fd, CHANGE)
				      ?: grant_repository_around(rules, entry->host);
	return err ?: view->git_folder ? grant_path(rules, view->git_folder, READ) : 0;
}

static int grant_state_to_broker(const struct landlock_rules *rules, const struct state *state)
{
	/* Such a run ends by joining the kept sandboxes, and expiring older ones. */
	return landlock_grant(rules, state->run_fd, LANDLOCK_ACCESS_FS_RESOLVE_UNIX)
		       ?: state->lifetime == STATE_RECENT
			  ? landlock_grant(rules, state->directory.fd, CHANGE)
			  : landlock_grant(rules, state->directory.runs_fd, LANDLOCK_ACCESS_FS_REMOVE_DIR);
}

int confine_broker_files(const struct broker_confinement *broker)
{
	const struct confinement *confinement = &broker->of;
	if (landlock_version() <= 1)
		return 0;
	struct landlock_rules rules;
	/* On a terminal, the suspend key has to stop the rest of the user's job too. */
	int err = landlock_begin(
		&rules,
		confinement_needs_dialer(confinement) ? LANDLOCK_ACCESS_NET_BIND_TCP : LANDLOCK_ALL_TCP,
		broker->is_on_terminal ? LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET : LANDLOCK_ALL_SCOPES);
	err = err ?: landlock_grant_port(&rules, broker->loopback_port);
	err = err ?: grant_path(&rules, "/proc", READ) ?: grant_path(&rules, "/dev/ptmx", USE_DEVICE) ?: grant_path(&rules, "/dev/pts", USE_DEVICE);
	err = err ?: grant_writable_mounts(&rules, confinement->view) ?: grant_state_to_broker(&rules, confinement->state);
	return enter(err ?: grant_network(&rules, confinement), &rules, "broker");
}

int confine_dialer_files(void)
{
	if (!landlock_version())
		return 0;
	struct landlock_rules rules;
	const int err = landlock_begin(&rules, LANDLOCK_ACCESS_NET_BIND_TCP, LANDLOCK_ALL_SCOPES);
	return enter(err ?: grant_resolver_files(&rules), &rules, "dialer");
}
