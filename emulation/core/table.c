#include "emulation/core/table.h"

#include "emulation/core/rows.h"

const struct syscall_entry usual_calls[ROW_LIMIT] = {
#include "emulation/core/syscalls.def"
};

const struct syscall_entry strict_calls[ROW_LIMIT] = {
#include "emulation/core/strict.def"
};

const struct syscall_entry *syscall_entry(int number)
{
	static const struct syscall_entry unknown;
	return number >= 0 && number < SYSCALL_LIMIT ? &usual_calls[number] : &unknown;
}

const struct syscall_entry *syscall_entry_with(const struct syscall_entry *replaced, int number)
{
	const struct syscall_entry *entry = syscall_entry(number);
	return replaced && entry->name && replaced[number].name ? &replaced[number] : entry;
}

static bool rule_holds(const struct pass_rule *rule, const uint64_t args[6])
{
	for (size_t i = 0; i < ARRAY_SIZE(rule->tests) && rule->tests[i].mask; i++)
		if ((args[rule->tests[i].index] & rule->tests[i].mask) != rule->tests[i].value)
			return false;
	return true;
}

enum treatment syscall_treatment(const struct syscall_entry *replaced, int number, const uint64_t args[6])
{
	const struct syscall_entry *entry = syscall_entry_with(replaced, number);
	for (const struct pass_rule *rule = entry->pass_rules; rule && rule->tests[0].mask; rule++)
		if (rule_holds(rule, args))
			return TREAT_PASS;
	return entry->treatment;
}

bool syscall_may_run(const struct syscall_entry *replaced, int number, const uint64_t args[6])
{
	return syscall_entry_with(replaced, number)->continues ||
	       syscall_treatment(replaced, number, args) == TREAT_PASS;
}

bool syscall_reaches_kernel(const struct syscall_entry *entry)
{
	return entry->treatment == TREAT_PASS || entry->pass_rules || entry->passes_if_approved ||
	       entry->continues;
}
