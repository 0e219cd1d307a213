/* The System V calls. Attaching memory and using semaphores are the kernel's, once the id is known to be
 * ours. */
#include "emulation/core/handlers.h"
#include "emulation/core/host_maps.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/rewrite.h"
#include "emulation/ipc/messages.h"
#include "emulation/ipc/status.h"

/* Linux's SEMOPM. */
#define USUAL_MOST_OPERATIONS 500

union summary {
	struct shminfo memory_limits;
	struct shm_info memory_use;
	struct seminfo semaphores;
	struct msginfo messages;
};

/* The commands that each kind has under a number of its own. */
static const struct {
	int stat_by_index, stat_any, usage;
	size_t status_size, limits_size, usage_size;
} kinds[] = {
	[KIND_MEMORY] = {SHM_STAT, SHM_STAT_ANY, SHM_INFO, sizeof(struct shmid_ds), sizeof(struct shminfo),
			 sizeof(struct shm_info)},
	[KIND_SEMAPHORES] = {SEM_STAT, SEM_STAT_ANY, SEM_INFO, sizeof(struct semid_ds),
			     sizeof(struct seminfo), sizeof(struct seminfo)},
	[KIND_MESSAGES] = {MSG_STAT, MSG_STAT_ANY, MSG_INFO, sizeof(struct msqid_ds), sizeof(struct msginfo),
			   sizeof(struct msginfo)},
};

static int control_on_host(enum ipc_kind kind, int id, int command, void *data)
{
	if (kind == KIND_SEMAPHORES)
		return or_errno(syscall(SYS_semctl, id, 0, command, data));
	return or_errno(syscall(kind == KIND_MEMORY ? SYS_shmctl : SYS_msgctl, id, command, data));
}

static struct verdict continue_if_permitted(struct call *call, enum ipc_kind kind, int mask)
{
	struct ipc_object *object;
	int err = ipc_find(call->task, kind, arg_int(call, 0), mask, &object);
	/*
	 * The id and the command are in registers. What is in memory goes only to an object of this sandbox.
	 */
	if (err)
		return reply_error(err);
	if (call->number == SYS_semop)
		return reply_as(call, SYS_semtimedop,
				(uint64_t[6]){call->args[0], call->args[1], call->args[2]});
	return call->number == SYS_semtimedop ? reply_continue() : reply_continue_at_once();
}

/* 0 stands for "never". */
static void show_times(const struct sandbox *sandbox, time_t *const times[3])
{
	for (int i = 0; i < 3 && times[i]; i++) {
		struct timespec time = {.tv_sec = *times[i]};
		if (time.tv_sec)
			CALL_HOOKS(time_to_guest, sandbox, &time);
		*times[i] = time.tv_sec;
	}
}

int ipc_status_of(struct sandbox *sandbox, const struct ipc_object *object, union ipc_status *status)
{
	memset(status, 0, sizeof(*status));
	int err = control_on_host(object->kind, object->id, IPC_STAT, status);
	if (err)
		return err;
	mode_t state_bits = status->permissions.mode & ~0777;
	status->permissions = object->permissions;
	status->permissions.mode |= state_bits;
	if (object->kind == KIND_MEMORY) {
		struct shmid_ds *segment = &status->memory;
		segment->shm_cpid = object->creator;
		show_times(sandbox,
			   (time_t *[3]){&segment->shm_atime, &segment->shm_dtime, &segment->shm_ctime});
	} else if (object->kind == KIND_MESSAGES) {
		struct msqid_ds *queue = &status->messages;
		sysv_queue_amend_status(sandbox, object->id, queue);
		show_times(sandbox, (time_t *[3]){&queue->msg_stime, &queue->msg_rtime, &queue->msg_ctime});
	} else {
		show_times(sandbox,
			   (time_t *[3]){&status->semaphores.sem_otime, &status->semaphores.sem_ctime});
	}
	return 0;
}

static int send_status(const struct call *call, const struct ipc_object *object, uint64_t address)
{
	union ipc_status status;
	return ipc_status_of(sandbox_of(call), object, &status)
		       ?: guest_write(call, address, &status, kinds[object->kind].status_size);
}

static int take_status(const struct call *call, struct ipc_object *object, union ipc_status wanted)
{
	if (wanted.permissions.uid == (uid_t)-1 || wanted.permissions.gid == (gid_t)-1)
		return -EINVAL;
	if (object->kind == KIND_MESSAGES) {
		struct msginfo limits;
		if (control_on_host(KIND_MESSAGES, 0, IPC_INFO, &limits) < 0 ||
		    wanted.messages.msg_qbytes > (msglen_t)limits.msgmnb)
			return -EPERM;
	}
	/* The helper has forgotten a segment that is removed but still attached. */
	int err = object->removed
			  ? 0
			  : ipc_helper_set(&ipc_of(sandbox_of(call))->helper, object->kind, object->id,
					   object->kind == KIND_MESSAGES ? wanted.messages.msg_qbytes : 0);
	if (err)
		return err;
	object->permissions.uid = wanted.permissions.uid;
	object->permissions.gid = wanted.permissions.gid;
	object->permissions.mode = wanted.permissions.mode & 0777;
	if (object->kind == KIND_MESSAGES)
		sysv_queue_set_capacity(sandbox_of(call), object->id, wanted.messages.msg_qbytes);
	return 0;
}

