/* Where the fast path meets the calls that trap. */
#include <linux/major.h>
#include <sys/sysmacros.h>

#include "emulation/core/dispatch.h"
#include "emulation/core/fd/folders.h"
#include "emulation/core/postponed.h"
#include "emulation/exec/exec.h"
#include "emulation/exec/plan.h"
#include "emulation/exec/refusal.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/fast_path.h"
#include "emulation/measure/stats.h"

static void note_birth(struct task *parent, struct task *task, uint64_t clone_flags)
{
	fast_path_note_seen(task);
	if (!parent)
		return;
	if (parent->process != task->process) {
		*fast_process(task->process) = *fast_process(parent->process);
		lockers_note_birth(parent, task, clone_flags);
	}
	fast_path_note_task(task);
}

static void note_new_program(struct task *task)
{
	*fast_process(task->process) = (struct fast_process){
		.awaits_libc = process_exec(task->process)->plan->interpreter.is_rewritten,
		.has_record_locks = fast_process(task->process)->has_record_locks};
	fast_path_note_task(task);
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
	const uint64_t inode = call->args[3] >> HINT_FOLDER_SHIFT;
	const struct open_folder *hinted = inode ? folder_by_inode(sandbox_of(call), inode) : NULL;
	call->has_free_descriptor = call->args[3] & HINT_HAS_FREE_DESCRIPTOR;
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
	const struct load_plan *plan = process_exec(call->task->process)->plan;
	int fds[CHANNEL_MAX_FDS] = {plan->program.planned.fd};
	size_t count = 1;
	if (plan->interpreter.planned.type)
		fds[count++] = plan->interpreter.planned.fd;
	if (sandbox_of(call)->loader.shared_fd >= 0)
		fds[count++] = sandbox_of(call)->loader.shared_fd;
	*verdict = reply_result(!is_ready ? CHANNEL_DECLINED
					  : plan_request_write(call) ?: channel_send(call, fds, count));
	return by_channel;
}

static bool may_move(const struct call *call)
{
	return approvals_have_been_left(sandbox_of(call));
}

static bool serve_move(struct call *call, struct verdict *verdict)
{
	if (call->number != SYS_rename && call->number != SYS_renameat && call->number != SYS_renameat2 &&
	    call->number != SYS_link && call->number != SYS_linkat)
		return false;
	*verdict = dispatch_by_table(call);
	call->comes_again = verdict->kind == VERDICT_RESULT && verdict->value == -ERESTART;
	if (call->comes_again)
		*verdict = call_postpone(call, may_move);
	return true;
}

static bool serve(struct call *call, struct verdict *verdict)
{
	if (is_guest_request(call, REQUEST_LISTING)) {
		*verdict = reply_result(listing_serve_request(call));
		return true;
	}
	if (call->number != SYS_prctl && call_asks_for_channel(call))
		*verdict = serve_marked_open(call);
	else if (!is_guest_request(call, REQUEST_PLAN) || !serve_plan(call, verdict))
		return serve_move(call, verdict) || lockers_hold_back(call, verdict);
	call->comes_again = verdict->kind == VERDICT_RESULT && verdict->value == CHANNEL_DECLINED;
	return true;
}

static void explain_trap(const struct call *call)
{
	const struct sandbox *sandbox = sandbox_of(call);
	const char *reason = !sandbox->vfs.cache ? "the fast path is off: by an option, for learn, or since "
						   "a process has added a seccomp filter"
			     : call->number == SYS_openat || call->number == SYS_open
				     ? obstacle_to_approvals(sandbox)
				     : NULL;
	if (reason && call->task->process->program && call_is_served(call->number))
		stats_note_unserved(call->task->process, reason);
}

static void end_call(const struct call *call, struct verdict verdict UNUSED)
{
	fast_path_note_task(call->task);
	fast_path_note_seen(call->task);
	if (stats_of(sandbox_of(call)))
		explain_trap(call);
	if (!sandbox_of(call)->vfs.cache)
		return;
	hot_sites_note_trap(call);
	prefetch_go_on(call->task);
}

static void note_stop(struct task *task)
{
	fast_path_note_seen(task);
	hot_sites_rewrite(task);
}

static void restore_code(struct task *task)
{
	struct fast_process *state = fast_process(task->process);
	/* The linker may have opened the copy of libc, and not have mapped it yet. */
	const bool lacks_libc =
		(state->libc_image & ~state->restored_images) && task->process->thread_count == 1;
	if ((state->is_inspected && !lacks_libc) || !fast_path_of(task->sandbox))
		return;
	/* So that none runs an instruction that is half written. */
	for (const struct task *other = task->process->threads; other; other = other->next_thread)
		if (other != task)
			THE_HOOK(interrupt, other);
	images_restore_sites(task);
	if (!state->is_inspected)
		hot_sites_restore(task);
	state->is_inspected = true;
	state->awaits_libc = false;
}

static void find_record(struct sandbox *sandbox, struct file_id id)
{
	if (sandbox->vfs.cache)
		approvals_find_record(&fast_path_of(sandbox)->approvals, id);
}

static bool is_sealed(const struct task *task, uint64_t address, uint64_t size)
{
	return fast_path_of(task->sandbox) && touches_table(address, size);
}

/* Or the loader would find out, when it is too late for the exec to fail. */
static int check_room_for_program(const struct call *call, const struct load_plan *plan)
{
	const struct elf_image *image = &plan->program;
	const Elf64_Phdr *last = &image->segments[image->planned.segment_count - 1];
	if (image->planned.type != ET_EXEC ||
	    !fast_path_lies_within(sandbox_of(call), image->segments->p_vaddr, last->p_vaddr + last->p_memsz))
		return 0;
	return refuse_program(call->task, plan->node, -ENOMEM,
			      "it needs addresses that only --no-fast-path leaves free");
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

static int note_open(const struct call *call, struct vfs_node *node, const char *path UNUSED, int flags)
{
	if (!opens_for_writing(flags))
		prefetch_note_use(call->task, node);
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
	.task_bytes = sizeof(struct fast_task),
	.hooks.sandbox_destroy = fast_path_destroy,
	.hooks.task_birth = note_birth,
	.hooks.task_moved = fast_path_note_task,
	.hooks.task_adds_filter = note_filter,
	.hooks.task_new_program = note_new_program,
	.hooks.task_stopped = note_stop,
	.hooks.task_inspected = restore_code,
	.hooks.memory_is_sealed = is_sealed,
	.hooks.task_losing_id = fast_path_forget_task,
	.hooks.leave_own_code = leave_fast_path,
	.hooks.serve_instead = serve,
	.hooks.call_end = end_call,
	.hooks.fd_is_hidden = is_hidden_socket,
	.hooks.fd_to_give_up = find_hidden_socket,
	.hooks.fd_reply_instead = reply_by_channel,
	.hooks.fd_is_on_its_way = channel_has_unread,
	.hooks.fd_recall = channel_recall,
	.hooks.record_missing = find_record,
	.hooks.record_changed = fast_path_note_file,
	.hooks.record_removed = fast_path_forget_file,
	.hooks.streams_changed = fast_path_note_stream_files,
	.hooks.file_stat = prefetch_note_use,
	.hooks.file_open = note_open,
	.hooks.file_give_instead = give_library,
	.hooks.folder_opened = listing_note_open,
	.hooks.folder_listed = prefetch_note_listing,
	.hooks.program_open_instead = open_known_interpreter,
	.hooks.program_map_instead = map_interpreter,
	.hooks.program_may_run = check_room_for_program,
};
