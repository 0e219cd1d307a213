#include "emulation/process/jobs.h"

#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/signals.h"
#include "emulation/process/pause.h"
#include "guest/protocol.h"

#define MAX_TITLE_BYTES 2048

struct job_member {
	uint64_t round; /* see JOB_LATEST_ROUND */
	bool is_killed; /* by job_signal(), and so is a child that it was forking */
};

PROCESS_STATE(member_of, job_member, jobs_part)

static void on_init_released(struct parked *parked)
{
	CONTAINER_OF(parked, struct jobs, init_wait)->init_is_waiting = false;
}

void jobs_enable(struct sandbox *sandbox)
{
	STATE_SLOT(sandbox, jobs_part) = NEW(struct jobs);
	jobs_of(sandbox)->init_wait = (struct parked){.release = on_init_released, .ignores_signals = true};
}

void job_order_free(struct job_order *order)
{
	strings_free(&order->arguments);
	strings_free(&order->environment);
	free(TAKE(order->folder));
	free(TAKE(order->device));
	free(TAKE(order->user.groups));
	for (size_t i = 0; i < ARRAY_SIZE(order->fds); i++)
		close_fd(&order->fds[i]);
}

static void job_free(struct job *job)
{
	DL_DELETE(jobs_of(job->sandbox)->all, job);
	job_order_free(&job->order);
	strings_free(&job->title);
	free(job->usage);
	free(job);
}

static void jobs_destroy(struct sandbox *sandbox)
{
	while (jobs_of(sandbox) && jobs_of(sandbox)->all)
		job_free(jobs_of(sandbox)->all);
	free(TAKE(STATE_SLOT(sandbox, jobs_part)));
}

static bool awaits_process(const struct job *job)
{
	return !job->pid && !job->first_has_ended;
}

static struct job *next_in_line(const struct sandbox *sandbox)
{
	struct job *job = jobs_of(sandbox)->all;
	while (job && !awaits_process(job))
		job = job->next;
	return job;
}

static bool is_doomed(const struct job *job)
{
	return job->end_reason || (job->first_has_ended && job->order.leaves_nothing);
}

/* Tells the owner of the end, and frees a job that nothing refers to. So `job` may be gone afterwards. */
static void settle(struct job *job)
{
	if (!job->first_has_ended)
		return;
	if (!job->owner && !job->process_count) {
		job_free(job);
	} else if (job->owner && !job->end_is_told && !(is_doomed(job) && job->process_count)) {
		job->end_is_told = true;
		job->owner->on_end(job->owner);
	}
}

static void note_title(struct job *job)
{
	size_t used = 0;
	for (char **word = job->order.arguments.items; *word && used < MAX_TITLE_BYTES; word++) {
		strings_add_owned(&job->title, xstrndup(*word, MAX_TITLE_BYTES - used));
		used += strlen(*word) + 1;
	}
}

struct job *job_start(struct sandbox *sandbox, struct job_order *order, struct job_owner *owner)
{
	struct jobs *jobs = jobs_of(sandbox);
	struct job *job = NEW(struct job);
	*job = (struct job){
		.sandbox = sandbox, .owner = owner, .number = ++jobs->last_number, .order = *order};
	job->puts_off_hangup = order->is_terminal;
	*order = (struct job_order){.fds = {-1, -1, -1}};
	note_title(job);
	CALL_HOOKS(job_start, job);
	DL_APPEND(jobs->all, job);
	CALL_HOOKS(job_listed, job);
	if (jobs->init_is_waiting)
		parked_finish(&jobs->init_wait, reply_result(0));
	return job;
}

void job_let_go(struct job *job)
{
	job_hang_up(job);
	job->owner = NULL;
	settle(job);
}

static void kill_tree(const struct job *job)
{
	FOR_EACH_IN_TREE(member, job->sandbox)
		FOR_EACH_PROCESS(process, member)
			if (job_answering_for(process, job->sandbox) == job)
				kill(process->pid, SIGKILL);
}

void job_kill(struct job *job, const char *reason)
{
	job->end_reason = job->end_reason ?: reason;
	kill_tree(job);
}

bool jobs_are_dying(const struct sandbox *sandbox)
{
	const struct job *job;
	DL_FOREACH(jobs_of(sandbox)->all, job)
		if (job->end_reason && (job->process_count || awaits_process(job)))
			return true;
	return false;
}

