/* The processes that have descriptors to move, through their forks, execs and ends. */
#include <sched.h>
#include <sys/ptrace.h>

#include "emulation/readers/moves.h"
#include "vfs/watch.h"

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
	if (!task->reading.is_asked && !task->traced && !task->borrowed)
		ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
	task->reading.is_asked = true;
}

/* It runs no instruction on the way. The new stop also tells whether its process is still stopped. */
void task_stop_anew(struct task *task)
{
	task->reading.is_stopped = false;
	ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
	ptrace(PTRACE_CONT, task->tid, 0, 0);
}

void holder_add_move(struct process *process, struct reader_move *move, struct vfs_node *node)
{
	struct moves *moves = moves_get(process->sandbox);
	struct holder *holder = process->reading.holder;
	if (!holder) {
		holder = process->reading.holder = NEW(struct holder);
		holder->process = process;
		DL_APPEND(moves->holders, holder);
	}
	if (holder->move_count && holder->moves[holder->move_count - 1].move == move)
		return;
	move->references++;
	APPEND(holder->moves, holder->move_count) = (struct held_move){move, vfs_ref(node)};
	for (struct task *task = process->threads; task; task = task->next_thread) {
		task->reading.is_excused = false;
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
	holder->process->reading.holder = NULL;
	free(holder->moves);
	free(holder);
}

void readers_note_call(const struct call *call)
{
	struct task *task = call->task;
	struct process_reading *reading = &task->process->reading;
	task->reading.last_given = (struct file_id){0};
	reading->call_site = reading->call_site ?: call->address;
	if (reading->holder && reading->call_site && !task->reading.is_excused)
		task_ask_to_stop(task);
}

void readers_note_birth(struct task *parent, struct task *child, uint64_t clone_flags)
{
	const struct holder *holder = parent->process->reading.holder;
	parent->reading.vfork_child = clone_flags & CLONE_VFORK ? child->tid : 0;
	/* It starts with a stop. */
	child->reading.is_asked = holder;
	if (child->process == parent->process)
		return;
	child->process->reading.call_site = parent->process->reading.call_site;
	given_inherit(parent->process, child->process, clone_flags & CLONE_FILES);
	for (size_t i = 0; holder && i < holder->move_count; i++)
		holder_add_move(child->process, holder->moves[i].move, holder->moves[i].node);
}

void readers_note_exec(struct task *task)
{
	struct holder *holder = task->process->reading.holder;
	task->process->reading.call_site = 0;
	errand_free(task);
	for (size_t i = 0; holder && i < holder->move_count; i++) {
		struct reader *reader;
		DL_FOREACH(holder->moves[i].move->readers, reader)
			if (reader->holder == holder)
				reader->table = 0;
	}
}

void readers_note_end(struct task *task)
{
	struct process_reading *reading = &task->process->reading;
	const bool is_last = task->process->thread_count == 1;
	errand_free(task);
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
