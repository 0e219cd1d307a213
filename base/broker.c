#include "base/broker.h"

#include "base/clock.h"
#include "base/message.h"

static struct helper broker;

void broker_use(struct helper helper)
{
	broker = helper;
}

bool broker_is_in_use(void)
{
	return broker.pid;
}

void broker_stop(void)
{
	helper_stop(&broker);
}

static int ask(struct broker_job *job, int *given)
{
	static bool has_told;
	const struct iovec parts[] = {{&job->request, sizeof(job->request)}, job->bytes};
	static uint64_t last_ns;
	const uint64_t spin_ns = monotonic_ns() - last_ns < BROKER_BURST_NS ? BROKER_SPIN_NS : 0;
	int result;
	const int err = helper_ask(
		&broker, (struct helper_message){parts, ARRAY_SIZE(parts), job->fds, job->fd_count, spin_ns},
		&result, given);
	last_ns = monotonic_ns();
	if (err != -EPIPE)
		return err ?: result;
	if (!has_told)
		notice("the broker process has gone, so changes to files and connections now fail");
	has_told = true;
	return -EIO;
}

int broker_ask(struct broker_job *job)
{
	if (!broker.pid) {
		const int err = broker_find_target(job);
		AUTO_CLOSE int target = job->target;
		return err ?: broker_carry_out(job);
	}
	int given = -1;
	const bool gives = broker_gives_descriptor(&job->request);
	const int result = ask(job, gives ? &given : NULL);
	return result >= 0 && gives ? given : result;
}

struct broker_job broker_job_at(enum broker_order order, int fd, const char *name)
{
	struct broker_job job = {.request.order = order, .fds = {fd}, .fd_count = 1};
	memccpy(job.request.name, name ?: "", '\0', NAME_MAX);
	return job;
}

void broker_job_add(struct broker_job *job, int second_fd, const char *new_name)
{
	if (second_fd >= 0)
		job->fds[job->fd_count++] = second_fd;
	memccpy(job->request.new_name, new_name ?: "", '\0', NAME_MAX);
}

int broker_set_times(int fd, const char *name, const struct timespec times[2])
{
	struct broker_job job = broker_job_at(BROKER_CHANGE, fd, name);
	job.request.flags = BROKER_SET_TIMES;
	for (int i = 0; i < 2; i++)
		job.request.times[i] = times ? times[i] : (struct timespec){.tv_nsec = UTIME_NOW};
	return broker_ask(&job);
}

int broker_reopen(int fd, int flags)
{
	const int own = reopen_fd(fd, flags);
	if (own != -EACCES || !broker.pid)
		return own;
	struct broker_job job = broker_job_at(BROKER_OPEN, fd, NULL);
	job.request.flags = flags & ~(O_NOCTTY | O_CLOEXEC);
	return broker_ask(&job);
}

static struct broker_job tuning(pid_t task, enum broker_setting setting, int value)
{
	return (struct broker_job){
		.request = {.order = BROKER_TUNE, .flags = value, .mode = setting, .task = task}};
}

int broker_tune(pid_t task, enum broker_setting setting, int value)
{
	struct broker_job job = tuning(task, setting, value);
	return broker_ask(&job);
}

int broker_set_rlimit(pid_t task, int resource, const struct rlimit *limit)
{
	struct broker_job job = tuning(task, BROKER_RLIMIT, resource);
	job.request.limit = *limit;
	return broker_ask(&job);
}

int broker_set_affinity(pid_t task, const cpu_set_t *cpus)
{
	struct broker_job job = tuning(task, BROKER_AFFINITY, 0);
	job.request.cpus = *cpus;
	return broker_ask(&job);
}

int broker_set_scheduler(pid_t task, enum broker_setting setting, int policy, int priority)
{
	struct broker_job job = tuning(task, setting, policy);
	job.request.priority = priority;
	return broker_ask(&job);
}

int broker_start_helper(struct helper *helper, enum broker_helper which)
{
	int socket = -1;
	const int pid =
		ask(&(struct broker_job){.request = {.order = BROKER_START_HELPER, .mode = which}}, &socket);
	if (pid > 0)
		*helper = (struct helper){pid, socket};
	return MIN(pid, 0);
}
