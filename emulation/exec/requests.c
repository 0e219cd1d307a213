/* The requests of the loader and of init. Any guest can forge them, so none gives what exec would not. */
#include <sys/prctl.h>

#include "base/message.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/signals.h"
#include "emulation/exec/exec.h"
#include "emulation/exec/plan.h"
#include "emulation/exec/start_failure.h"
#include "emulation/exec/swaps.h"
#include "emulation/process/jobs.h"

/* A real exec needs no descriptors, so these may lie above the process's limit. */
static int install_images(const struct call *call, const struct load_plan *plan, struct plan_header *header)
{
	struct rlimit own_limit;
	int err = or_errno(prlimit(call->task->tid, RLIMIT_NOFILE, NULL, &own_limit))
			  ?: call_lift_limit(call, (int)own_limit.rlim_max - 1, &own_limit);
	if (err)
		return err;
	header->program.fd = call_install_fd(call, plan->program.planned.fd, true);
	if (header->interpreter.type)
		header->interpreter.fd = call_install_fd(call, plan->interpreter.planned.fd, true);
	if (header->shared_fd >= 0)
		header->shared_fd = call_install_fd(call, header->shared_fd, true);
	call_restore_limit(call, &own_limit);
	return MIN(header->program.fd, header->interpreter.type ? MIN(header->interpreter.fd, 0) : 0);
}

/* The new arguments count twice: the loader needs room for them to grow down into. */
static size_t room_needed(const struct load_plan *plan)
{
	const size_t segments = plan->program.planned.segment_count + plan->interpreter.planned.segment_count;
	return sizeof(struct plan_header) + segments * sizeof(Elf64_Phdr) + plan->file_name.length + 1 +
	       2 * plan->new_arguments.length;
}

static int send_plan(const struct call *call, const struct load_plan *plan, bool installs_images)
{
	const struct credentials *ids = call->task->credentials;
	struct plan_header header;
	memset(&header, 0, sizeof(header)); /* the padding too */
	header.program = plan->program.planned;
	header.interpreter = plan->interpreter.planned;
	header.shared_fd = sandbox_of(call)->loader.shared_fd;
	header.headers_address = plan->program.headers_address;
	header.header_count = plan->program.header_count;
	header.uid = ids->uid.real;
	header.effective_uid = ids->uid.effective;
	header.gid = ids->gid.real;
	header.effective_gid = ids->gid.effective;
	header.executable_stack = plan->program.executable_stack;
	header.tells_of_start = plan->tells_of_start;
	header.new_argument_count = plan->new_argument_count;
	header.string_bytes = plan->file_name.length + 1 + plan->new_arguments.length;
	memcpy(header.task_name, plan->task_name, sizeof(header.task_name));
	int err = installs_images ? install_images(call, plan, &header) : 0;
	if (err)
		return err;
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add(&bytes, &header, sizeof(header));
	buffer_add(&bytes, plan->program.segments, header.program.segment_count * sizeof(Elf64_Phdr));
	buffer_add(&bytes, plan->interpreter.segments, header.interpreter.segment_count * sizeof(Elf64_Phdr));
	buffer_add(&bytes, plan->file_name.data, plan->file_name.length + 1);
	buffer_add(&bytes, buffer_text(&plan->new_arguments), plan->new_arguments.length);
	return guest_write(call, call->args[2], bytes.data, bytes.length);
}

int plan_request_check(const struct call *call)
{
	struct process_exec *exec = process_exec(call->task->process);
	if (!exec->plan)
		return -EINVAL;
	if (call->args[5] < room_needed(exec->plan))
		return (int)room_needed(exec->plan);
	exec->loader_path = call->args[3];
	exec->plan_address = call->args[2];
	return 0;
}

int plan_request_write(const struct call *call)
{
	return send_plan(call, process_exec(call->task->process)->plan, false);
}

static int request_plan(const struct call *call)
{
	int result = plan_request_check(call);
	if (result)
		return result;
	struct load_plan *plan = TAKE(process_exec(call->task->process)->plan);
	result = send_plan(call, plan, true);
	load_plan_free(plan);
	return result;
}

static uint64_t auxiliary_address(const struct task *task)
{
	const uint64_t plan =
		has_unchecked_image(task->process) ? 0 : process_exec(task->process)->plan_address;
	uint64_t address;
	return plan && !task_read(task, plan + offsetof(struct plan_header, auxiliary), &address,
				  sizeof(address))
		       ? address
		       : 0;
}

bool exec_has_started(const struct task *task)
{
	return auxiliary_address(task);
}

int exec_read_auxiliary(const struct task *task, struct buffer *out)
{
	const uint64_t address = auxiliary_address(task);
	Elf64_auxv_t items[MAX_AUXILIARY_ITEMS];
	for (size_t count = 0; address && count < ARRAY_SIZE(items); count++) {
		if (task_read(task, address + count * sizeof(*items), &items[count], sizeof(*items)))
			break;
		if (items[count].a_type == AT_NULL) {
			buffer_add(out, items, (count + 1) * sizeof(*items));
			return 0;
		}
	}
	return -ENOENT;
}

/* As Linux does, it gives the size of its room for the vector, and fills that up with zeros. */
static int get_auxiliary(const struct call *call)
{
	char room[MAX_AUXILIARY_ITEMS * sizeof(Elf64_auxv_t)] = {0};
	const int size = or_errno(prctl(PR_GET_AUXV, room, 0, call->args[3], call->args[4]));
	AUTO_BUFFER struct buffer vector = {0};
	if (size < 0 || size > (int)sizeof(room) || exec_read_auxiliary(call->task, &vector))
		return -EINVAL;
	memcpy(room, vector.data, vector.length);
	return guest_write(call, call->args[1], room, MIN(call->args[2], (size_t)size)) ?: size;
}

/* Only init's own code runs in a process that has no program. */
static int report_failure(const struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	int error = arg_int(call, 2);
	if (call->task->process->program || error <= 0 || error > MAX_ERRNO)
		return -EINVAL;
	if (jobs_of(sandbox)) {
		jobs_note_failure(call->task, -error);
		return 0;
	}
	MESSAGES_TO(sandbox->messages);
	report_start_failure(call->task, sandbox->command_name, error);
	sandbox_end(sandbox, error == ENOENT || error == ENOTDIR ? 127 : 126);
	return 0;
}

static struct verdict answer_guest_request(struct call *call)
{
	switch (call->args[1]) {
	case REQUEST_PLAN:
		return reply_result(request_plan(call));
	case REQUEST_REPORT_FAILURE:
		return reply_result(report_failure(call));
	case REQUEST_WAS_FOR_GROUP:
		return reply_result(signal_take_group_mark(call->task->process, call->args[2]));
	case REQUEST_AWAIT_ORDER:
		return jobs_await_order(call);
	case REQUEST_FETCH_ORDER:
		return jobs_fetch_order(call);
	default:
		return reply_error(-EINVAL);
	}
}

bool exec_serve_request(struct call *call, struct verdict *verdict)
{
	const int option = call->number == SYS_prctl ? arg_int(call, 0) : 0;
	if (option != PRCTL_TRAPBOX && option != PR_GET_AUXV)
		return false;
	*verdict = option == PR_GET_AUXV ? reply_result(get_auxiliary(call)) : answer_guest_request(call);
	return true;
}
