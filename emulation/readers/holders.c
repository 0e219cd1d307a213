/* The processes that have descriptors to move, through their forks, execs and ends. */
#include <sched.h>

#include "emulation/readers/moves.h"
#include "vfs/core/watch.h"

void reader_move_drop(struct reader_move *move)
{
	if (!move || --move->references)
		return;
	watch_mute(move->node);
	close_fd(&move->old_fd);
	close_fd(&move->new_fd);
	watch_unmute(move->node);
	vfs_unref(move->node);
	free(move);
}

/* In a call that the tracer follows, it is asked when that is over. */
void task_ask_to_stop(struct task *task)
{
	if (!task_reading(task)->is_asked && !THE_HOOK(is_in_traced_call, task) &&
	    !THE_HOOK(is_diverted, task))
		THE_HOOK(interrupt, task);
	task_reading(task)->is_asked = true;
}

/* It runs no instruction on the way. The new stop also tells whether its process is still stopped. */
void task_stop_anew(struct task *task)
{
	task_reading(task)->is_stopped = false;
	THE_HOOK(stop_anew, task);
}

void holder_add_move(struct process *process, struct reader_move *move, struct vfs_node *node)
{
	struct moves *moves = moves_get(process->sandbox);
	struct holder *holder = process_reading(process)->holder;
	if (!holder) {
		holder = process_reading(process)->holder = NEW(struct holder);
		holder->process = process;
		DL_APPEND(moves->holders, holder);
	}
	if (holder->move_count && holder->moves[holder->move_count - 1].move == move)
		return;
	move->references++;
	APPEND(holder->moves, holder->move_count) = (struct held_move){move, vfs_ref(node)};
	for (struct task *task = process->threads; task; task = task->next_thread) {
		task_reading(task)->is_excused = false;
		task_ask_to_stop(task);
	}
	moves_go_on(moves);
}

const struct held_move *holder_move_to(const struct holder *holder, struct file_id id)
{
	for (size_t i = holder->move_count; i--;)
		if (same_file(holder->moves[i].move->new_id, id))
			return &holder->moves[i];
	return NULL;
}

/* A `table` of 0 stands for any. */
static void forget_readers(struct holder *holder, pid_t table)
{
	for (size_t i = 0; i < holder->move_count; i++) {
		struct reader *reader, *next;
		DL_FOREACH_SAFE(holder->moves[i].move->readers, reader, next)
			if (reader->holder == holder && (!table || reader->table == table))
				reader_free(holder->moves[i].move, reader);
	}
}

void holder_free(struct holder *holder)
{
	forget_readers(holder, 0);
	for (size_t i = 0; i < holder->move_count; i++) {
		reader_move_drop(holder->moves[i].move);
		vfs_unref(holder->moves[i].node);
	}
	DL_DELETE(moves_of(holder->process->sandbox)->holders, holder);
	process_reading(holder->process)->holder = NULL;
	free(holder->moves);
	free(holder);
}

static bool intercept(struct call *call)
{
	struct task *task = call->task;
	if (is_moving_fds(task)) {
		call_answer(call, move_plan_serve(call));
		return true;
	}
	struct process_reading *reading = process_reading(task->process);
	task_reading(task)->last_given = (struct file_id){0};
	reading->call_site = reading->call_site ?: call->address;
	if (reading->holder && reading->call_site && !task_reading(task)->is_excused)
		task_ask_to_stop(task);
	return false;
}

static void readers_note_birth(struct task *parent, struct task *child, uint64_t clone_flags)
{
	if (!parent)
		return;
	const struct holder *holder = process_reading(parent->process)->holder;
	/* It starts with a stop. */
	task_reading(child)->is_asked = holder;
	if (child->process == parent->process)
		return;
	process_reading(child->process)->call_site = process_reading(parent->process)->call_site;
	given_inherit(parent->process, child->process, clone_flags & CLONE_FILES);
	for (size_t i = 0; holder && i < holder->move_count; i++)
		holder_add_move(child->process, holder->moves[i].move, holder->moves[i].node);
}

static void readers_note_exec(struct task *task)
{
	struct holder *holder = process_reading(task->process)->holder;
	process_reading(task->process)->call_site = 0;
	move_plan_free(task);
	for (size_t i = 0; holder && i < holder->move_count; i++) {
		struct reader *reader;
		DL_FOREACH(holder->moves[i].move->readers, reader)
			if (reader->holder == holder)
				reader->table = 0;
	}
}

static void readers_note_end(struct task *task)
{
	struct process_reading *reading = process_reading(task->process);
	const bool is_last = task->process->thread_count == 1;
	move_plan_free(task);
	if (is_last) {
		free(reading->given.items);
		reading->given = (struct given_files){0};
	}
	if (!reading->holder)
		return;
	if (is_last)
		holder_free(reading->holder);
	else
		forget_readers(reading->holder, task->tid);
	moves_go_on(moves_of(task->sandbox));
}

static void init(struct sandbox *sandbox)
{
	sandbox->vfs.on_new_contents = readers_follow;
}

struct part readers_part = {
	.sandbox_bytes = sizeof(struct sandbox_reading),
	.process_bytes = sizeof(struct process_reading),
	.task_bytes = sizeof(struct task_reading),
	.hooks.sandbox_init = init,
	.hooks.sandbox_destroy = readers_destroy,
	.hooks.task_birth = readers_note_birth,
	.hooks.task_new_image = readers_note_exec,
	.hooks.task_end = readers_note_end,
	.hooks.call_intercept = intercept,
	.hooks.file_given = readers_note_given,
};
