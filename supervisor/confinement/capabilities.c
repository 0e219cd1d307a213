#include <sys/capability.h>
#include <sys/uio.h>

#include "base/message.h"
#include "supervisor/confinement/confinement.h"

/* Of those that it has. Only the first `effective` of them stay in force. */
static int keep_only(const cap_value_t *wanted, size_t count, size_t effective)
{
	cap_t held = cap_get_proc(), kept = cap_init();
	for (size_t i = 0; held && i < count; i++) {
		cap_flag_value_t value = CAP_CLEAR;
		cap_get_flag(held, wanted[i], wanted[i] == CAP_SYS_PTRACE ? CAP_PERMITTED : CAP_EFFECTIVE,
			     &value);
		cap_set_flag(kept, CAP_EFFECTIVE, 1, &wanted[i], i < effective ? value : CAP_CLEAR);
		cap_set_flag(kept, CAP_PERMITTED, 1, &wanted[i], value);
	}
	int err = or_errno(cap_set_proc(kept));
	cap_free(held);
	cap_free(kept);
	return err;
}

/* As with Yama's scope 2. Where it may be read, address 0 gives EFAULT. */
static bool is_memory_out_of_reach(pid_t pid)
{
	char byte;
	return process_vm_readv(pid, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0) < 0 &&
	       errno == EPERM;
}

/* What the supervisor does for a guest, such as setting a priority, then has no more right than the guest. */
int confine_capabilities(const struct confinement *confinement)
{
	cap_value_t wanted[4] = {CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER};
	size_t count = 3;
	/* It is put aside, and taken up again only if guests cannot be read without it. */
	wanted[count] = CAP_SYS_PTRACE;
	int err = keep_only(wanted, count + 1, count);
	count += !err && is_memory_out_of_reach(confinement->sandbox->init_pid);
	err = err ?: keep_only(wanted, count, count);
	return err ? report_errno(err, "cannot drop capabilities") : 0;
}

int confine_broker_capabilities(void)
{
	const cap_value_t wanted[] = {CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER};
	const int err = keep_only(wanted, ARRAY_SIZE(wanted), ARRAY_SIZE(wanted));
	return err ? report_errno(err, "cannot drop capabilities") : 0;
}
