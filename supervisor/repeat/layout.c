/*
 * --seed: the same addresses in each run. Docker refuses ADDR_NO_RANDOMIZE, so each mapping is given a hint,
 * the heap is made of mappings, and the loader is told where to put the stack. The kernel takes a hint only
 * where there is room, so the guest's own choices always stand.
 */
#include <sys/mman.h>

#include "emulation/core/rewrite.h"
#include "emulation/measure/extra_traps.h"
#include "guest/protocol.h"
#include "supervisor/repeat/arch/addresses.h"
#include "supervisor/repeat/auxv.h"
#include "supervisor/repeat/repeat.h"

#define OWN_PLACE_FLAGS (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_BELOW_2G)

struct layout_setting {
	bool is_on;
};

/* In bytes. Other threads have a zone apart, since when they map depends on scheduling. */
struct layout {
	uint64_t used_by_first_thread, used_by_other_threads, heap;
};

SANDBOX_STATE(own_setting, layout_setting, layout_part)
PROCESS_STATE(layout_of, layout, layout_part)

static bool is_on(const struct sandbox *sandbox)
{
	return own_setting(sandbox_outermost(sandbox))->is_on;
}

void layout_start(struct sandbox *sandbox)
{
	own_setting(sandbox)->is_on = true;
	extra_stops_want(sandbox, (struct extra_stop){SYS_mmap, .test = {3, OWN_PLACE_FLAGS, 0}});
	extra_stops_want(sandbox, (struct extra_stop){.number = SYS_brk});
}

static void inherit(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (parent)
		*layout_of(task->process) = *layout_of(parent->process);
}

/* The seed's part has left a free item where the vDSO's was. */
static void prepare_program(struct task *task)
{
	*layout_of(task->process) = (struct layout){0};
	if (is_on(task->sandbox))
		auxv_replace(task, AT_IGNORE, (Elf64_auxv_t){AT_STACK_END, {STACK_END}});
}

/* The guest could give any hint itself. */
static void place_mapping(struct call *call)
{
	struct layout *layout = layout_of(call->task->process);
	const bool is_first = call->task->tid == call->task->process->pid;
	uint64_t *used = is_first ? &layout->used_by_first_thread : &layout->used_by_other_threads;
	if (!call->args[0] && call->args[1] <= ZONE_BYTES) {
		const uint64_t size = roundup(call->args[1], page_bytes());
		*used = *used + size <= ZONE_BYTES ? *used + size : size;
		call->args[0] = (is_first ? FIRST_THREAD_ZONE_END : OTHER_THREADS_ZONE_END) - *used;
	}
}

static void finish_brk(struct call *call, long *result, void *data UNUSED)
{
	struct layout *layout = layout_of(call->task->process);
	if (*result >= 0)
		layout->heap = call->args[0] - HEAP_START;
	*result = *result == -ERESTARTSYS ? -ERESTARTNOINTR : (long)(HEAP_START + layout->heap);
}

/* It could make either call itself, too. */
static struct verdict move_break(struct call *call)
{
	struct layout *layout = layout_of(call->task->process);
	const uint64_t wanted = call->args[0];
	if (wanted < HEAP_START || wanted > HEAP_END)
		return reply_result((long)(HEAP_START + layout->heap));
	const uint64_t end = roundup(HEAP_START + layout->heap, page_bytes()),
		       new_end = roundup(wanted, page_bytes());
	if (new_end == end) {
		layout->heap = wanted - HEAP_START;
		return reply_result((long)wanted);
	}
	if (new_end < end)
		reply_as(call, SYS_munmap, (uint64_t[6]){new_end, end - new_end});
	else
		reply_as(call, SYS_mmap,
			 (uint64_t[6]){end, new_end - end, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX});
	return reply_continue_then(call, finish_brk, NULL);
}

/* One that traps anyway has to come from the tracer, and then goes on to its handler. */
static bool intercept_trapped_mapping(struct call *call)
{
	if (call->args[0] || (call->args[3] & OWN_PLACE_FLAGS))
		return false;
	if (THE_HOOK(is_in_traced_call, call->task)) {
		place_mapping(call);
		return false;
	}
	call_answer(call, reply_retrace(call));
	return true;
}

static bool intercept(struct call *call)
{
	if ((call->number != SYS_mmap && call->number != SYS_brk) || !is_on(sandbox_of(call)))
		return false;
	if (!is_extra_stop(sandbox_of(call), call->number, call->args))
		return call->number == SYS_mmap && intercept_trapped_mapping(call);
	if (!THE_HOOK(is_in_traced_call, call->task))
		return false;
	if (call->number == SYS_mmap)
		place_mapping(call);
	call_answer(call, call->number == SYS_mmap ? reply_continue_at_once() : move_break(call));
	return true;
}

struct part layout_part = {
	.sandbox_bytes = sizeof(struct layout_setting),
	.process_bytes = sizeof(struct layout),
	.hooks.task_birth = inherit,
	.hooks.task_new_program = prepare_program,
	.hooks.call_intercept = intercept,
};
