/*
 * Every exec in the sandbox starts this, in place of a program that the host may not have. It asks the
 * supervisor for the real program, maps it, and builds the stack that the kernel would have.
 */
#include <linux/mman.h>
#include <linux/prctl.h>

#include "guest/shared_state.h"

#define RANDOM_BYTES 16
#define PLATFORM_BYTES 16
#define USUAL_PLAN_BYTES 1024

struct start {
	long count;
	char **arguments, **environment;
	Elf64_auxv_t *auxiliary;
	size_t vector_bytes; /* from argc to the end of the auxiliary vector */
};

static struct start read_start(long *stack)
{
	struct start start = {.count = stack[0], .arguments = (char **)(stack + 1)};
	char **end = start.environment = start.arguments + start.count + 1;
	while (*end)
		end++;
	Elf64_auxv_t *item = start.auxiliary = (Elf64_auxv_t *)(end + 1);
	while (item->a_type != AT_NULL)
		item++;
	start.vector_bytes = (char *)(item + 1) - (char *)stack;
	return start;
}

static void *auxiliary_pointer(const struct start *start, unsigned long type)
{
	const Elf64_auxv_t *item = start->auxiliary;
	while (item->a_type != type && item->a_type != AT_NULL)
		item++;
	return (void *)item->a_un.a_val;
}

static unsigned long page_bytes(const struct start *start)
{
	return (unsigned long)auxiliary_pointer(start, AT_PAGESZ);
}

static void set_auxiliary(const struct start *start, unsigned long type, unsigned long value)
{
	for (Elf64_auxv_t *item = start->auxiliary; item->a_type != AT_NULL; item++)
		if (item->a_type == type)
			item->a_un.a_val = value;
}

/* It is too late for exec to fail, and Linux too ends such a process with SIGSEGV. */
static long or_die(long result)
{
	if (result < 0)
		*(volatile char *)LOADER_PATH = 0;
	return result;
}

static bool fetch_plan_by_channel(struct plan_header *plan, size_t room)
{
	struct channel_rights rights = {.fds = {-1, -1, -1}};
	uint64_t mark = channel_mark();
	if (!mark ||
	    SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_PLAN, plan, LOADER_PATH, mark, room) != CHANNEL_SENT)
		return false;
	channel_receive(&rights, true);
	const int32_t *next = rights.fds;
	plan->program.fd = *next++;
	plan->interpreter.fd = plan->interpreter.type ? *next++ : -1;
	plan->shared_fd = plan->shared_fd >= 0 ? *next++ : -1;
	/* By its length, since gVisor pads a message that it has cut short. */
	const int32_t *end = (const int32_t *)((const char *)&rights + rights.length);
	for (const int32_t *fd = rights.fds; end < next && fd < end; fd++)
		SYSCALL(close, *fd);
	return end >= next;
}

/* Gives 0, or the room that it needs. */
static long fetch_plan(struct plan_header *plan, size_t room)
{
	if (fetch_plan_by_channel(plan, room))
		return 0;
	return or_die(SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_PLAN, plan, LOADER_PATH, 0, room));
}

