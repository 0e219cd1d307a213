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

struct open_history {
	struct file_id program;
	unsigned count;
	struct step steps[MAX_STEPS];
};

static void forget_steps(struct open_history *history)
{
	while (history->count)
		vfs_unref(history->steps[--history->count].node);
}

/* NULL if another program has taken its place. */
static struct open_history *history_of(const struct process *process)
{
	struct open_history *history = fast_process(process)->history;
	bool is_own = history && process->program &&
		      same_file(history->program, file_id_of(process->program->attr));
	return is_own && fast_process(process)->history_step <= history->count ? history : NULL;
}

/* As a walk from the root would find it now. The cache holds no node that is very deep. */
static bool is_reachable(struct vfs_node *node, const struct vfs_user *user)
{
	struct vfs_node *dir = node->parent, *found;
	return !dir || (is_reachable(dir, user) && vfs_permission(dir, user, X_OK) == 0 &&
			vfs_lookup(dir, node->name, &found) == 0 && found == node);
}

static bool next_step_repeats(const struct open_history *history, const struct fast_process *learned)
{
	return learned->history_step < history->count && history->steps[learned->history_step].repeats;
}

static void send_ahead(struct task *task, struct open_history *history, struct open_queue *queue)
{
	struct fast_process *learned = fast_process(task->process);
	struct vfs_user user = task_user(task);
	if (!queue && next_step_repeats(history, learned))
		queue = open_ahead_take_open_queue(task);
	while (queue && queue->count < OPEN_QUEUE_LENGTH && next_step_repeats(history, learned)) {
		struct step *step = &history->steps[learned->history_step];
		step->repeats = !step->node->inode && open_ahead_covers(step->node, step->flags) &&
				is_reachable(step->node, &user) &&
				open_ahead_open(task, queue, step->node, step->flags, step->is_libc);
		learned->history_step += step->repeats;
	}
}

void history_begin(struct task *task)
{
	struct file_id program = file_id_of(task->process->program->attr);
	struct open_history **place = &fast_path_of(task->sandbox)->histories[program.inode % MAX_HISTORIES];
	struct open_history *history = *place = *place ?: NEW(struct open_history);
	if (!same_file(history->program, program))
		forget_steps(history);
	history->program = program;
	fast_process(task->process)->history = history;
	send_ahead(task, history, NULL);
}

void history_note_unused(struct process *process, unsigned count)
{
	struct open_history *history = history_of(process);
	for (; history && count && fast_process(process)->history_step; count--) {
		struct step *step = &history->steps[--fast_process(process)->history_step];
		step->repeats = false;
		fast_process(process)->awaits_libc |= step->is_libc;
	}
}

static void record(struct open_history *history, unsigned index, struct step seen)
{
	struct step *step = &history->steps[index];
	bool is_new = index == history->count;
	seen.repeats = !is_new && step->node == seen.node && step->flags == seen.flags;
	vfs_ref(seen.node);
	if (is_new)
		history->count++;
	else
		vfs_unref(step->node);
	*step = seen;
}

void history_note_open(const struct call *call, struct vfs_node *node, int flags)
{
	struct task *task = call->task;
	struct fast_process *learned = fast_process(task->process);
	struct open_history *history = history_of(task->process);
	/* Files that the sandbox made are mostly temporary, and should not be kept alive. */
	if (!history || node->inode)
		return;
	struct open_queue *queue = open_queue_of(task);
	if (queue) {
		open_queue_recount(queue);
		/* Its path was not all in the cache, or a signal came. */
		unsigned index = learned->history_step - MIN(queue->count, learned->history_step);
		if (open_queue_skip(queue, node)) {
			fast_process(task->process)->awaits_libc |= history->steps[index].is_libc;
			return;
		}
		if (queue->count || open_queue_is_stale(queue, task))
			open_ahead_drop_open_queue(task->sandbox, TAKE(queue));
	}
	if (learned->history_step == MAX_STEPS)
		return;
	record(history, learned->history_step++,
	       (struct step){node, flags, fast_path_is_load_of_libc(call, node, flags), false});
	send_ahead(task, history, queue);
}

void histories_destroy(struct sandbox *sandbox)
{
	for (size_t i = 0; i < MAX_HISTORIES; i++) {
		AUTO_FREE struct open_history *history = TAKE(fast_path_of(sandbox)->histories[i]);
		if (history)
			forget_steps(history);
	}
}