static bool is_target(const struct process *process, const struct job *job, enum job_target target)
{
	const bool is_first = process->pid == job->pid && !job->first_has_ended;
	if (target == JOB_LATEST_ROUND)
		return member_of(process)->round == job->round && !is_first;
	return target == JOB_WHOLE_TREE || is_first;
}

void job_begin_round(struct job *job)
{
	job->round++;
	job->round_ends_with_first = false;
}

void job_signal(struct job *job, int signal, enum job_target target)
{
	if (!job->pid) {
		if (target != JOB_LATEST_ROUND)
			sigaddset(&job->early_signals, signal);
		return;
	}
	/* The first process makes its group only once it runs. */
	const bool has_group = job->first_has_ended || getpgid(job->pid) == job->pid;
	if (target == JOB_FIRST_GROUP && has_group) {
		signal_group(job->sandbox, job->pid, signal);
		return;
	}
	FOR_EACH_IN_TREE(member, job->sandbox)
		FOR_EACH_PROCESS(process, member)
			if (process->job == job && is_target(process, job, target)) {
				member_of(process)->is_killed |= signal == SIGKILL;
				signal_process(process, signal, 0);
			}
}

bool job_puts_off(const struct process *receiver, const siginfo_t *info)
{
	struct job *job = receiver->job;
	if (info->si_signo != SIGHUP || info->si_code != SI_KERNEL || !job || !job->puts_off_hangup ||
	    getsid(receiver->pid) != job->pid)
		return false;
	job->hung_up_group = getpgid(receiver->pid);
	return true;
}

void job_hang_up(struct job *job)
{
	if (job->puts_off_hangup && job->hung_up_group > 0)
		signal_group(job->sandbox, job->hung_up_group, SIGHUP);
	job->puts_off_hangup = false;
}

struct job *job_answering_for(const struct process *process, const struct sandbox *sandbox)
{
	struct job *job = process->job;
	while (job && job->sandbox != sandbox) {
		const struct task *init = task_find(job->sandbox, job->sandbox->init_pid);
		job = init ? init->process->job : NULL;
	}
	return job;
}

/* Only the main thread of the first process moves on to each new round. */
static uint64_t round_of(const struct task *task)
{
	const struct job *job = task->process->job;
	if (!job || task->process->pid != job->pid || job->first_has_ended)
		return member_of(task->process)->round;
	return task->tid == job->pid ? job->round : job_thread_of(task)->round;
}

static void give_user(struct task *task, struct job_user *user)
{
	struct credentials *own = task_own_credentials(task);
	own->uid = (struct id_set){user->uid, user->uid, user->uid, user->uid};
	own->gid = (struct id_set){user->gid, user->gid, user->gid, user->gid};
	own->effective_caps = own->permitted_caps = user->uid ? 0 : own->bounding_caps;
	free(own->groups);
	own->groups = TAKE(user->groups);
	own->group_count = user->group_count;
}

static void note_birth(struct task *parent, struct task *child, uint64_t clone_flags UNUSED)
{
	if (!parent)
		return;
	const struct sandbox *sandbox = parent->sandbox;
	/* Both are about to be resumed, and then stop again at once. */
	if (sandbox_is_paused(sandbox)) {
		parent->is_held = THE_HOOK(interrupt, parent);
		child->is_held = THE_HOOK(interrupt, child);
	}
	bool is_first = jobs_of(sandbox) && parent->tid == sandbox->init_pid;
	job_thread_of(child)->round = round_of(parent);
	if (child->process == parent->process || !(is_first || parent->process->job))
		return;
	struct job *job = child->process->job = is_first ? next_in_line(sandbox) : parent->process->job;
	if (!job || is_doomed(job) || member_of(parent->process)->is_killed)
		kill(child->tid, SIGKILL);
	if (!job)
		return;
	job->process_count++;
	member_of(child->process)->round = job_thread_of(child)->round;
	if (!is_first)
		return;
	job->pid = child->tid;
	if (job->order.user.is_given)
		give_user(child, &job->order.user);
	for (int signal = 1; signal < NSIG; signal++)
		if (sigismember(&job->early_signals, signal) == 1)
			signal_process(child->process, signal, 0);
	if (job->owner)
		job->owner->on_start(job->owner);
}

