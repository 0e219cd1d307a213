/* Remembers what each program opened after its exec, in order, and sends ahead what it opened twice running.
 */
#include "emulation/core/sandbox.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/open_ahead.h"

#define MAX_STEPS 256

struct step {
	struct vfs_node *node; /* referenced */
	int flags;
	bool is_libc, repeats;
};

struct habit {
	struct file_id program;
	unsigned count;
	struct step steps[MAX_STEPS];
};

static void forget_steps(struct habit *habit)
{
	while (habit->count)
		vfs_unref(habit->steps[--habit->count].node);
}

/* NULL if another program has taken its place. */
static struct habit *habit_of(const struct process *process)
{
	struct habit *habit = foresight_of(process)->habit;
	bool is_own =
		habit && process->program && same_file(habit->program, file_id_of(process->program->attr));
	return is_own && foresight_of(process)->habit_step <= habit->count ? habit : NULL;
}

/* As a walk from the root would find it now. The cache holds no node that is very deep. */
static bool is_reachable(struct vfs_node *node, const struct vfs_user *user)
{
	struct vfs_node *dir = node->parent, *found;
	return !dir || (is_reachable(dir, user) && vfs_permission(dir, user, X_OK) == 0 &&
			vfs_lookup(dir, node->name, &found) == 0 && found == node);
}

static bool next_step_repeats(const struct habit *habit, const struct foresight *foresight)
{
	return foresight->habit_step < habit->count && habit->steps[foresight->habit_step].repeats;
}

static void send_ahead(struct task *task, struct habit *habit, struct lane *lane)
{
	struct foresight *foresight = foresight_of(task->process);
	struct vfs_user user = task_user(task);
	if (!lane && next_step_repeats(habit, foresight))
		lane = forecast_take_lane(task);
	while (lane && lane->count < LANE_LENGTH && next_step_repeats(habit, foresight)) {
		struct step *step = &habit->steps[foresight->habit_step];
		step->repeats = !step->node->inode && forecast_covers(step->node, step->flags) &&
				is_reachable(step->node, &user) &&
				forecast_open(task, lane, step->node, step->flags, step->is_libc);
		foresight->habit_step += step->repeats;
	}
}

void habit_begin(struct task *task)
{
	struct file_id program = file_id_of(task->process->program->attr);
	struct habit **place = &fast_path_of(task->sandbox)->habits[program.inode % MAX_HABITS];
	struct habit *habit = *place = *place ?: NEW(struct habit);
	if (!same_file(habit->program, program))
		forget_steps(habit);
	habit->program = program;
	foresight_of(task->process)->habit = habit;
	send_ahead(task, habit, NULL);
}

void habit_note_unused(struct process *process, unsigned count)
{
	struct habit *habit = habit_of(process);
	for (; habit && count && foresight_of(process)->habit_step; count--) {
		struct step *step = &habit->steps[--foresight_of(process)->habit_step];
		step->repeats = false;
		foresight_of(process)->awaits_libc |= step->is_libc;
	}
}

static void record(struct habit *habit, unsigned index, struct step seen)
{
	struct step *step = &habit->steps[index];
	bool is_new = index == habit->count;
	seen.repeats = !is_new && step->node == seen.node && step->flags == seen.flags;
	vfs_ref(seen.node);
	if (is_new)
		habit->count++;
	else
		vfs_unref(step->node);
	*step = seen;
}

void habit_note_open(const struct call *call, struct vfs_node *node, int flags)
{
	struct task *task = call->task;
	struct foresight *foresight = foresight_of(task->process);
	struct habit *habit = habit_of(task->process);
	/* Files that the sandbox made are mostly temporary, and should not be kept alive. */
	if (!habit || node->inode)
		return;
	struct lane *lane = lane_of(task);
	if (lane) {
		lane_recount(lane);
		/* Its path was not all in the cache, or a signal came. */
		unsigned index = foresight->habit_step - MIN(lane->count, foresight->habit_step);
		if (lane_skip(lane, node)) {
			foresight_of(task->process)->awaits_libc |= habit->steps[index].is_libc;
			return;
		}
		if (lane->count || lane_is_stale(lane, task))
			forecast_drop_lane(task->sandbox, TAKE(lane));
	}
	if (foresight->habit_step == MAX_STEPS)
		return;
	record(habit, foresight->habit_step++,
	       (struct step){node, flags, fast_path_is_load_of_libc(call, node, flags), false});
	send_ahead(task, habit, lane);
}

void habits_destroy(struct sandbox *sandbox)
{
	for (size_t i = 0; i < MAX_HABITS; i++) {
		AUTO_FREE struct habit *habit = TAKE(fast_path_of(sandbox)->habits[i]);
		if (habit)
			forget_steps(habit);
	}
}