static void prepare_fast_path(int marks_fd)
{
	const int protection = PROT_READ | PROT_WRITE;
	if (has_fast_path())
		or_die(SYSCALL(mmap, own_state(), PRIVATE_OFFSET, protection,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	if (marks_fd < 0)
		return;
	own_state()->has_marks = SYSCALL(mmap, marks(), sizeof(struct marks), protection,
					 MAP_SHARED | MAP_FIXED, marks_fd, 0) > 0;
	SYSCALL(close, marks_fd);
}

/* Returns the address at which to start. */
static unsigned long map_program(const struct plan_header *plan, const struct start *start)
{
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(plan + 1);
	const unsigned long page = page_bytes(start);
	unsigned long bias = or_die(map_image(&plan->program, segments, page)), interpreter_bias = 0;
	if (plan->interpreter.type)
		interpreter_bias =
			or_die(map_image(&plan->interpreter, segments + plan->program.segment_count, page));
	set_auxiliary(start, AT_PHDR, bias + plan->headers_address);
	set_auxiliary(start, AT_PHNUM, plan->header_count);
	set_auxiliary(start, AT_ENTRY, bias + plan->program.entry);
	set_auxiliary(start, AT_BASE, interpreter_bias);
	set_auxiliary(start, AT_UID, plan->uid);
	set_auxiliary(start, AT_EUID, plan->effective_uid);
	set_auxiliary(start, AT_GID, plan->gid);
	set_auxiliary(start, AT_EGID, plan->effective_gid);
	set_auxiliary(start, AT_SECURE, plan->uid != plan->effective_uid || plan->gid != plan->effective_gid);
	if (plan->executable_stack) {
		unsigned long top = (unsigned long)auxiliary_pointer(start, AT_EXECFN) & ~(page - 1);
		SYSCALL(mprotect, top, page, PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN);
	}
	SYSCALL(prctl, PR_SET_NAME, plan->task_name);
	return plan->interpreter.type ? interpreter_bias + plan->interpreter.entry
				      : bias + plan->program.entry;
}

/* Programs that retitle themselves count on the strings being adjacent, so these go just before the second.
 */
static void put_new_arguments(char **slots, unsigned count, const char *strings, size_t size, char *end)
{
	char *next = memcpy(end - size, strings, size);
	for (unsigned i = 0; i < count; i++, next += text_length(next) + 1)
		slots[i] = next;
}

/* Gives where the vector now is. The strings stay, since the kernel reads them there for /proc. */
static long *move_stack(long *stack, size_t size, char *end, size_t page, bool is_executable)
{
	const size_t room = (size + 2 * page) & ~(page - 1);
	if (!end || SYSCALL(mmap, end - room, room, PROT_READ | PROT_WRITE | (is_executable ? PROT_EXEC : 0),
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_FIXED_NOREPLACE, -1, 0) < 0)
		return stack;
	return memcpy(end - ((size + 15) & ~(size_t)15), stack, size);
}

/* The new stack is built in this frame, clear of all that the new arguments may overwrite. */
static __attribute__((noinline)) _Noreturn void load(struct start start, struct plan_header *plan)
{
	prepare_fast_path(plan->shared_fd);
	unsigned long entry = map_program(plan, &start);
	unsigned segment_count = plan->program.segment_count + plan->interpreter.segment_count;
	const char *strings = (const char *)((const Elf64_Phdr *)(plan + 1) + segment_count);
	size_t name_size = text_length(strings) + 1;
	char random[RANDOM_BYTES], platform[PLATFORM_BYTES];
	set_auxiliary(&start, AT_EXECFN, (unsigned long)strings);
	set_auxiliary(&start, AT_RANDOM,
		      (unsigned long)memcpy(random, auxiliary_pointer(&start, AT_RANDOM), sizeof(random)));
	const char *own_platform = auxiliary_pointer(&start, AT_PLATFORM); /* gVisor gives none */
	if (own_platform)
		set_auxiliary(&start, AT_PLATFORM,
			      (unsigned long)memcpy(platform, own_platform, sizeof(platform)));
	char *stack_end = auxiliary_pointer(&start, AT_STACK_END);
	const size_t auxiliary_bytes =
		(char *)(start.arguments - 1) + start.vector_bytes - (char *)start.auxiliary;
	const void *auxiliary = memcpy(__builtin_alloca(auxiliary_bytes), start.auxiliary, auxiliary_bytes);
	unsigned added = plan->new_argument_count ? plan->new_argument_count - 1 : 0;
	long *stack = __builtin_alloca_with_align(start.vector_bytes + added * sizeof(long), 128);
	stack[0] = start.count + added;
	memcpy(stack + 1 + added, start.arguments, start.vector_bytes - sizeof(long));
	if (plan->new_argument_count)
		put_new_arguments((char **)(stack + 1), plan->new_argument_count, strings + name_size,
				  plan->string_bytes - name_size,
				  start.arguments[0] + text_length(start.arguments[0]) + 1);
	stack = move_stack(stack, start.vector_bytes + added * sizeof(long), stack_end, page_bytes(&start),
			   plan->executable_stack);
	__atomic_store_n(&plan->auxiliary, (uint64_t)auxiliary, __ATOMIC_RELEASE);
	if (plan->tells_of_start)
		SYSCALL(gettid, GETTID_TELLS_OF_START, entry, stack);
	enter_program(entry, stack);
}

void loader_main(long *stack)
{
	struct start start = read_start(stack);
	if (!text_after(auxiliary_pointer(&start, AT_EXECFN), LOADER_PATH))
		init_main(start.arguments, start.environment);
	/* The program never gets this part of its stack back, and RLIMIT_STACK may be small. */
	for (size_t room = USUAL_PLAN_BYTES;;) {
		struct plan_header *plan = memset(__builtin_alloca(room), 0, sizeof(*plan));
		room = fetch_plan(plan, room);
		if (!room)
			load(start, plan);
	}
}
