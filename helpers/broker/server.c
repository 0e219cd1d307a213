#include "helpers/broker/server.h"

#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "emulation/core/host_task.h"
#include "emulation/ipc/helper.h"
#include "emulation/net/tcp_maker.h"
#include "helpers/broker/dialer.h"
#include "helpers/broker/files.h"
#include "vfs/fs/devices/devices.h"

#define TERMINAL_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_TRUNC | O_NOATIME)
#define LOOPBACK_NETWORK 127

/* For the new process, which starts as a copy of us. */
static struct broker starting;

static bool is_file_of(int fd, const struct stat *st)
{
	struct stat own;
	return fstat(fd, &own) == 0 && same_file(file_id_of(&own), file_id_of(st));
}

static int socket_option(int fd, int name)
{
	int value = -1;
	getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
	return value;
}

static int check_socket_file(const struct broker_policy *policy, int handle)
{
	struct stat st;
	if (fstat(handle, &st) || !S_ISSOCK(st.st_mode) || is_file_of(policy->control_socket, &st))
		return -EACCES;
	for (size_t i = 0; i < policy->host_socket_count; i++)
		if (is_file_of(policy->host_sockets[i], &st))
			return 0;
	return !st.st_nlink && broker_is_below(handle, policy->run_path) ? 0 : -EACCES;
}

/* Only a capability could untie it. gVisor knows the device only by its name. */
static bool is_tied_to_loopback(int fd)
{
	char name[IFNAMSIZ] = "";
	getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, &(socklen_t){sizeof(name)});
	return streq(name, "lo");
}