void job_note_process_end(struct job *job, pid_t pid, int wait_status)
{
	if (!job)
		return;
	job->process_count--;
	const bool is_first = pid == job->pid && !job->first_has_ended;
	if (is_first) {
		job->first_has_ended = true;
		job->wait_status = wait_status;
		job_order_free(&job->order);
	}
	if (is_first && job->round_ends_with_first)
		job_signal(job, SIGKILL, JOB_LATEST_ROUND);
	if (is_first && job->order.leaves_nothing)
		kill_tree(job);
	CALL_HOOKS(job_shrunk, job, is_first);
	settle(job);
}

struct verdict jobs_await_order(struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	if (!jobs_of(sandbox) || call->task->tid != sandbox->init_pid)
		return reply_error(-EINVAL);
	if (next_in_line(sandbox))
		return reply_result(0);
	jobs_of(sandbox)->init_is_waiting = true;
	return call_park(call, &jobs_of(sandbox)->init_wait);
}

/* An order as it will lie at `address` in the guest. */
struct order_image {
	struct buffer bytes;
	uint64_t address;
};

static uint64_t image_add(struct order_image *image, const void *data, size_t size)
{
	uint64_t address = image->address + image->bytes.length;
	buffer_add(&image->bytes, data, size);
	return address;
}

static uint64_t image_add_text(struct order_image *image, const char *text)
{
	return image_add(image, text, strlen(text) + 1);
}

/* With a free slot before the list, for a shell to be put in front. */
static uint64_t image_add_list(struct order_image *image, const struct strings *list)
{
	const uint64_t padding = 0;
	AUTO_FREE uint64_t *slots = xalloc((list->count + 2) * sizeof(*slots));
	for (size_t i = 0; i < list->count; i++)
		slots[i + 1] = image_add_text(image, list->items[i]);
	image_add(image, &padding, -image->bytes.length % sizeof(padding));
	return image_add(image, slots, (list->count + 2) * sizeof(*slots)) + sizeof(*slots);
}

static void image_build(struct order_image *image, const struct job_order *order)
{
	struct command_order header = {.is_terminal = order->is_terminal,
				       .traps_seeks_on_stdin = order->traps_seeks_on_stdin};
	image_add(image, &header, sizeof(header));
	header.folder = image_add_text(image, order->folder);
	header.device = image_add_text(image, order->device);
	header.arguments = image_add_list(image, &order->arguments);
	header.environment = image_add_list(image, &order->environment);
	for (size_t i = 0; i < ARRAY_SIZE(order->fds); i++)
		header.streams_given |= (order->fds[i] >= 0) << i;
	memcpy(image->bytes.data, &header, sizeof(header));
}

struct verdict jobs_fetch_order(struct call *call)
{
	const struct process *process = call->task->process;
	struct job *job = process->job;
	if (!job || process->program || !job->order.folder)
		return reply_error(-EINVAL);
	struct order_image image = {.address = call->args[2]};
	image_build(&image, &job->order);
	AUTO_BUFFER struct buffer bytes = image.bytes;
	if (bytes.length > call->args[3])
		return reply_result((long)bytes.length);
	int err = guest_write(call, image.address, bytes.data, bytes.length);
	for (int fd = 0; !err && fd < (int)ARRAY_SIZE(job->order.fds); fd++) {
		int result =
			job->order.fds[fd] < 0 ? 0 : call_replace_fd(call, job->order.fds[fd], fd, false);
		err = MIN(result, 0);
	}
	job_order_free(&job->order);
	return reply_result(err);
}

void jobs_note_failure(const struct task *task, int err)
{
	const struct sandbox *sandbox = task->sandbox;
	struct job *job = task->tid == sandbox->init_pid ? next_in_line(sandbox) : task->process->job;
	if (!job)
		return;
	job->start_error = err;
	if (job->pid)
		return;
	job->first_has_ended = true;
	settle(job);
}

struct part jobs_part = {
	.process_bytes = sizeof(struct job_member),
	.task_bytes = sizeof(struct job_thread),
	.hooks.task_birth = note_birth,
	.hooks.sandbox_destroy = jobs_destroy,
};
