#include "emulation/exec/plan.h"

#include <linux/magic.h>

#include "emulation/core/paths.h"
#include "emulation/core/sandbox.h"
#include "emulation/exec/noexec.h"
#include "emulation/exec/refusal.h"

void load_plan_free(struct load_plan *plan)
{
	if (!plan)
		return;
	vfs_release(plan->node);
	close_fd(&plan->program.planned.fd);
	close_fd(&plan->interpreter.planned.fd);
	buffer_free(&plan->file_name);
	buffer_free(&plan->new_arguments);
	free(plan);
}

/* Elsewhere, as on NFS, a lease can be refused for other reasons. */
static bool has_local_leases(int fd)
{
	struct statfs st;
	return fstatfs(fd, &st) == 0 && (st.f_type == EXT4_SUPER_MAGIC || st.f_type == XFS_SUPER_MAGIC ||
					 st.f_type == BTRFS_SUPER_MAGIC || st.f_type == TMPFS_MAGIC ||
					 st.f_type == OVERLAYFS_SUPER_MAGIC);
}

/* The kernel refuses a read lease on a file that is open for writing. */
static bool is_open_for_writing(const struct sandbox *sandbox, struct vfs_opened opened)
{
	bool has_writer;
	if (ASK_HOOKS(program_has_writer_instead, sandbox, opened.id, &has_writer))
		return has_writer;
	return probe_lease(opened.fd, F_RDLCK) == -EAGAIN && has_local_leases(opened.fd);
}

/* Every file that an exec runs comes through here: scripts, their interpreters, and ld.so. */
static int open_to_execute(struct task *task, struct vfs_node *node, struct elf_image *image,
			   struct file_head *head)
{
	if (vfs_type(node) != S_IFREG)
		return vfs_type(node) == S_IFLNK ? -ELOOP : -EACCES;
	struct vfs_user user = task_user(task);
	struct vfs_opened opened;
	int err = vfs_permission(node, &user, X_OK);
	if (err)
		return err;
	close_fd(&image->planned.fd);
	image->is_rewritten = false;
	if (ASK_HOOKS(program_open_instead, task->sandbox, node, image))
		return file_head_read(image->planned.fd, head);
	err = vfs_open(node, O_RDONLY, &opened);
	if (err)
		return err;
	image->planned.fd = opened.fd;
	if (node->parent && !node->mount->read_only && is_open_for_writing(task->sandbox, opened))
		return -ETXTBSY;
	ASK_HOOKS(program_map_instead, task->sandbox, node, opened, image);
	return image->planned.fd < 0 ? image->planned.fd : file_head_read(image->planned.fd, head);
}

static void prepend_argument(struct load_plan *plan, const char *text)
{
	struct buffer joined = {0};
	buffer_add(&joined, text, strlen(text) + 1);
	buffer_add(&joined, buffer_text(&plan->new_arguments), plan->new_arguments.length);
	buffer_free(&plan->new_arguments);
	plan->new_arguments = joined;
	plan->new_argument_count++;
}

static int enter_script(struct task *task, struct load_plan *plan, struct file_head *head,
			struct vfs_node **node)
{
	const char *interpreter, *argument;
	int err = script_parse(head, &interpreter, &argument);
	if (err)
		return err;
	if (!plan->new_argument_count)
		prepend_argument(plan, plan->file_name.data);
	if (argument)
		prepend_argument(plan, argument);
	prepend_argument(plan, interpreter);
	return resolve_copied(task, AT_FDCWD, interpreter, 0, node);
}

static int add_elf_interpreter(struct task *task, struct load_plan *plan, const char *path)
{
	struct vfs_node *node;
	struct file_head head;
	int err = resolve_copied(task, AT_FDCWD, path, 0, &node)
			  ?: open_to_execute(task, node, &plan->interpreter, &head);
	if (err)
		return err;
	if (head.length < sizeof(Elf64_Ehdr))
		return -EIO;
	return elf_parse(&head, &plan->interpreter, NULL) ? -ELIBBAD
							  : noexec_check_program(task, node, head.fd);
}

static int fill_plan(struct task *task, struct load_plan *plan, struct vfs_node *node, bool name_is_lost)
{
	struct file_head head;
	int err = open_to_execute(task, node, &plan->program, &head);
	for (int depth = 0; !err && is_script(&head); depth++) {
		if (depth == MAX_SCRIPT_DEPTH || name_is_lost)
			return name_is_lost ? -ENOENT : -ELOOP;
		plan->chain[plan->chain_length++] = node;
		err = enter_script(task, plan, &head, &node)
			      ?: open_to_execute(task, node, &plan->program, &head);
	}
	char interpreter[PATH_MAX];
	err = err ?: check_architecture(task, node, &head) ?: elf_parse(&head, &plan->program, interpreter) ?: noexec_check_program(task, node, head.fd);
	err = err ?: (*interpreter ? add_elf_interpreter(task, plan, interpreter) : 0) ?: vfs_hold(node);
	if (!err)
		plan->node = plan->chain[plan->chain_length++] = node;
	return err;
}

int load_plan_make(struct task *task, struct vfs_node *node, const char *name, bool name_is_lost,
		   struct load_plan **plan)
{
	*plan = NEW(struct load_plan);
	(*plan)->program.planned.fd = (*plan)->interpreter.planned.fd = -1;
	buffer_add_text(&(*plan)->file_name, name);
	int err = fill_plan(task, *plan, node, name_is_lost);
	if (err)
		load_plan_free(TAKE(*plan));
	return err;
}
