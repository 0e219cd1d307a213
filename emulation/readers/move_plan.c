/*
 * The calls by which one task moves its table's descriptors of one file.
 *
 * Nothing says which descriptors share a description, since Docker refuses kcmp. So the task shifts the
 * offset of one by a byte, and those whose offsets go with it are the same.
 */
#include <sys/file.h>

#include "emulation/readers/moves.h"

struct move_plan {
	size_t move_index;
	struct reader *shifted; /* by the call that is being made */
	struct planned_call shift;
	struct planned_call *calls; /* the rest, once all descriptions are known */
	size_t count, made;
};

static const struct held_move *held_move_of(const struct task *task)
{
	return &process_reading(task->process)->holder->moves[task_reading(task)->plan->move_index];
}

void move_plan_begin(struct task *task, size_t move_index)
{
	task_reading(task)->plan = NEW(struct move_plan);
	task_reading(task)->plan->move_index = move_index;
	process_reading(task->process)->holder->ticks = 0;
}

void move_plan_free(struct task *task)
{
	if (task_reading(task)->plan)
		free(task_reading(task)->plan->calls);
	free(TAKE(task_reading(task)->plan));
	task_reading(task)->is_moving_fds = false;
}

static bool is_still_old(struct task *task, int fd, const struct reader_move *move)
{
	struct stat st;
	return task && descriptor_host_stat(task, fd, &st) == 0 && same_file(file_id_of(&st), move->old_id);
}

static bool may_share(const struct reader *reader, const struct reader *other)
{
	return !other->description && other->position == reader->position;
}

static void find_sharers(const struct reader_move *move, const struct reader *reader, uint64_t shifted_to)
{
	struct reader *other;
	DL_FOREACH(move->readers, other) {
		struct task *task = may_share(reader, other) ? reader_task(other) : NULL;
		struct fd_info info;
		if (!task || fd_info_read(task, other->fd, &info) || info.position != shifted_to)
			continue;
		other->description = reader->description;
		other->description->references++;
	}
}

/* Gives the first whose description others may share. */
static struct reader *read_descriptions(struct task *task, struct reader_move *move)
{
	struct reader *reader, *next, *other;
	DL_FOREACH_SAFE(move->readers, reader, next) {
		if (!reader_is_of(reader, task) || reader->description)
			continue;
		bool is_old = is_still_old(task, reader->fd, move);
		int err = is_old ? description_read(task, reader->fd, &reader->description) : 0;
		if (err)
			reader_move_report(move, task->process, err);
		if (err || !is_old) {
			reader_free(move, reader);
			continue;
		}
		DL_FOREACH(move->readers, other)
			if (may_share(reader, other))
				return reader;
	}
	return NULL;
}

static void plan_call(struct move_plan *plan, int number, int fd, int argument, struct flock lock)
{
	APPEND(plan->calls, plan->count) = (struct planned_call){number, {fd, argument}, lock};
}

/* A mapping would keep the old description, and so its locks, for good. */
static void plan_unlocks(struct move_plan *plan, const struct reader *reader)
{
	bool has_flock = false, has_ranges = false;
	for (size_t i = 0; i < reader->description->lock_count; i++) {
		has_flock |= reader->description->locks[i].kind == LOCK_BY_FLOCK;
		has_ranges |= reader->description->locks[i].kind == LOCK_OF_DESCRIPTION;
	}
	if (has_flock)
		plan_call(plan, SYS_flock, reader->fd, LOCK_UN, (struct flock){0});
	if (has_ranges)
		plan_call(plan, SYS_fcntl, reader->fd, F_OFD_SETLK, (struct flock){.l_type = F_UNLCK});
}

/* Only the process can take these, and only after the last close, which drops them all. */
static void plan_record_locks(struct task *task, const struct reader_move *move, int fd)
{
	AUTO_FREE struct held_lock *locks = NULL;
	size_t count = 0;
	int err = locks_read(task, fd, &locks, &count);
	if (err && err != -ENOENT)
		reader_move_report(move, task->process, err);
	for (size_t i = 0; i < count; i++)
		if (locks[i].kind == LOCK_OF_PROCESS)
			plan_call(task_reading(task)->plan, SYS_fcntl, fd, F_SETLK, locks[i].range);
}

