/* Where the fast path meets the calls that trap. */
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "emulation/core/dispatch.h"
#include "emulation/core/fd/folders.h"
#include "emulation/exec/exec.h"
#include "emulation/exec/plan.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/open_ahead.h"

static void note_birth(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (!parent)
		return;
	fast_process(task->process)->has_queues = fast_process(parent->process)->has_queues;
	fast_process(task->process)->uses_channel = fast_process(parent->process)->uses_channel;
	fast_path_note_task(task);
}

static void note_new_program(struct task *task)
{
	fast_process(task->process)->awaits_libc =
		process_exec(task->process)->plan->interpreter.is_rewritten;
	fast_process(task->process)->has_asked_for_plan = false;
	fast_path_note_task(task);
}

static int note_fork(const struct call *call)
{
	open_ahead_note_fork(call);
	return 0;
}

/* A guest that lies about this only has its own filter judge the fast path's calls. */
static void note_filter(const struct call *call)
{
	if (call->args[3] != FILTER_FOR_CHILD)
		fast_path_turn_off(sandbox_of(call));
}

static struct verdict serve_marked_open(struct call *call)
{
	if (!channel_is_ready(call))
		return reply_result(CHANNEL_DECLINED);
	/* A false hint can only name another folder that this sandbox has open, and all its tasks have the
	 * same rights. */
	const struct open_folder *hinted = call->args[3] && !marked_open_has_effects(call)
						   ? folder_by_inode(sandbox_of(call), call->args[3])
						   : NULL;
	call->known_folder = hinted ? hinted->file.node : NULL;
	return dispatch_by_table(call);
}

/* What the descriptor channel brings is lost if there is no number for it, so the plan stays for the loader
 * to ask again. */
static bool serve_plan(const struct call *call, struct verdict *verdict)
{
	if (plan_request_check(call))
		return false;
	const bool by_channel = call_asks_for_channel(call), is_ready = by_channel && channel_is_ready(call);
	if (!fast_process(call->task->process)->has_asked_for_plan)
		open_ahead_note_start(call);
	const struct load_plan *plan = process_exec(call->task->process)->plan;
	const int fds[] = {plan->program.planned.fd, plan->interpreter.planned.fd};
	*verdict = reply_result(!is_ready ? CHANNEL_DECLINED
					  : plan_request_write(call) ?: channel_send(call, fds, plan->interpreter.planned.type ? 2 : 1));
	return by_channel;
}

static bool serve(struct call *call, struct verdict *verdict)
{
	if ((call->number == SYS_recvmsg && (arg_int(call, 2) & MSG_PEEK)) ||
	    (call->number == SYS_recvmmsg && (arg_int(call, 3) & MSG_PEEK)))
		open_ahead_note_peek(sandbox_of(call));
	if (call->number != SYS_prctl && call_asks_for_channel(call))
		*verdict = serve_marked_open(call);
	else if (!is_guest_request(call, REQUEST_PLAN) || !serve_plan(call, verdict))
		return false;
	call->comes_again = verdict->kind == VERDICT_RESULT && verdict->value == CHANNEL_DECLINED;
	return true;
}

static void end_call(const struct call *call, struct verdict verdict UNUSED)
{
	fast_path_note_task(call->task);
	predictor_go_on(call->task);
}

static bool is_hidden(const struct task *task, int fd, const struct stat *st)
{
	return is_hidden_number(fd) && (!st || is_hidden_socket(task->sandbox, fd, st));
}

static bool reply_by_channel(const struct call *call, int fd, bool close_on_exec, struct verdict *verdict)
{
	if (!call_asks_for_channel(call))
		return false;
	int result = channel_send(call, &fd, 1);
	if (result != CHANNEL_SENT && marked_open_has_effects(call)) {
		const int number = call_install_fd(call, fd, close_on_exec);
		result = number < 0 ? number : CHANNEL_INSTALLED + number;
	}
	*verdict = reply_result(result);
	return true;
}

static bool withdraw_file(const struct task *task, struct file_id id, bool was_last_answer)
{
	if (was_last_answer)
		channel_recall(task);
	return open_ahead_withdraw(task, id);
}

static int note_open(const struct call *call, struct vfs_node *node, const char *path, int flags)
{
	/* That is how a walk of a deep tree finds its way back. */
	if (!streq(path, ".."))
		open_ahead_note_open(call, node, flags);
	const mode_t type = vfs_type(node);
	const bool is_plain_device =
		type == S_IFCHR && node->parent && major(node->attr->st_rdev) == MEM_MAJOR;
	/* Opening the rest may wait, or has effects of its own. */
	return type == S_IFREG || type == S_IFDIR || is_plain_device || !call_asks_for_channel(call)
		       ? 0
		       : CHANNEL_DECLINED;
}

static bool give_library(const struct call *call, struct vfs_node *node, struct vfs_opened opened, int flags,
			 int *fd)
{
	*fd = fast_path_open_library(call, node, &opened, flags);
	if (*fd >= 0)
		close(opened.fd);
	return *fd >= 0;
}

static void note_open_folder(struct task *task, struct open_folder *folder, int flags)
{
	if (fast_process(task->process)->uses_channel)
		fast_path_offer_listing(task, folder, flags);
}

static bool use_copy(struct elf_image *image, int fd)
{
	if (fd < 0)
		return false;
	close_fd(&image->planned.fd);
	image->planned.fd = fd;
	return image->is_rewritten = true;
}

static bool open_known_interpreter(struct sandbox *sandbox, const struct vfs_node *node,
				   struct elf_image *image)
{
	return use_copy(image, fast_path_open_known_interpreter(sandbox, node));
}

static bool map_interpreter(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened,
			    struct elf_image *image)
{
	return use_copy(image, fast_path_open_interpreter(sandbox, node, &opened));
}

struct part fast_path_part = {
	.sandbox_bytes = sizeof(struct fast_path_setting),
	.process_bytes = sizeof(struct fast_process),
	.hooks.sandbox_destroy = fast_path_destroy,
	.hooks.request_begin = open_queues_tell_taken,
	.hooks.task_may_fork = note_fork,
	.hooks.task_birth = note_birth,
	.hooks.task_moved = fast_path_note_task,
	.hooks.task_adds_filter = note_filter,
	.hooks.task_new_program = note_new_program,
	.hooks.task_losing_id = fast_path_forget_task,
	.hooks.leave_own_code = leave_fast_path,
	.hooks.serve_instead = serve,
	.hooks.call_end = end_call,
	.hooks.fd_is_hidden = is_hidden,
	.hooks.fd_to_give_up = find_hidden_socket,
	.hooks.fd_reply_instead = reply_by_channel,
	.hooks.fd_is_on_its_way = channel_has_unread,
	.hooks.visit_files_ahead = open_queue_visit,
	.hooks.withdraw_file = withdraw_file,
	.hooks.record_changed = fast_path_note_file,
	.hooks.record_removed = fast_path_forget_file,
	.hooks.streams_changed = fast_path_note_stream_files,
	.hooks.file_stat = fast_path_note_stat,
	.hooks.file_open = note_open,
	.hooks.file_give_instead = give_library,
	.hooks.folder_opened = note_open_folder,
	.hooks.folder_listed = fast_path_note_listing,
	.hooks.program_open_instead = open_known_interpreter,
	.hooks.program_map_instead = map_interpreter,
};
