/* User and group ids, with Linux's rules for changing them. */
#include <linux/capability.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/process/credentials.h"

#define KEEP UINT32_MAX
#define FILE_CAPABILITIES                                                                                  \
	(1ULL << CAP_CHOWN | 1ULL << CAP_DAC_OVERRIDE | 1ULL << CAP_DAC_READ_SEARCH | 1ULL << CAP_FOWNER | \
	 1ULL << CAP_FSETID | 1ULL << CAP_LINUX_IMMUTABLE | 1ULL << CAP_MKNOD | 1ULL << CAP_MAC_OVERRIDE)

bool task_may_control(const struct task *task, const struct task *other, int capability)
{
	const struct id_set *mine = &task->credentials->uid, *theirs = &other->credentials->uid;
	return task_has_capability(task, capability) || mine->real == theirs->real ||
	       mine->real == theirs->saved || mine->effective == theirs->real ||
	       mine->effective == theirs->saved;
}

struct verdict sys_getuid(struct call *call)
{
	return reply_result(call->task->credentials->uid.real);
}

struct verdict sys_geteuid(struct call *call)
{
	return reply_result(call->task->credentials->uid.effective);
}

struct verdict sys_getgid(struct call *call)
{
	return reply_result(call->task->credentials->gid.real);
}

struct verdict sys_getegid(struct call *call)
{
	return reply_result(call->task->credentials->gid.effective);
}

static struct verdict get_three(const struct call *call, const struct id_set *ids)
{
	return reply_result(guest_write(call, call->args[0], &ids->real, sizeof(uint32_t))
				    ?: guest_write(call, call->args[1], &ids->effective, sizeof(uint32_t))
				    ?: guest_write(call, call->args[2], &ids->saved, sizeof(uint32_t)));
}

struct verdict sys_getresuid(struct call *call)
{
	return get_three(call, &call->task->credentials->uid);
}

struct verdict sys_getresgid(struct call *call)
{
	return get_three(call, &call->task->credentials->gid);
}

static bool has_id(const struct id_set *ids, uint32_t id)
{
	return id == ids->real || id == ids->effective || id == ids->saved;
}

static uint32_t or_kept(uint32_t id, uint32_t old)
{
	return id == KEEP ? old : id;
}

/* Each of these works out the new ids of one form of the call. */
typedef int id_change(const struct call *call, bool privileged, struct id_set *ids);

static int set_one(const struct call *call, bool privileged, struct id_set *ids)
{
	uint32_t id = arg_flags(call, 0);
	if (id == KEEP)
		return -EINVAL;
	if (privileged)
		ids->real = ids->saved = id;
	else if (id != ids->real && id != ids->saved)
		return -EPERM;
	ids->effective = ids->fs = id;
	return 0;
}

static int set_two(const struct call *call, bool privileged, struct id_set *ids)
{
	uint32_t real = or_kept(arg_flags(call, 0), ids->real),
		 effective = or_kept(arg_flags(call, 1), ids->effective);
	if (!privileged && ((real != ids->real && real != ids->effective) || !has_id(ids, effective)))
		return -EPERM;
	if (arg_flags(call, 0) != KEEP || (arg_flags(call, 1) != KEEP && effective != ids->real))
		ids->saved = effective;
	ids->real = real;
	ids->effective = ids->fs = effective;
	return 0;
}

static int set_three(const struct call *call, bool privileged, struct id_set *ids)
{
	uint32_t real = or_kept(arg_flags(call, 0), ids->real),
		 effective = or_kept(arg_flags(call, 1), ids->effective);
	uint32_t saved = or_kept(arg_flags(call, 2), ids->saved);
	if (!privileged && !(has_id(ids, real) && has_id(ids, effective) && has_id(ids, saved)))
		return -EPERM;
	*ids = (struct id_set){real, effective, saved, effective};
	return 0;
}