static void plan_all_calls(struct task *task, const struct reader_move *move)
{
	const struct reader *reader;
	DL_FOREACH(move->readers, reader)
		if (reader_is_of(reader, task) && is_still_old(task, reader->fd, move))
			plan_unlocks(task_reading(task)->plan, reader);
	/* Any call that traps would do. A filter of the guest's own is likely to allow this one. */
	plan_call(task_reading(task)->plan, SYS_lseek, -1, 0, (struct flock){0});
	DL_FOREACH(move->readers, reader)
		if (reader_is_of(reader, task))
			plan_record_locks(task, move, reader->fd);
}

static int replace(const struct call *call, const struct held_move *held, const struct reader *reader)
{
	struct task *task = call->task;
	struct fd_info info;
	struct rlimit own_limit;
	int fd = description_open(reader->description, held->move, task->process);
	if (fd < 0)
		return fd;
	int err = fd_info_read(task, reader->fd, &info)
			  ?: guest_file_add_node(task->sandbox, held->move->new_id, held->node)
			  ?: call_lift_limit(call, reader->fd, &own_limit);
	if (err)
		return err;
	given_add(task->process, held->node, held->move->new_id);
	err = call_replace_fd(call, fd, reader->fd, info.flags & O_CLOEXEC);
	call_restore_limit(call, &own_limit);
	return MIN(err, 0);
}

/* A swap at that number gains nothing: the process had the old file to read, and gets the new one to read. */
static void replace_all(const struct call *call)
{
	struct task *task = call->task;
	const struct held_move *held = held_move_of(task);
	struct reader *reader, *next;
	DL_FOREACH_SAFE(held->move->readers, reader, next) {
		if (!reader_is_of(reader, task) || !reader->description)
			continue;
		int err = is_still_old(task, reader->fd, held->move) ? replace(call, held, reader) : 0;
		if (err && err != -ENOENT && err != -EBADF)
			reader_move_report(held->move, task->process, err);
		reader_add(task, reader->fd, task_reading(task)->plan->move_index + 1);
		reader_free(held->move, reader);
	}
}

/* Continuing is safe for the reason that locks.c gives. Any other call is not the one that we asked for. */
struct verdict move_plan_serve(struct call *call)
{
	const int command = arg_int(call, 1);
	if (call->number == SYS_flock ||
	    (call->number == SYS_fcntl && (command == F_SETLK || command == F_OFD_SETLK)))
		return reply_continue_at_once();
	if (call->number != SYS_lseek)
		return reply_error(-ENOSYS);
	/* It would pass but for --trap-also. */
	if (arg_int(call, 2) == SEEK_CUR)
		return reply_continue_at_once();
	replace_all(call);
	return reply_result(0);
}

/* Those that are left, if a filter of the guest's own has refused the call. */
static void finish(struct task *task, struct reader_move *move)
{
	struct reader *reader, *next;
	DL_FOREACH_SAFE(move->readers, reader, next)
		if (reader_is_of(reader, task)) {
			reader_move_report(move, task->process, -EPERM);
			reader_free(move, reader);
		}
	move_plan_free(task);
}

const struct planned_call *move_plan_next(struct task *task, long result)
{
	struct move_plan *plan = task_reading(task)->plan;
	struct reader_move *move = held_move_of(task)->move;
	process_reading(task->process)->holder->ticks = 0;
	const struct reader *shifted = TAKE(plan->shifted);
	if (shifted && result >= 0) {
		find_sharers(move, shifted, result);
		plan->shift.args[1] = -plan->shift.args[1];
		return &plan->shift;
	}
	plan->shifted = plan->count ? NULL : read_descriptions(task, move);
	if (plan->shifted) {
		const int64_t step = plan->shifted->description->position ? -1 : 1;
		plan->shift = (struct planned_call){SYS_lseek, .args = {plan->shifted->fd, step, SEEK_CUR}};
		return &plan->shift;
	}
	if (!plan->count)
		plan_all_calls(task, move);
	else if (result < 0 && plan->calls[plan->made - 1].number == SYS_fcntl)
		reader_move_report(move, task->process, (int)result);
	if (plan->made < plan->count)
		return &plan->calls[plan->made++];
	finish(task, move);
	return NULL;
}
