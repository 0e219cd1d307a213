/* The list of descriptors that are to be replaced. */
#include "base/message.h"
#include "emulation/core/fd/descriptor_tables.h"
#include "emulation/readers/moves.h"
#include "vfs/core/watch.h"

/* In the whole tree, at one time. Telling which of them share a description takes their square. */
#define MAX_READERS 16384

void reader_move_report(const struct reader_move *move, const struct process *process, int err)
{
	if (process && (process->sandbox->ended || err == -ESRCH))
		return;
	MESSAGES_TO(CONTAINER_OF(move->node->mount->vfs, struct sandbox, vfs)->messages);
	report_errno(err, "a file was changed, and a process that had it open could not follow");
}

static void open_old_file(struct reader_move *move, struct task *task, int fd)
{
	watch_mute(move->node);
	move->old_fd = descriptor_reopen(task, fd, move->old_id, O_RDONLY | O_NONBLOCK);
	watch_unmute(move->node);
}

void reader_add(struct task *task, int fd, size_t first)
{
	struct holder *holder = process_reading(task->process)->holder;
	struct moves *moves = moves_of(task->sandbox);
	struct stat st;
	if (first == holder->move_count || descriptor_host_stat(task, fd, &st))
		return;
	while (first < holder->move_count && !same_file(holder->moves[first].move->old_id, file_id_of(&st)))
		first++;
	if (first == holder->move_count)
		return;
	struct reader_move *move = holder->moves[first].move;
	struct fd_info info;
	int err = moves->reader_count == MAX_READERS ? -ENFILE : fd_info_read(task, fd, &info);
	if (err && err != -EBADF)
		reader_move_report(move, task->process, err);
	if (err || (info.flags & (O_ACCMODE | O_PATH)) != O_RDONLY)
		return;
	if (move->old_fd < 0)
		open_old_file(move, task, fd);
	struct reader *reader = NEW(struct reader);
	*reader = (struct reader){holder, task->process->has_several_tables ? task->tid : 0, fd,
				  .position = info.position};
	DL_APPEND(move->readers, reader);
	moves->reader_count++;
}

void reader_free(struct reader_move *move, struct reader *reader)
{
	moves_of(reader->holder->process->sandbox)->reader_count--;
	DL_DELETE(move->readers, reader);
	description_drop(reader->description, move);
	free(reader);
}

struct task *reader_task(const struct reader *reader)
{
	const struct process *process = reader->holder->process;
	return reader->table ? task_find(process->sandbox, reader->table) : process_any_task(process);
}

bool reader_is_of(const struct reader *reader, const struct task *task)
{
	return reader->holder->process == task->process && (!reader->table || reader->table == task->tid);
}

static int survey_descriptor(struct task *task, int fd, void *context)
{
	const struct holder *holder = context;
	reader_add(task, fd, holder->surveyed);
	return 0;
}

void holder_survey(struct holder *holder)
{
	if (holder->surveyed == holder->move_count)
		return;
	int err = visit_descriptors_of(holder->process, survey_descriptor, holder);
	if (err)
		reader_move_report(holder->moves[holder->surveyed].move, holder->process, err);
	holder->surveyed = holder->move_count;
}
