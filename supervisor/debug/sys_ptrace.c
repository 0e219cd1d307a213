/* The requests of ptrace. Each is copied in, and made again by the supervisor from a list of its own. */
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/signals.h"
#include "emulation/exec/swaps.h"
#include "supervisor/debug/arch/registers.h"
#include "supervisor/debug/debuggee.h"
#include "supervisor/trap/tracer.h"

/* Not PTRACE_O_TRACESECCOMP: a call that traps to us would never come to such a stop. */
#define KNOWN_OPTIONS                                                                             \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL)
#define MAX_PEEKED_SIGNALS 256

static int give(const struct request *request, const void *bytes, size_t size)
{
	return guest_write(request->call, request->data, bytes, size);
}

static int take(const struct request *request, void *bytes, size_t size)
{
	return guest_read(request->call, request->data, bytes, size);
}

static int peek_memory(const struct request *request)
{
	uint64_t word;
	return debuggee_read(request->task, request->address, &word, sizeof(word)) == sizeof(word)
		       ? give(request, &word, sizeof(word))
		       : -EIO;
}

static int poke_memory(const struct request *request)
{
	const size_t size = sizeof(request->data);
	return debuggee_write(request->task, request->address, &request->data, size) == size ? 0 : -EIO;
}

int move_registers(const struct request *request, bool sets, uint64_t type, struct iovec *range)
{
	/* The kernel checks that it is a whole number of registers. */
	const size_t room = MIN(range->iov_len, MAX_REGISTER_SET_BYTES + range->iov_len % 16);
	AUTO_FREE void *bytes = xalloc(room + 1);
	struct iovec own = {bytes, room};
	int err = shown_set_get(request->task, (unsigned)type, &own);
	if (!err && !sets)
		err = guest_write(request->call, (uint64_t)range->iov_base, bytes, own.iov_len);
	if (!err && sets) {
		/* A set of vectors can grow by being written. */
		const long readable = room ? guest_gather(request->call, range, 1, bytes, room) : 0;
		own.iov_len = readable == (long)room ? room : own.iov_len;
		err = readable < (long)own.iov_len ? -EFAULT
						   : shown_set_set(request->task, (unsigned)type, &own);
	}
	range->iov_len = own.iov_len;
	return err;
}

static int move_named_set(const struct request *request, bool sets)
{
	struct iovec range;
	return take(request, &range, sizeof(range))
		       ?: move_registers(request, sets, (uint32_t)request->address, &range)
				  ?: give(request, &range, sizeof(range));
}

static int move_signal_info(const struct request *request, bool sets)
{
	siginfo_t *shown = &debuggee_of(request->task)->shown.info, info;
	if (!shown->si_signo)
		return -EINVAL;
	if (!sets)
		return give(request, shown, sizeof(*shown));
	const int err = take(request, &info, sizeof(info));
	if (!err && info.si_signo)
		*shown = info;
	return err;
}

static int peek_signals(const struct request *request)
{
	struct __ptrace_peeksiginfo_args wanted;
	int err = guest_read(request->call, request->address, &wanted, sizeof(wanted));
	if (err || wanted.nr < 0)
		return err ?: -EINVAL;
	wanted.nr = MIN(wanted.nr, MAX_PEEKED_SIGNALS);
	AUTO_FREE siginfo_t *infos = xalloc(MAX_PEEKED_SIGNALS * sizeof(*infos));
	const int count = pending_signals_get(request->task->tid, &wanted, infos);
	for (int i = 0; i < count; i++)
		signal_present(request->task, &infos[i]);
	return count <= 0 ? count : give(request, infos, count * sizeof(*infos)) ?: count;
}

static int move_signal_mask(const struct request *request, bool sets)
{
	uint64_t mask;
	if (request->address != sizeof(mask))
		return -EINVAL;
	if (sets)
		return take(request, &mask, sizeof(mask))
			       ?: signal_mask_set(request->task->tid, mask) ? 0
									    : -ESRCH;
	return signal_mask_get(request->task->tid, &mask) ? give(request, &mask, sizeof(mask)) : -ESRCH;
}

static int describe_call(const struct request *request)
{
	const struct debuggee *debuggee = debuggee_of(request->task);
	struct __ptrace_syscall_info info;
	registers values;
	if (!registers_get(request->task, &values))
		return -ESRCH;
	memset(&info, 0, sizeof(info)); /* the padding too */
	info.op =
		debuggee->shown.code & CALL_STOP_BIT ? debuggee->shown.call_phase : PTRACE_SYSCALL_INFO_NONE;
	info.arch = NATIVE_AUDIT_ARCH;
	info.instruction_pointer = instruction_pointer_in(&values);
	info.stack_pointer = stack_pointer_in(&values);
	size_t size = offsetof(struct __ptrace_syscall_info, entry);
	if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
		info.entry.nr = call_number_in(&values);
		call_arguments_in(&values, info.entry.args);
		size += sizeof(info.entry);
	} else if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
		info.exit.rval = call_result_in(&values);
		info.exit.is_error = info.exit.rval < 0 && info.exit.rval >= -MAX_ERRNO;
		size = offsetof(struct __ptrace_syscall_info, exit.is_error) + sizeof(info.exit.is_error);
	}
	return give(request, &info, MIN(size, request->address)) ?: (int)size;
}