static int check_connect(const struct broker_policy *policy, const struct broker_job *job)
{
	const struct sockaddr_in *address = &job->request.address;
	if (job->fd_count > 1)
		return check_socket_file(policy, job->fds[1]);
	const bool is_own = address->sin_family == AF_INET &&
			    ntohs(address->sin_port) == policy->loopback_port &&
			    ntohl(address->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == LOOPBACK_NETWORK;
	return (is_own || address->sin_family == AF_UNSPEC) &&
			       socket_option(job->fds[0], SO_PROTOCOL) == IPPROTO_TCP &&
			       is_tied_to_loopback(job->fds[0])
		       ? 0
		       : -EACCES;
}

/* A slave dies with its master, and its number may then go to a stranger. */
static void drop_dead_terminals(struct broker_policy *policy)
{
	struct stat st;
	for (size_t i = policy->terminal_count; i--;)
		if (fstat(policy->terminals[i], &st) || !st.st_nlink) {
			close(policy->terminals[i]);
			policy->terminals[i] = policy->terminals[--policy->terminal_count];
		}
}

static int open_terminal(struct broker_policy *policy, const struct broker_job *job)
{
	drop_dead_terminals(policy);
	for (size_t i = 0; i < policy->terminal_count; i++)
		if (is_file_of(policy->terminals[i], &job->st))
			return reopen_fd(policy->terminals[i], (job->request.flags & TERMINAL_FLAGS));
	return -EACCES;
}

static int make_terminal(struct broker_policy *policy, const struct broker_job *job)
{
	drop_dead_terminals(policy);
	AUTO_CLOSE int master = job->request.flags & ~TERMINAL_FLAGS ? -EINVAL : broker_carry_out(job);
	const int slave = master < 0 ? master : terminal_slave_handle(master, &(unsigned){0});
	if (slave < 0)
		return slave;
	APPEND(policy->terminals, policy->terminal_count) = slave;
	return take_fd(&master);
}

static int check_tuning(const struct broker *broker, const struct broker_request *request)
{
	AUTO_BUFFER struct buffer status = {0};
	const int policy = request->flags & ~SCHED_RESET_ON_FORK;
	if (request->task <= 0 ||
	    read_file_at(AT_FDCWD, short_printf("/proc/%d/status", request->task).text, &status, SIZE_MAX))
		return -ESRCH;
	if (request->mode == BROKER_SCHEDULER && (policy == SCHED_FIFO || policy == SCHED_RR))
		return -EPERM;
	return number_after(buffer_text(&status), "\nTracerPid:", 10, 0) == (uint64_t)broker->supervisor
		       ? 0
		       : -ESRCH;
}

static int signal_job(const struct broker *broker, struct broker_job *job)
{
	job->request.task = broker->job;
	return broker->policy.is_on_terminal &&
			       (job->request.flags == SIGTSTP || job->request.flags == SIGINT)
		       ? broker_carry_out(job)
		       : -EPERM;
}

static int start_helper(struct broker *broker, uint32_t which, int *socket)
{
	struct helper helper = {0};
	int err = -EPERM;
	if (which == BROKER_IPC_HELPER) {
		err = ipc_helper_fork(&helper);
	} else if (which == BROKER_TCP_MAKER) {
		err = tcp_maker_fork(&helper);
	} else if (which == BROKER_DIALER && broker->policy.network && !broker->has_dialer) {
		err = dialer_fork(&helper, &broker->policy);
		broker->has_dialer = !err;
	}
	*socket = err ? -1 : helper.socket;
	return err ?: helper.pid;
}

static bool is_name(const char name[NAME_MAX + 1])
{
	return memchr(name, '\0', NAME_MAX + 1) && !strchr(name, '/') && !is_dot_or_dot_dot(name);
}

static bool is_well_formed(const struct broker_job *job)
{
	static const struct {
		int least, most;
	} descriptors[BROKER_ORDER_COUNT] = {
		[BROKER_CREATE] = {1, 1},    [BROKER_OPEN] = {1, 1},   [BROKER_LINK] = {2, 2},
		[BROKER_REMOVE] = {1, 1},    [BROKER_RENAME] = {2, 2}, [BROKER_CHANGE] = {1, 1},
		[BROKER_SET_XATTR] = {1, 1}, [BROKER_JUDGE] = {1, 1},  [BROKER_CONNECT] = {1, 2},
		[BROKER_SEND] = {1, 1},
	};
	const struct broker_request *request = &job->request;
	return request->order < BROKER_ORDER_COUNT && job->fd_count >= descriptors[request->order].least &&
	       job->fd_count <= descriptors[request->order].most && is_name(request->name) &&
	       (request->order == BROKER_SET_XATTR ? !request->new_name[NAME_MAX]
						   : is_name(request->new_name));
}

static int decide(struct broker *broker, struct broker_job *job, int *given)
{
	struct broker_policy *policy = &broker->policy;
	switch (job->request.order) {
	case BROKER_CONNECT:
		return check_connect(policy, job) ?: broker_carry_out(job);
	case BROKER_SEND:
		return check_socket_file(policy, job->fds[0]) ?: broker_carry_out(job);
	case BROKER_MAKE_TERMINAL:
		return make_terminal(policy, job);
	case BROKER_TUNE:
		return check_tuning(broker, &job->request) ?: broker_carry_out(job);
	case BROKER_SIGNAL_JOB:
		return signal_job(broker, job);
	case BROKER_KEEP_RUN:
		return policy->keep_run ? policy->keep_run(policy->context) : -EPERM;
	case BROKER_START_HELPER:
		return start_helper(broker, job->request.mode, given);
	default:
		return job->request.order == BROKER_OPEN && S_ISCHR(job->st.st_mode)
			       ? open_terminal(policy, job)
			       : broker_change_files(policy, job);
	}
}

bool broker_serve_one(struct broker *broker, int socket)
{
	static struct {
		struct broker_request request;
		char bytes[BROKER_MAX_BYTES];
	} message;
	int fds[MAX_HELPER_FDS], count = 2, given = -1;
	const int size = receive_fds(socket, (struct iovec){&message, sizeof(message)}, fds, &count);
	if (size <= 0) {
		while (count > 0)
			close(fds[--count]);
		return false;
	}
	struct broker_job job = {message.request,
				 {count > 0 ? fds[0] : -1, count > 1 ? fds[1] : -1},
				 count,
				 {message.bytes, size - MIN((size_t)size, sizeof(message.request))},
				 .target = -1};
	int result = count < 0 ? count
		     : (size_t)size < sizeof(message.request) || !is_well_formed(&job)
			     ? -EINVAL
			     : broker_find_target(&job);
	result = result ?: decide(broker, &job, &given);
	if (result >= 0 && broker_gives_descriptor(&job.request))
		given = result;
	close_fd(&job.target);
	while (count > 0)
		close(fds[--count]);
	return helper_answer(socket, result, given) == 0;
}

static void keep_only_own_descriptors(const struct broker_policy *policy, int socket)
{
	AUTO_FREE int *kept = NULL;
	size_t count = 0;
	APPEND(kept, count) = socket;
	if (policy->control_socket >= 0)
		APPEND(kept, count) = policy->control_socket;
	if (policy->grants >= 0)
		APPEND(kept, count) = policy->grants;
	if (policy->rule_mail >= 0)
		APPEND(kept, count) = policy->rule_mail;
	for (size_t i = 0; i < policy->mount_count; i++)
		APPEND(kept, count) = policy->mounts[i].top;
	for (size_t i = 0; i < policy->host_socket_count; i++)
		APPEND(kept, count) = policy->host_sockets[i];
	for (size_t i = 0; i < policy->terminal_count; i++)
		APPEND(kept, count) = policy->terminals[i];
	close_all_but(kept, count);
}

static void serve(int socket)
{
	struct broker *broker = &starting;
	raise_descriptor_limit();
	if (broker->policy.confine(broker->policy.context))
		return;
	keep_only_own_descriptors(&broker->policy, socket);
	(void)signal(SIGCHLD, SIG_IGN);
	for (uint64_t last_ns = 0; broker_serve_one(broker, socket);) {
		const uint64_t now = monotonic_ns();
		if (now - last_ns < BROKER_BURST_NS)
			spin_for_message(socket, BROKER_BURST_NS);
		last_ns = now;
	}
	/* It fails once they have all ended. */
	while (wait(NULL) > 0 || errno == EINTR)
		;
}

int broker_start(struct broker_policy *policy)
{
	struct helper helper;
	starting = (struct broker){*policy, getpid(), getpgrp(), false};
	const int err = helper_fork(&helper, "trapbox-broker", serve);
	starting = (struct broker){0};
	if (!err)
		broker_use(helper);
	return err;
}

void broker_policy_free(struct broker_policy *policy)
{
	for (size_t i = 0; i < policy->mount_count; i++)
		strings_free(&policy->mounts[i].covered);
	free(policy->mounts);
	free(policy->run_path);
	free(policy->sandbox_path);
	free(policy->host_sockets);
	free(policy->terminals);
	close_fd(&policy->control_socket);
	close_fd(&policy->grants);
	close_fd(&policy->rule_mail);
}
