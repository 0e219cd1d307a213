/*
 * How a process becomes a child's init. The move is made at the exec event: by then the kernel has given the
 * process one thread, memory of its own and its own table of descriptors, and none of its code has run.
 */
#include <sys/sysmacros.h>

#include "base/message.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/exec/arguments.h"
#include "emulation/exec/exec.h"
#include "emulation/exec/swaps.h"
#include "emulation/limits/limits.h"
#include "supervisor/nesting/child_parts.h"
#include "supervisor/trap/ptrace/delivery_socket.h"
#include "supervisor/trap/tracee.h"
#include "vfs/fs/devices/devices.h"

static bool awaits_init(const struct sandbox *child)
{
	return !child->init_pid && !child->ended;
}

static struct sandbox *child_to_enter(const struct call *call)
{
	struct sandbox *child = sandbox_of(call)->children;
	struct descriptor file;
	if (!child || descriptor_find(call->task, arg_int(call, 0), &file))
		return NULL;
	while (child && !(awaits_init(child) && same_file(child->loader.id, file_id_of(&file.host))))
		child = child->next;
	return child;
}

/* So that /dev/tty and ttyname() work. The child gets no other pty of the parent's. */
static int take_terminal(struct sandbox *child, const struct stat *st)
{
	struct vfs *vfs = &child->vfs;
	struct vfs_walk walk = {
		.user = &(struct vfs_user){.privileged = true}, .root = vfs->root, .start = vfs->root};
	struct vfs_node *node;
	return terminal_share(&child->parent->vfs, vfs, st->st_rdev)
		       ?: vfs_walk(&walk, short_printf("/dev/pts/%u", minor(st->st_rdev)).text, false, &node)
		       ?: guest_file_add_node(child, file_id_of(st), node);
}

struct entry {
	struct task *task;
	struct sandbox *child;
};

/* Without a record, a pipe that the parent may only read would pass for the child's own, to reopen at will.
 */
static int take_stream(const struct entry *entry, int fd)
{
	struct descriptor stream;
	int flags = descriptor_find(entry->task, fd, &stream) ?: descriptor_flags(entry->task, fd);
	if (flags < 0)
		return flags;
	mode_t type = stream.host.st_mode & S_IFMT;
	bool is_placeholder =
		stream.file && (stream.file->kind->is_placeholder || stream.file->kind->backing_fd);
	bool is_plain_input =
		type == S_IFREG && (flags & O_ACCMODE) == O_RDONLY && !entry->child->relays_files;
	if (is_placeholder || !(type == S_IFIFO || type == S_IFCHR || is_plain_input))
		return -EBADF;
	if (type == S_IFCHR && major(stream.host.st_rdev) == PTS_MAJOR)
		return take_terminal(entry->child, &stream.host);
	/* Anything else that is a device but not one of the memory devices could be a pty's master. */
	if (type == S_IFCHR && major(stream.host.st_rdev) != 1)
		return -EBADF;
	AUTO_CLOSE int handle = descriptor_reopen(entry->task, fd, file_id_of(&stream.host), O_PATH);
	if (handle >= 0 && type == S_IFREG && may_be_memory(handle))
		return -EBADF;
	return handle < 0 ? handle : guest_file_add_inherited(entry->child, handle, flags & O_ACCMODE);
}

/* It was renewed at the call, but another thread may have forked since, or put the old one back. */
static bool has_delivery_socket_to_itself(struct task *task)
{
	const struct process_delivery *own = process_delivery(task->process);
	struct stat held;
	return own->delivery->references == 1 && descriptor_host_stat(task, own->number, &held) == 0 &&
	       same_file(file_id_of(&held), own->delivery->id);
}

static int take_descriptor(const struct dirent64 *name, void *context)
{
	const struct entry *entry = context;
	uint64_t fd;
	if (!parse_decimal(name->d_name, INT_MAX, &fd))
		return -EBADF;
	if (is_delivery_socket(entry->task, (int)fd))
		return has_delivery_socket_to_itself(entry->task) ? 0 : -EBADF;
	return fd <= STDERR_FILENO ? take_stream(entry, (int)fd) : -EBADF;
}

static struct task *move_into_child(struct task *task, struct sandbox *child)
{
	if (!awaits_init(child))
		return NULL;
	MESSAGES_TO(child->messages);
	const pid_t pid = task->tid;
	int folder = task_fd_folder(task);
	int err = folder < 0 ? folder : visit_folder(folder, take_descriptor, &(struct entry){task, child});
	if (err)
		report_error("a sandbox can inherit only stdin, stdout and stderr, as pipes, a terminal or a "
			     "file to read");
	else if ((err = limits_confine(child, pid)))
		report_errno(err, "cannot set the command's limits");
	if (err) {
		sandbox_end(child, EXIT_TRAPBOX_ERROR);
		return NULL;
	}
	const bool chose_batch_policy = task->chose_batch_policy;
	struct job *job = task->process->job;
	struct delivery_socket *delivery = delivery_socket_share(process_delivery(task->process)->delivery);
	const int delivery_socket_number = process_delivery(task->process)->number;
	const struct shown_rlimits rlimits = task->process->rlimits;
	const bool may_swap_execs = process_exec(task->process)->may_swap;
	const enum tracee_state stop = tracee_of(task)->state;
	task_move_out(task);
	child->init_pid = pid;
	struct task *init =
		task_new_first(child, pid, child_of(child)->first_folder, child_of(child)->request->umask);
	init->chose_batch_policy = chose_batch_policy;
	tracee_of(init)->state = stop;
	init->process->job = job;
	process_delivery(init->process)->delivery = delivery;
	process_delivery(init->process)->number = delivery_socket_number;
	init->process->rlimits = rlimits;
	process_exec(init->process)->may_swap = may_swap_execs;
	return init;
}

static struct short_text loader_path(int fd)
{
	return short_printf("/proc/thread-self/fd/%d", fd);
}

static struct task *complete_entry(struct task *task)
{
	struct sandbox *child = nest_find_child(task->sandbox, entering_of(task)->number);
	/* The child may have gone since the call. */
	int err = child ? exec_check_loader(task, child->loader.id, loader_path(entering_of(task)->loader_fd))
			: -ESRCH;
	return (err ? NULL : move_into_child(task, child)) ?: exec_stop_image(task, err ?: -ESRCH);
}

/* As in any exec, whatever a swap makes of it is caught afterwards. */
struct verdict enter_child(struct call *call)
{
	const struct sandbox *child = child_to_enter(call);
	if (!child)
		return reply_error(-ESRCH);
	struct task *task = call->task;
	size_t first_size;
	uint64_t path = call->args[1];
	int err = check_exec_arguments(call, call->args[2], call->args[3], NAME_MAX, &first_size);
	/* In a session of its own it shares no process group with the parent. */
	if (err || getsid(task->tid) != task->process->pid)
		return reply_error(err ?: -EPERM);
	/* With the parent's delivery socket, the child could take descriptors that are meant for the parent.
	 */
	err = delivery_socket_renew(call);
	/* Only now, since that uses the same room below the stack. */
	err = err ?: exec_place_path(call, loader_path(arg_int(call, 0)).text, &path);
	if (err)
		return reply_error(err);
	entering_of(task)->number = child->number;
	entering_of(task)->loader_fd = arg_int(call, 0);
	return exec_continue(call, path, complete_entry);
}