static int set_options(const struct request *request)
{
	if (request->data & ~(uint64_t)KNOWN_OPTIONS)
		return -EINVAL;
	debuggee_of(request->task)->options = (unsigned)request->data;
	return 0;
}

static int go_on(const struct request *request, enum run_until until)
{
	if (request->data >= NSIG)
		return -EIO;
	debuggee_go_on(request->task, until, (int)request->data);
	return 0;
}

static int detach(const struct request *request)
{
	if (request->data >= NSIG)
		return -EIO;
	debuggee_detach(request->task, (int)request->data);
	return 0;
}

static int serve_at_stop(uint64_t name, const struct request *request)
{
	switch (name) {
	case PTRACE_PEEKTEXT:
	case PTRACE_PEEKDATA:
		return peek_memory(request);
	case PTRACE_POKETEXT:
	case PTRACE_POKEDATA:
		return poke_memory(request);
	case PTRACE_GETREGSET:
	case PTRACE_SETREGSET:
		return move_named_set(request, name == PTRACE_SETREGSET);
	case PTRACE_GETSIGINFO:
	case PTRACE_SETSIGINFO:
		return move_signal_info(request, name == PTRACE_SETSIGINFO);
	case PTRACE_PEEKSIGINFO:
		return peek_signals(request);
	case PTRACE_GETSIGMASK:
	case PTRACE_SETSIGMASK:
		return move_signal_mask(request, name == PTRACE_SETSIGMASK);
	case PTRACE_GETEVENTMSG:
		return give(request, &debuggee_of(request->task)->shown.message, sizeof(unsigned long));
	case PTRACE_GET_SYSCALL_INFO:
		return describe_call(request);
	case PTRACE_SETOPTIONS:
		return set_options(request);
	case PTRACE_CONT:
		return go_on(request, UNTIL_EVENT);
	case PTRACE_SYSCALL:
		return go_on(request, UNTIL_CALL);
	case PTRACE_SINGLESTEP:
		return go_on(request, UNTIL_NEXT_INSTRUCTION);
	case PTRACE_LISTEN:
		return debuggee_listen(request->task);
	case PTRACE_DETACH:
		return detach(request);
	default:
		return serve_own_request(name, request);
	}
}

static int attach(uint64_t name, const struct request *request)
{
	const bool seizes = name == PTRACE_SEIZE;
	if (seizes && (request->address || (request->data & ~(uint64_t)PTRACE_O_MASK)))
		return -EIO;
	if (seizes && (request->data & ~(uint64_t)KNOWN_OPTIONS))
		return -EINVAL;
	return debuggee_attach(request->call->task, request->task, seizes,
			       seizes ? (unsigned)request->data : 0);
}

/* A thread's exec takes the first thread's id. Until the debugger has heard of that, it means the old one. */
static bool may_mean_former_thread(const struct task *task)
{
	const struct debuggee *debuggee = debuggee_of(task);
	if (debuggee->report && debuggee->shown.code == EVENT_CODE(PTRACE_EVENT_EXEC))
		return debuggee->shown.message != (unsigned long)task->tid;
	return task->tid == task->process->pid && has_unchecked_image(task->process);
}

static int serve(uint64_t name, const struct request *request)
{
	const struct debuggee *debuggee = debuggee_of(request->task);
	if (name == PTRACE_ATTACH || name == PTRACE_SEIZE)
		return attach(name, request);
	if (debuggee->tracer != request->call->task)
		return -ESRCH;
	if (name == PTRACE_KILL)
		return signal_process(request->task->process, SIGKILL, 0);
	if (name == PTRACE_INTERRUPT) {
		if (debuggee->is_seized)
			debuggee_interrupt(request->task);
		return debuggee->is_seized ? 0 : -EIO;
	}
	if (!debuggee->is_kept || may_mean_former_thread(request->task))
		return -ESRCH;
	return serve_at_stop(name, request);
}

struct verdict sys_ptrace(struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	const pid_t tid = pid_on_host(sandbox, arg_int(call, 1));
	/* On such a host, a call that is changed at its entry would never meet the filter. */
	if (sandbox->is_strict || entry_stop_follows_seccomp())
		return reply_error(-EPERM);
	if (call->args[0] == PTRACE_TRACEME)
		return reply_result(debuggee_offer_self(call->task));
	const struct request request = {call, task_find(sandbox, tid), call->args[2], call->args[3]};
	if (request.task)
		return reply_result(serve(call->args[0], &request));
	const bool attaches = call->args[0] == PTRACE_ATTACH || call->args[0] == PTRACE_SEIZE;
	return reply_error(attaches && process_find(sandbox, tid) ? -EPERM : -ESRCH);
}
