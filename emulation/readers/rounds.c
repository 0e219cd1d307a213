/*
 * Whose turn it is. Offsets and locks are read only when no holder of a file can change them, and one task at
 * a time works on a file.
 */
#include <signal.h>

#include "emulation/core/host_task.h"
#include "emulation/readers/moves.h"

#define TICK_MS 5
/* Then the others go on without a process that is slow to stop. */
#define TICKS_OF_PATIENCE 400
/* No call of a move blocks, so one that takes this long has been tampered with. */
#define TICKS_BEFORE_KILL 4000

/* Such a one will stop before it reads again, but that may be long. */
static bool is_away(const struct task *task)
{
	const struct task_reading *reading = task_reading(task);
	return !reading->is_stopped && !reading->plan &&
	       (!reading->is_asked || task->parked || THE_HOOK(is_in_traced_call, task) ||
		task_is_in_vfork(task) || ASK_HOOKS(is_kept_stopped, task));
}

static bool is_at_work(const struct holder *holder)
{
	for (const struct task *task = holder->process->threads; task; task = task->next_thread)
		if (task_reading(task)->plan ||
		    (!task_reading(task)->is_stopped && !is_away(task) && holder->ticks < TICKS_OF_PATIENCE))
			return true;
	return false;
}

static void mark_busy(const struct moves *moves, const struct holder *holder)
{
	for (size_t i = 0; i < holder->move_count; i++)
		holder->moves[i].move->busy_in = moves->round;
}

static bool must_wait(const struct moves *moves, const struct holder *holder)
{
	for (size_t i = 0; i < holder->move_count; i++)
		if (holder->moves[i].move->busy_in == moves->round)
			return true;
	return false;
}

static struct task *find_stopped_task(const struct reader *reader)
{
	struct task *task = reader->holder->process->threads;
	while (task && !(task_reading(task)->is_stopped && reader_is_of(reader, task)))
		task = task->next_thread;
	return task;
}

/* Starts its next move, or lets it go if there is none. */
static void give_turn(struct moves *moves, struct holder *holder)
{
	bool is_done = true;
	for (size_t i = 0; i < holder->move_count; i++) {
		const struct reader *reader;
		DL_FOREACH(holder->moves[i].move->readers, reader) {
			struct task *task = reader->holder == holder ? find_stopped_task(reader) : NULL;
			is_done &= reader->holder != holder;
			if (!task)
				continue;
			move_plan_begin(task, i);
			mark_busy(moves, holder);
			task_stop_anew(task);
			return;
		}
	}
	/* Threads that are stopped now have nothing to move, and must not wait for one that is away. */
	for (struct task *task = holder->process->threads; task; task = task->next_thread)
		if (task_reading(task)->is_stopped) {
			task_reading(task)->is_excused = !is_done;
			task_stop_anew(task);
		}
	if (is_done)
		holder_free(holder);
}

static void run_round(struct io_op *op, int result UNUSED)
{
	struct moves *moves = CONTAINER_OF(op, struct moves, turn);
	struct holder *holder, *next;
	moves->round++;
	DL_FOREACH(moves->holders, holder)
		if (is_at_work(holder)) {
			mark_busy(moves, holder);
			timer_arm(moves->top->reactor, &moves->tick, TICK_MS);
		}
	DL_FOREACH(moves->holders, holder)
		if (!is_at_work(holder))
			holder_survey(holder);
	DL_FOREACH_SAFE(moves->holders, holder, next)
		if (!must_wait(moves, holder))
			give_turn(moves, holder);
}

static void count_tick(struct holder *holder)
{
	struct host_status status;
	struct task *first = task_find(holder->process->sandbox, holder->process->pid);
	/* A first thread that has exited stays in the table, and never stops. */
	if (first && host_status_read(first->tid, &status) == 0 && status.state == 'Z')
		task_reading(first)->is_asked = false;
	if (++holder->ticks == TICKS_BEFORE_KILL)
		kill(holder->process->pid, SIGKILL);
}

static void on_tick(struct timer *timer)
{
	struct moves *moves = CONTAINER_OF(timer, struct moves, tick);
	struct holder *holder;
	DL_FOREACH(moves->holders, holder)
		if (is_at_work(holder))
			count_tick(holder);
	moves_go_on(moves);
}

struct moves *moves_get(struct sandbox *sandbox)
{
	struct sandbox *top = sandbox_outermost(sandbox);
	if (!sandbox_reading(top)->moves) {
		sandbox_reading(top)->moves = NEW(struct moves);
		*sandbox_reading(top)->moves =
			(struct moves){.top = top, .turn.done = run_round, .tick.fire = on_tick};
	}
	return sandbox_reading(top)->moves;
}

void moves_go_on(struct moves *moves)
{
	if (moves->turn.state == IO_IDLE)
		reactor_post(moves->top->reactor, &moves->turn);
}

void readers_destroy(struct sandbox *sandbox)
{
	AUTO_FREE struct moves *moves = TAKE(sandbox_reading(sandbox)->moves);
	if (!moves)
		return;
	reactor_cancel(sandbox->reactor, &moves->turn);
	timer_disarm(sandbox->reactor, &moves->tick);
}

enum stop_order readers_at_stop(struct task *task)
{
	struct task_reading *reading = task_reading(task);
	const struct process_reading *process = process_reading(task->process);
	if (process->holder)
		moves_go_on(moves_of(task->sandbox));
	/* Just after an exec there is nowhere to make a call from. It is asked again at the loader's first.
	 */
	if (!process->holder || !process->call_site || reading->is_excused) {
		move_plan_free(task);
		reading->is_asked = false;
		return STOP_ENDS;
	}
	reading->is_stopped = !reading->plan;
	return reading->plan ? STOP_FOR_MOVE : STOP_LASTS;
}

bool readers_are_moving(struct sandbox *sandbox)
{
	return moves_of(sandbox) && moves_of(sandbox)->holders;
}

bool readers_are_moving_locks(const struct task *task, struct file_id id)
{
	const struct moves *moves = moves_of(task->sandbox);
	const struct holder *holder;
	DL_FOREACH(moves ? moves->holders : NULL, holder) {
		const struct task *other = holder_move_to(holder, id) ? holder->process->threads : NULL;
		for (; other; other = other->next_thread)
			if (task_reading(other)->plan ||
			    (other != task && !is_away(other) && holder->ticks < TICKS_OF_PATIENCE))
				return true;
	}
	return false;
}

int readers_old_file(struct sandbox *sandbox, struct file_id id)
{
	const struct holder *holder;
	DL_FOREACH(moves_of(sandbox) ? moves_of(sandbox)->holders : NULL, holder) {
		const struct held_move *held = holder_move_to(holder, id);
		if (held && held->move->old_fd >= 0)
			return held->move->old_fd;
	}
	return -1;
}
