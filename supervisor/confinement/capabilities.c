#include <sys/capability.h>

#include "base/message.h"
#include "supervisor/confinement/confinement.h"

/* What the supervisor does for a guest, such as setting a priority, then has no more right than the guest. */
int confine_capabilities(const struct confinement *confinement)
{
	static const cap_value_t wanted[] = {CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER, CAP_CHOWN};
	/* The last is for apply, so that root gives a new file the owner of its folder. */
	const size_t count = ARRAY_SIZE(wanted) - !confinement->sandbox->jobs;
	cap_t held = cap_get_proc(), kept = cap_init();
	for (size_t i = 0; held && i < count; i++) {
		cap_flag_value_t value = CAP_CLEAR;
		cap_get_flag(held, wanted[i], CAP_EFFECTIVE, &value);
		cap_set_flag(kept, CAP_EFFECTIVE, 1, &wanted[i], value);
		cap_set_flag(kept, CAP_PERMITTED, 1, &wanted[i], value);
	}
	int err = or_errno(cap_set_proc(kept));
	cap_free(held);
	cap_free(kept);
	return err ? report_errno(err, "cannot drop capabilities") : 0;
}
