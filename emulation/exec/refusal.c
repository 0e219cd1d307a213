#include "emulation/exec/refusal.h"

#include "emulation/core/events.h"

int refuse_program(const struct task *task, struct vfs_node *node, int err, const char *why)
{
	AUTO_BUFFER struct buffer path = {0};
	if (node->parent)
		vfs_path(node, &path);
	const struct event event = {
		.kind = EVENT_EXEC,
		.pid = task->process->pid,
		.target = buffer_text(&path),
		.denied = true,
		.why = why,
		.node = node,
		.error = err,
	};
	event_tell(task->sandbox, &event);
	return err;
}

static const char *name_of_machine(unsigned machine, bool is_32_bit)
{
	switch (machine) {
	case EM_X86_64:
		return is_32_bit ? "x32" : "x86-64";
	case EM_386:
		return "32-bit x86";
	case EM_AARCH64:
		return is_32_bit ? "Arm's ILP32" : "64-bit Arm";
	case EM_ARM:
		return "32-bit Arm";
	default:
		return "another CPU";
	}
}

int check_architecture(const struct task *task, struct vfs_node *node, const struct file_head *head)
{
	const Elf64_Ehdr *file = (const Elf64_Ehdr *)head->bytes;
	/* Linux goes by the size of a program header, and not by the class. */
	const bool is_32_bit =
		file->e_ident[EI_CLASS] == ELFCLASS32 && file->e_phentsize != sizeof(Elf64_Phdr);
	if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
	    (file->e_machine == NATIVE_ELF_MACHINE && !is_32_bit))
		return 0;
	AUTO_FREE char *why = xprintf("it is built for %s, and only programs for %s run here",
				      name_of_machine(file->e_machine, is_32_bit),
				      name_of_machine(NATIVE_ELF_MACHINE, false));
	return refuse_program(task, node, -ENOEXEC, why);
}
