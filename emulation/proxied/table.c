#include "emulation/proxied/table.h"

#include "emulation/core/rows.h"

#define PROXIED_TRAP(name, rules) CHECK_UNLESS(name, rules, "")
#define PROXIED_TRACE(name) TRACE(name, "")
/* No open is approved, and fdatasync still runs only as fsync. */
#define ALSO_PROXIED TRAP(openat2, "") ROW(fdatasync, TREAT_TRAP, "", .runs_as = "fsync")

const struct syscall_entry proxied_calls[ROW_LIMIT] = {
#include "emulation/proxied/syscalls.def"
	ALSO_PROXIED};

const struct syscall_entry strict_proxied_calls[ROW_LIMIT] = {
#include "emulation/proxied/syscalls.def" // NOLINT(readability-duplicate-include)
	ALSO_PROXIED
#include "emulation/core/strict.def"
#include "emulation/proxied/strict.def"
};

const struct syscall_entry *replaced_calls_for(bool is_strict, bool is_proxied)
{
	if (is_proxied)
		return is_strict ? strict_proxied_calls : proxied_calls;
	return is_strict ? strict_calls : NULL;
}