static void add_usage(struct sandbox *sandbox, const struct ipc_object *object, union summary *summary)
{
	struct msqid_ds queue = {0};
	if (object->kind == KIND_MEMORY) {
		summary->memory_use.used_ids++;
		summary->memory_use.shm_tot += howmany(object->size, page_bytes());
		summary->memory_use.shm_rss += object->use.resident / page_bytes();
		summary->memory_use.shm_swp += object->use.swapped / page_bytes();
	} else if (object->kind == KIND_SEMAPHORES) {
		summary->semaphores.semusz++;
		summary->semaphores.semaem += (int)object->size;
	} else {
		sysv_queue_amend_status(sandbox, object->id, &queue);
		summary->messages.msgpool++;
		summary->messages.msgmap += (int)queue.msg_qnum;
		summary->messages.msgtql += (int)queue.__msg_cbytes;
	}
}

/* The limits, of which the sizes are the host's, or the sandbox's use. Gives the highest index, as Linux
 * does. */
static int send_summary(const struct call *call, enum ipc_kind kind, bool of_usage, uint64_t address)
{
	struct ipc *ipc = ipc_of(sandbox_of(call));
	ipc_forget_dead_segments(ipc);
	if (of_usage && kind == KIND_MEMORY)
		ipc_measure_segments(ipc);
	union summary summary;
	memset(&summary, 0, sizeof(summary));
	int err = of_usage && kind == KIND_MEMORY ? 0 : control_on_host(kind, 0, IPC_INFO, &summary);
	if (err < 0)
		return err;
	if (kind == KIND_SEMAPHORES)
		summary.semaphores.semmni = MAX_OBJECTS_OF_A_KIND;
	else if (kind == KIND_MESSAGES)
		summary.messages.msgmni = MAX_OBJECTS_OF_A_KIND;
	else if (!of_usage)
		summary.memory_limits.shmmni = summary.memory_limits.shmseg = MAX_OBJECTS_OF_A_KIND;
	if (of_usage && kind == KIND_SEMAPHORES)
		summary.semaphores.semusz = summary.semaphores.semaem = 0;
	if (of_usage && kind == KIND_MESSAGES)
		summary.messages.msgpool = summary.messages.msgmap = summary.messages.msgtql = 0;
	for (const struct ipc_object *object = ipc->objects[kind]; of_usage && object;
	     object = object->hh.next)
		add_usage(sandbox_of(call), object, &summary);
	return guest_write(call, address, &summary,
			   of_usage ? kinds[kind].usage_size : kinds[kind].limits_size)
		       ?: MAX((int)HASH_COUNT(ipc->objects[kind]) - 1, 0);
}

static int send_status_by_index(const struct call *call, enum ipc_kind kind, int mask, uint64_t address)
{
	struct ipc_object *object = ipc_of(sandbox_of(call))->objects[kind];
	for (int index = arg_int(call, 0); object && index; index--)
		object = object->hh.next;
	if (!object)
		return -EINVAL;
	int refusal = ipc_find(call->task, kind, object->id, mask, &object);
	return refusal ?: send_status(call, object, address) ?: object->id;
}

static int control(const struct call *call, enum ipc_kind kind, int command, uint64_t address)
{
	if (arg_int(call, 0) < 0)
		return -EINVAL;
	if (command == IPC_INFO || command == kinds[kind].usage)
		return send_summary(call, kind, command != IPC_INFO, address);
	if (command == kinds[kind].stat_by_index || command == kinds[kind].stat_any)
		return send_status_by_index(call, kind, command == kinds[kind].stat_any ? 0 : R_OK, address);
	if (command != IPC_STAT && command != IPC_SET && command != IPC_RMID)
		return -EINVAL;
	struct ipc_object *object;
	union ipc_status wanted;
	int err = command == IPC_SET ? guest_read(call, address, &wanted, kinds[kind].status_size) : 0;
	err = err ?: ipc_find(call->task, kind, arg_int(call, 0), command == IPC_STAT ? R_OK : 0, &object);
	if (err || command == IPC_STAT)
		return err ?: send_status(call, object, address);
	if (!ipc_is_owner(call->task, object))
		return -EPERM;
	if (command == IPC_SET)
		return take_status(call, object, wanted);
	ipc_remove(ipc_of(sandbox_of(call)), object);
	if (kind == KIND_MESSAGES)
		sysv_queue_drop(sandbox_of(call), arg_int(call, 0));
	return 0;
}

