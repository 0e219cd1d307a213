/* The capabilities of a virtual root. There are no ambient or file capabilities. */
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/process/credentials.h"

void credentials_after_exec(struct task *task)
{
	struct credentials *credentials = task_own_credentials(task);
	credentials->uid.saved = credentials->uid.fs = credentials->uid.effective;
	credentials->gid.saved = credentials->gid.fs = credentials->gid.effective;
	bool is_root = credentials->uid.real == 0 || credentials->uid.effective == 0;
	credentials->permitted_caps =
		is_root ? credentials->bounding_caps | credentials->inheritable_caps : 0;
	credentials->effective_caps = credentials->uid.effective == 0 ? credentials->permitted_caps : 0;
	credentials->keeps_caps = false;
}

/* Gives the number of 32-bit words in each set. An unknown version is answered with the newest. */
static int read_header(const struct call *call, struct __user_cap_header_struct *header)
{
	int err = guest_read(call, call->args[0], header, sizeof(*header));
	if (err || header->version == _LINUX_CAPABILITY_VERSION_1)
		return err ?: 1;
	if (header->version == _LINUX_CAPABILITY_VERSION_2 || header->version == _LINUX_CAPABILITY_VERSION_3)
		return 2;
	uint32_t newest = _LINUX_CAPABILITY_VERSION_3;
	return guest_write(call, call->args[0], &newest, sizeof(newest)) ?: -EINVAL;
}

struct verdict sys_capget(struct call *call)
{
	struct __user_cap_header_struct header;
	int words = read_header(call, &header);
	if (words < 0 || !call->args[1])
		return reply_result(words == -EFAULT || call->args[1] ? words : 0);
	const struct task *task =
		header.pid ? task_find(sandbox_of(call), pid_on_host(sandbox_of(call), header.pid))
			   : call->task;
	if (!task)
		return reply_error(header.pid < 0 ? -EINVAL : -ESRCH);
	const struct credentials *sets = task->credentials;
	struct __user_cap_data_struct data[2];
	for (int i = 0; i < 2; i++)
		data[i] = (struct __user_cap_data_struct){sets->effective_caps >> 32 * i,
							  sets->permitted_caps >> 32 * i,
							  sets->inheritable_caps >> 32 * i};
	return reply_result(guest_write(call, call->args[1], data, words * sizeof(*data)));
}

static uint64_t join_words(uint32_t low, uint32_t high)
{
	return ((uint64_t)high << 32 | low) & ((1ULL << (CAP_LAST_CAP + 1)) - 1);
}

struct verdict sys_capset(struct call *call)
{
	struct __user_cap_header_struct header;
	struct __user_cap_data_struct data[2] = {0};
	int words = read_header(call, &header);
	int err = words < 0 ? words : guest_read(call, call->args[1], data, words * sizeof(*data));
	if (err)
		return reply_error(err);
	uint64_t effective = join_words(data[0].effective, data[1].effective);
	uint64_t permitted = join_words(data[0].permitted, data[1].permitted);
	uint64_t inheritable = join_words(data[0].inheritable, data[1].inheritable);
	struct credentials *sets = task_own_credentials(call->task);
	uint64_t addable = sets->bounding_caps &
			   (task_has_capability(call->task, CAP_SETPCAP) ? UINT64_MAX : sets->permitted_caps);
	if ((header.pid && header.pid != call->task->tid) || (permitted & ~sets->permitted_caps) ||
	    (effective & ~permitted) || (inheritable & ~(sets->inheritable_caps | addable)))
		return reply_error(-EPERM);
	sets->effective_caps = effective;
	sets->permitted_caps = permitted;
	sets->inheritable_caps = inheritable;
	return reply_result(0);
}

static int ambient_prctl(uint64_t operation, uint64_t capability)
{
	if (capability > CAP_LAST_CAP || operation < PR_CAP_AMBIENT_IS_SET ||
	    operation > PR_CAP_AMBIENT_CLEAR_ALL)
		return -EINVAL;
	return operation == PR_CAP_AMBIENT_RAISE ? -EPERM : 0;
}

int capability_prctl(const struct call *call)
{
	struct credentials *credentials = task_own_credentials(call->task);
	uint64_t value = call->args[1];
	switch (arg_int(call, 0)) {
	case PR_GET_KEEPCAPS:
		return credentials->keeps_caps;
	case PR_SET_KEEPCAPS:
		credentials->keeps_caps = value > 1 ? credentials->keeps_caps : value;
		return value > 1 ? -EINVAL : 0;
	case PR_GET_SECUREBITS:
		return credentials->keeps_caps ? SECBIT_KEEP_CAPS : 0;
	case PR_SET_SECUREBITS:
		return -EPERM;
	case PR_CAPBSET_READ:
		return value > CAP_LAST_CAP ? -EINVAL : (int)(credentials->bounding_caps >> value & 1);
	case PR_CAPBSET_DROP:
		if (!task_has_capability(call->task, CAP_SETPCAP))
			return -EPERM;
		if (value > CAP_LAST_CAP)
			return -EINVAL;
		credentials->bounding_caps &= ~(1ULL << value);
		return 0;
	case PR_CAP_AMBIENT:
		return ambient_prctl(value, call->args[2]);
	default:
		return -EINVAL;
	}
}
