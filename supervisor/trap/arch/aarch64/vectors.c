#include <elf.h>

#include "supervisor/trap/tracee.h"

#define NT_ARM_STREAMING_SVE 0x40b
/* From asm/ptrace.h, which does not go with libc's headers. */
#define HAS_WHOLE_VECTORS 1
struct vectors_header {
	uint32_t size, max_size;
	uint16_t length, max_length, flags, reserved;
};

static bool save_set(const struct task *task, unsigned type, struct vectors *saved)
{
	struct iovec bytes = {saved->bytes, sizeof(saved->bytes)};
	const struct vectors_header *header = (const void *)saved->bytes;
	if (register_set_get(task->tid, type, &bytes) || !(header->flags & HAS_WHOLE_VECTORS) ||
	    bytes.iov_len <= sizeof(*header))
		return false;
	saved->type = type;
	saved->size = bytes.iov_len;
	return true;
}

void vectors_save(const struct task *task, struct vectors *saved)
{
	if (!save_set(task, NT_ARM_STREAMING_SVE, saved))
		save_set(task, NT_ARM_SVE, saved);
}

void vectors_restore(const struct task *task, struct vectors *saved)
{
	if (saved->type)
		register_set_set(task->tid, saved->type, &(struct iovec){saved->bytes, saved->size});
}
