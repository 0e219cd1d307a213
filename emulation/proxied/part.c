/* Where proxied I/O meets the rest. Each hook does nothing unless the mode is on. */
#include "emulation/core/table.h"
#include "emulation/exec/elf.h"
#include "emulation/proxied/file.h"
#include "emulation/readers/readers.h"

#define PROXIED_TRAP(name, rules) [__NR_##name] = proxied_##name,
#define PROXIED_TRACE(name) [__NR_##name] = proxied_##name,

static call_handler *const handlers[ROW_LIMIT] = {
#include "emulation/proxied/syscalls.def"
};

static void inherit(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (parent)
		proxied_process(task->process)->output_writes =
			proxied_process(parent->process)->output_writes;
}

static void tidy(struct sandbox *sandbox)
{
	if (proxied_io_of(sandbox))
		proxied_io_tidy(sandbox);
}

static bool intercept(struct call *call)
{
	struct verdict verdict;
	if (!proxied_io_of(sandbox_of(call)) || !proxied_io_guard_output(call, &verdict))
		return false;
	call_answer(call, verdict);
	return true;
}

static bool serve(struct call *call, struct verdict *verdict)
{
	if (!proxied_io_of(sandbox_of(call)) || (unsigned)call->number >= SYSCALL_LIMIT ||
	    !handlers[call->number])
		return false;
	*verdict = handlers[call->number](call);
	return true;
}

static bool give(const struct call *call, struct vfs_node *node, struct vfs_opened opened, int flags, int *fd)
{
	if (!proxied_io_applies(sandbox_of(call), node))
		return false;
	*fd = proxied_io_open(sandbox_of(call), node, opened, flags);
	return true;
}

static bool open_locks(struct sandbox *sandbox, struct vfs_opened opened, int *fd)
{
	if (proxied_io_of(sandbox))
		*fd = proxied_io_open_locks(sandbox, opened);
	return proxied_io_of(sandbox);
}

static bool follow(struct sandbox *sandbox, struct vfs_node *node, struct file_id old)
{
	if (!proxied_io_of(sandbox))
		return false;
	struct guest_file *file = proxied_io_find_read_file(sandbox, old);
	struct vfs_node *seen = readers_affected_node(file, node);
	struct vfs_opened opened;
	int err = seen ? readers_open_new_file(node, &opened) ?: proxied_io_exchange_file(file, seen, opened)
		       : 0;
	if (err)
		readers_report_failure(seen, err);
	return true;
}

static bool find_writer(const struct sandbox *sandbox, struct file_id id, bool *has_writer)
{
	*has_writer = proxied_io_of(sandbox) && proxied_io_has_writer(sandbox, id);
	return proxied_io_of(sandbox);
}

static bool map_program(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened,
			struct elf_image *image)
{
	if (!proxied_io_applies(sandbox, node))
		return false;
	image->planned.fd = proxied_io_open_to_map(sandbox, node, opened);
	return true;
}

struct part proxied_part = {
	.process_bytes = sizeof(struct proxied_process),
	.hooks.sandbox_idle = proxied_io_drop_caches,
	.hooks.sandbox_destroy = proxied_io_destroy,
	.hooks.request_begin = tidy,
	.hooks.write_back = proxied_io_write_back,
	.hooks.guest_memory = proxied_io_stray_bytes,
	.hooks.task_birth = inherit,
	.hooks.call_intercept = intercept,
	.hooks.serve_instead = serve,
	.hooks.fd_sent = proxied_io_note_sent,
	.hooks.fd_offset_instead = proxied_io_find_offset,
	.hooks.fds_closed = proxied_io_note_closes,
	.hooks.file_give_instead = give,
	.hooks.file_locks_instead = open_locks,
	.hooks.file_follow_instead = follow,
	.hooks.file_set_times = proxied_io_write_back_node,
	.hooks.file_truncated = proxied_io_note_truncation,
	.hooks.program_has_writer_instead = find_writer,
	.hooks.program_map_instead = map_program,
};
