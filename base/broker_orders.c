/* The calls behind each request to the broker. Nothing is checked here. */
#include <linux/ioprio.h>
#include <signal.h>
#include <stdio.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <time.h>

#include "base/broker.h"

#define LONGEST_CONNECT_NS 5000000
#define CONNECT_SIGNAL (SIGRTMIN + 1)

bool broker_gives_descriptor(const struct broker_request *request)
{
	return request->order == BROKER_OPEN || request->order == BROKER_MAKE_TERMINAL ||
	       (request->order == BROKER_CREATE && S_ISREG(request->mode));
}

int broker_find_target(struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	const uint32_t order = request->order;
	job->target = -1;
	if (order != BROKER_OPEN && order != BROKER_LINK && order != BROKER_CHANGE &&
	    order != BROKER_SET_XATTR && order != BROKER_JUDGE)
		return 0;
	const int fd =
		or_errno(*request->name ? openat(job->fds[0], request->name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
					: fcntl(job->fds[0], F_DUPFD_CLOEXEC, 0));
	if (fd < 0)
		return fd == -ENOENT && request->expected.inode ? -ESTALE : fd;
	job->target = fd;
	return or_errno(fstat(fd, &job->st))
		       ?: request->expected.inode && !same_file(request->expected, file_id_of(&job->st))
			  ? -ESTALE
			  : 0;
}

static int create(const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	const int dir = job->fds[0];
	const mode_t rights = request->mode & ALLPERMS;
	if (S_ISREG(request->mode))
		return or_errno(
			openat(dir, *request->name ? request->name : ".",
			       request->flags | O_CLOEXEC | (*request->name ? O_CREAT | O_EXCL : O_TMPFILE),
			       rights));
	if (S_ISDIR(request->mode))
		return or_errno(mkdirat(dir, request->name, rights));
	if (S_ISFIFO(request->mode) || S_ISSOCK(request->mode))
		return or_errno(mknodat(dir, request->name, request->mode, 0));
	AUTO_FREE char *text = xstrndup(job->bytes.iov_base ?: "", job->bytes.iov_len);
	return S_ISLNK(request->mode) ? or_errno(symlinkat(text, dir, request->name)) : -EPERM;
}

static int rename_name(const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	int err = or_errno(
		renameat2(job->fds[0], request->name, job->fds[1], request->new_name, request->flags));
	if (err != -EINVAL || request->flags != RENAME_NOREPLACE)
		return err;
	/* Not every file system has that flag. */
	if (faccessat(job->fds[1], request->new_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return -EEXIST;
	return or_errno(renameat(job->fds[0], request->name, job->fds[1], request->new_name));
}

static int change(const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	const struct short_text path = fd_path(job->target);
	int err = request->flags & BROKER_SET_SIZE ? or_errno(truncate(path.text, request->size)) : 0;
	if (!err && (request->flags & BROKER_SET_MODE))
		err = or_errno(chmod(path.text, request->mode));
	if (!err && (request->flags & BROKER_SET_TIMES))
		err = or_errno(utimensat(AT_FDCWD, path.text, request->times, 0));
	return err;
}

static int set_xattr(const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	const struct short_text path = fd_path(job->target);
	return or_errno(request->flags == BROKER_NO_VALUE
				? removexattr(path.text, request->new_name)
				: setxattr(path.text, request->new_name, job->bytes.iov_base,
					   job->bytes.iov_len, request->flags));
}

static void end_wait(int signal UNUSED)
{
}

static bool make_timer(timer_t *timer)
{
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = CONNECT_SIGNAL};
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, CONNECT_SIGNAL);
	return sigaction(CONNECT_SIGNAL, &(struct sigaction){.sa_handler = end_wait}, NULL) == 0 &&
	       sigprocmask(SIG_UNBLOCK, &only, NULL) == 0 &&
	       timer_create(CLOCK_MONOTONIC, &event, timer) == 0;
}

/* A guest that has the socket can clear O_NONBLOCK at any time, and then a signal ends the wait. */
static int connect_briefly(int fd, const void *address, socklen_t size)
{
	static timer_t timer;
	static bool has_timer;
	has_timer = has_timer || make_timer(&timer);
	if (!has_timer)
		return -ENOBUFS;
	timer_settime(timer, 0, &(struct itimerspec){{0, LONGEST_CONNECT_NS}, {0, LONGEST_CONNECT_NS}}, NULL);
	const int err = or_errno(connect(fd, address, size));
	timer_settime(timer, 0, &(struct itimerspec){0}, NULL);
	return err;
}

static int connect_to_handle(int fd, int handle)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	strcpy(address.sun_path, fd_path(handle).text);
	const int err = connect_briefly(fd, &address, sizeof(address));
	return err == -EINTR ? -EAGAIN : err;
}

static int send_datagram(const struct broker_job *job)
{
	AUTO_CLOSE int fd = or_errno(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	const int err = fd < 0 ? fd : connect_to_handle(fd, job->fds[0]);
	return err || job->request.flags == BROKER_NO_VALUE
		       ? err
		       : MIN(or_errno(send(fd, job->bytes.iov_base, job->bytes.iov_len, MSG_NOSIGNAL)), 0);
}

static int tune(const struct broker_request *request)
{
	const struct sched_param param = {request->priority};
	switch (request->mode) {
	case BROKER_RLIMIT:
		return or_errno(prlimit(request->task, request->flags, &request->limit, NULL));
	case BROKER_AFFINITY:
		return or_errno(sched_setaffinity(request->task, sizeof(request->cpus), &request->cpus));
	case BROKER_NICE:
		return or_errno(setpriority(PRIO_PROCESS, request->task, request->flags));
	case BROKER_SCHEDULER:
		return or_errno(sched_setscheduler(request->task, request->flags, &param));
	case BROKER_SCHEDULER_PRIORITY:
		return or_errno(sched_setparam(request->task, &param));
	case BROKER_IO_PRIORITY:
		return or_errno(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, request->task, request->flags));
	default:
		return -EINVAL;
	}
}

int broker_carry_out(const struct broker_job *job)
{
	const struct broker_request *request = &job->request;
	switch (request->order) {
	case BROKER_CREATE:
		return create(job);
	case BROKER_OPEN:
		return reopen_fd(job->target, request->flags);
	case BROKER_LINK:
		/* This follows the link in /proc to the very file that was checked, and no further. */
		return or_errno(linkat(AT_FDCWD, fd_path(job->target).text, job->fds[1], request->new_name,
				       AT_SYMLINK_FOLLOW));
	case BROKER_REMOVE:
		return or_errno(unlinkat(job->fds[0], request->name, request->flags));
	case BROKER_RENAME:
		return rename_name(job);
	case BROKER_CHANGE:
		return change(job);
	case BROKER_SET_XATTR:
		return set_xattr(job);
	case BROKER_JUDGE:
		return 0;
	case BROKER_CONNECT:
		return job->fd_count > 1
			       ? connect_to_handle(job->fds[0], job->fds[1])
			       : connect_briefly(job->fds[0], &request->address, sizeof(request->address));
	case BROKER_SEND:
		return send_datagram(job);
	case BROKER_MAKE_TERMINAL:
		return or_errno(open("/dev/ptmx", request->flags | O_CLOEXEC | O_NOCTTY));
	case BROKER_TUNE:
		return tune(request);
	case BROKER_SIGNAL_JOB:
		return or_errno(kill(-request->task, request->flags));
	default:
		return -EINVAL;
	}
}
