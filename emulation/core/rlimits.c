#include "emulation/core/rlimits.h"

#include "base/broker.h"
#include "emulation/core/sandbox.h"

/* With the stack and the vDSO, so that the kernel can start it under any limit. */
#define LOADER_BYTES ((256 << 10) + 16 * page_bytes())

static const struct rlimit *asked_for(const struct shown_rlimits *shown, int resource)
{
	if (resource == RLIMIT_CORE)
		return &shown->core;
	return resource == RLIMIT_AS       ? &shown->address_space
	       : resource == RLIMIT_NOFILE ? &shown->files
					   : NULL;
}

struct rlimit rlimit_as_shown(const struct shown_rlimits *shown, int resource, struct rlimit real)
{
	const struct rlimit *asked = asked_for(shown, resource);
	if (!asked || resource == RLIMIT_CORE)
		return asked ? *asked : real;
	return (struct rlimit){MIN(real.rlim_cur, asked->rlim_cur), MIN(real.rlim_max, asked->rlim_max)};
}

static rlim_t hidden_part(const struct sandbox *sandbox, int resource)
{
	return resource == RLIMIT_AS ? LOADER_BYTES + sandbox->loader.extra_bytes : 0;
}

int rlimit_swap(const struct task *task, int resource, const struct rlimit *new, struct rlimit *old)
{
	struct rlimit *asked = (struct rlimit *)asked_for(&task->process->rlimits, resource), real;
	if (prlimit(task->tid, resource, NULL, &real))
		return or_errno(-1);
	*old = rlimit_as_shown(&task->process->rlimits, resource, real);
	if (!new || !asked)
		return new ? broker_set_rlimit(task->tid, resource, new) : 0;
	if (new->rlim_cur > new->rlim_max || new->rlim_max > old->rlim_max)
		return new->rlim_cur > new->rlim_max ? -EINVAL : -EPERM;
	if (resource != RLIMIT_CORE) {
		real.rlim_cur = new->rlim_cur +
				MIN(hidden_part(task->sandbox, resource), real.rlim_max - new->rlim_cur);
		const int err = broker_set_rlimit(task->tid, resource, &real);
		if (err)
			return err;
	}
	*asked = *new;
	return 0;
}