/* It never fails, and gives the old id. */
static long set_for_files(const struct call *call, bool privileged, struct id_set *ids)
{
	uint32_t old = ids->fs, id = or_kept(arg_flags(call, 0), old);
	if (privileged || has_id(ids, id))
		ids->fs = id;
	return old;
}

static struct verdict change_user(struct call *call, id_change *change)
{
	struct credentials *credentials = task_own_credentials(call->task);
	const struct id_set old = credentials->uid, *new = &credentials->uid;
	int err = change(call, task_has_capability(call->task, CAP_SETUID), &credentials->uid);
	if (has_id(&old, 0) && !has_id(new, 0) && !credentials->keeps_caps)
		credentials->permitted_caps = credentials->effective_caps = 0;
	if ((old.effective == 0) != (new->effective == 0))
		credentials->effective_caps = new->effective == 0 ? credentials->permitted_caps : 0;
	if (has_id(&old, 0) && !has_id(new, 0))
		CALL_HOOKS(task_restricted, call);
	return reply_result(err);
}

static struct verdict change_group(struct call *call, id_change *change)
{
	return reply_result(change(call, task_has_capability(call->task, CAP_SETGID),
				   &task_own_credentials(call->task)->gid));
}

struct verdict sys_setuid(struct call *call)
{
	return change_user(call, set_one);
}

struct verdict sys_setreuid(struct call *call)
{
	return change_user(call, set_two);
}

struct verdict sys_setresuid(struct call *call)
{
	return change_user(call, set_three);
}

struct verdict sys_setgid(struct call *call)
{
	return change_group(call, set_one);
}

struct verdict sys_setregid(struct call *call)
{
	return change_group(call, set_two);
}

struct verdict sys_setresgid(struct call *call)
{
	return change_group(call, set_three);
}

struct verdict sys_setfsuid(struct call *call)
{
	struct credentials *credentials = task_own_credentials(call->task);
	long old = set_for_files(call, task_has_capability(call->task, CAP_SETUID), &credentials->uid);
	if (old == 0 && credentials->uid.fs != 0)
		credentials->effective_caps &= ~FILE_CAPABILITIES;
	else if (old != 0 && credentials->uid.fs == 0)
		credentials->effective_caps |= credentials->permitted_caps & FILE_CAPABILITIES;
	return reply_result(old);
}

struct verdict sys_setfsgid(struct call *call)
{
	return reply_result(set_for_files(call, task_has_capability(call->task, CAP_SETGID),
					  &task_own_credentials(call->task)->gid));
}

struct verdict sys_getgroups(struct call *call)
{
	const struct credentials *credentials = call->task->credentials;
	int room = arg_int(call, 0), count = (int)credentials->group_count;
	if (room && room < count)
		return reply_error(-EINVAL);
	return reply_result(
		(room ? guest_write(call, call->args[1], credentials->groups, count * sizeof(gid_t)) : 0)
			?: count);
}

static int by_number(const void *a, const void *b)
{
	return (*(const gid_t *)a > *(const gid_t *)b) - (*(const gid_t *)a < *(const gid_t *)b);
}

struct verdict sys_setgroups(struct call *call)
{
	size_t count = arg_flags(call, 0);
	if (!task_has_capability(call->task, CAP_SETGID))
		return reply_error(-EPERM);
	if (count > MAX_GROUPS)
		return reply_error(-EINVAL);
	AUTO_FREE gid_t *groups = xresize(NULL, count + 1, sizeof(gid_t));
	int err = guest_read(call, call->args[1], groups, count * sizeof(gid_t));
	if (err)
		return reply_error(err);
	qsort(groups, count, sizeof(gid_t), by_number);
	if (count && groups[count - 1] == KEEP)
		return reply_error(-EINVAL);
	struct credentials *credentials = task_own_credentials(call->task);
	free(credentials->groups);
	credentials->groups = TAKE(groups);
	credentials->group_count = count;
	return reply_result(0);
}