struct verdict sys_shmget(struct call *call)
{
	if (arg_int(call, 2) & SHM_HUGETLB)
		return reply_error(-EPERM);
	return reply_result(
		ipc_get(call->task, KIND_MEMORY, arg_int(call, 0), call->args[1], arg_int(call, 2)));
}

struct verdict sys_shmat(struct call *call)
{
	int flags = arg_int(call, 2);
	struct ipc_object *segment;
	if ((flags & SHM_REMAP) && ipc_find(call->task, KIND_MEMORY, arg_int(call, 0), 0, &segment) == 0 &&
	    ASK_HOOKS(memory_is_sealed, call->task, call->args[1] & -page_bytes(), segment->size))
		return reply_error(-EPERM);
	return continue_if_permitted(call, KIND_MEMORY,
				     R_OK | (flags & SHM_RDONLY ? 0 : W_OK) | (flags & SHM_EXEC ? X_OK : 0));
}

/* The first run of the segment's pages from `start` on, which are all of them unless some were unmapped. */
static struct host_mapping attached_at(const struct host_mappings *mappings, uint64_t start)
{
	struct host_mapping run = {0};
	for (size_t i = 0; i < mappings->count; i++) {
		const struct host_mapping *each = &mappings->items[i];
		const bool belongs = each->is_segment && each->start - each->offset == start;
		if (belongs && !run.end)
			run = *each;
		else if (belongs && each->start == run.end && each->inode == run.inode)
			run.end = each->end;
	}
	return run;
}

/* The kernel counts a segment's users by its mappings. A guest may unmap whatever is there by then. */
struct verdict sys_shmdt(struct call *call)
{
	struct host_mappings mappings;
	int err = host_mappings_read(call->task->tid, call->args[0], UINT64_MAX, &mappings);
	const struct host_mapping run = attached_at(&mappings, call->args[0]);
	free(mappings.items);
	if (err || !run.end)
		return reply_error(err ?: -EINVAL);
	return reply_as(call, SYS_munmap, (uint64_t[6]){run.start, run.end - run.start});
}

struct verdict sys_shmctl(struct call *call)
{
	int command = arg_int(call, 1);
	struct ipc_object *segment;
	if (command == SHM_LOCK || command == SHM_UNLOCK)
		return reply_result(ipc_find(call->task, KIND_MEMORY, arg_int(call, 0), 0, &segment)
					    ?: command == SHM_LOCK && host_can_swap() ? -EPERM
										      : 0);
	return reply_result(control(call, KIND_MEMORY, command, call->args[2]));
}

struct verdict sys_semget(struct call *call)
{
	if (arg_int(call, 1) < 0)
		return reply_error(-EINVAL);
	return reply_result(
		ipc_get(call->task, KIND_SEMAPHORES, arg_int(call, 0), arg_int(call, 1), arg_int(call, 2)));
}

/* Waiting for zero takes the right to read, all else the right to write. The operations are in memory that
 * can change, so a guest can cheat here, but only on semaphores of its own sandbox. */
static int rights_for_operations(const struct call *call)
{
	struct sembuf operations[USUAL_MOST_OPERATIONS];
	size_t count = arg_flags(call, 2);
	if (count > ARRAY_SIZE(operations) ||
	    guest_read(call, call->args[1], operations, count * sizeof(*operations)))
		return W_OK;
	for (size_t i = 0; i < count; i++)
		if (operations[i].sem_op)
			return W_OK;
	return R_OK;
}

struct verdict sys_semop(struct call *call)
{
	struct verdict verdict = continue_if_permitted(call, KIND_SEMAPHORES, R_OK | W_OK);
	if (verdict.kind == VERDICT_RESULT && verdict.value == -EACCES)
		return continue_if_permitted(call, KIND_SEMAPHORES, rights_for_operations(call));
	return verdict;
}

struct verdict sys_semtimedop(struct call *call)
{
	return sys_semop(call);
}

struct verdict sys_semctl(struct call *call)
{
	switch (arg_int(call, 2)) {
	case GETVAL:
	case GETALL:
	case GETPID:
	case GETNCNT:
	case GETZCNT:
		return continue_if_permitted(call, KIND_SEMAPHORES, R_OK);
	case SETVAL:
	case SETALL:
		return continue_if_permitted(call, KIND_SEMAPHORES, W_OK);
	default:
		return reply_result(control(call, KIND_SEMAPHORES, arg_int(call, 2), call->args[3]));
	}
}

struct verdict sys_msgget(struct call *call)
{
	return reply_result(ipc_get(call->task, KIND_MESSAGES, arg_int(call, 0), 0, arg_int(call, 1)));
}

struct verdict sys_msgctl(struct call *call)
{
	return reply_result(control(call, KIND_MESSAGES, arg_int(call, 1), call->args[2]));
}
