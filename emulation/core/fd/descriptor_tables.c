#include "emulation/core/fd/descriptor_tables.h"

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/host_task.h"
#include "emulation/core/sandbox.h"

struct table_visit {
	struct task *task;
	descriptor_visitor *visit;
	void *context;
	bool found_any;
};

static int visit_entry(const struct dirent64 *entry, void *context)
{
	struct table_visit *table = context;
	uint64_t fd;
	if (!parse_decimal(entry->d_name, INT_MAX, &fd))
		return 0;
	table->found_any = true;
	return table->visit(table->task, (int)fd, table->context);
}

static int visit_process(struct process *process, bool every_thread, descriptor_visitor *visit, void *context)
{
	for (struct task *task = process->threads; task; task = task->next_thread) {
		struct table_visit table = {task, visit, context, false};
		int folder = task_fd_folder(task);
		int err = folder < 0 ? folder : visit_folder(folder, visit_entry, &table);
		if (err && !means_task_is_leaving(err))
			return err;
		/* A thread that is on its way out has no descriptors left to show. */
		if (!err && table.found_any && !every_thread && !process->has_several_tables)
			break;
	}
	return 0;
}

static int visit_tables(struct sandbox *sandbox, bool every_thread, descriptor_visitor *visit, void *context)
{
	FOR_EACH_PROCESS(process, sandbox) {
		int err = visit_process(process, every_thread, visit, context);
		if (err)
			return err;
	}
	return 0;
}

int visit_descriptors_of(struct process *process, descriptor_visitor *visit, void *context)
{
	return visit_process(process, false, visit, context);
}

int visit_descriptors(struct sandbox *sandbox, descriptor_visitor *visit, void *context)
{
	return visit_tables(sandbox, false, visit, context);
}

int visit_descriptors_of_every_thread(struct sandbox *sandbox, descriptor_visitor *visit, void *context)
{
	return visit_tables(sandbox, true, visit, context);
}
