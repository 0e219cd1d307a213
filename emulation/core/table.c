#include "emulation/core/table.h"

#include "emulation/core/pass_rules.h"

#define PASS(name, note) [__NR_##name] = {#name, TREAT_PASS, NULL, 0, note},
#define FAIL(name, error, note) [__NR_##name] = {#name, TREAT_FAIL, NULL, error, note},
#define TRAP(name, note) [__NR_##name] = {#name, TREAT_TRAP, NULL, 0, note},
#define TRACE(name, note) [__NR_##name] = {#name, TREAT_TRACE, NULL, 0, note},
#define TRAP_UNLESS(name, rules, note) [__NR_##name] = {#name, TREAT_TRAP, rules, 0, note},
#define TRACE_UNLESS(name, rules, note) [__NR_##name] = {#name, TREAT_TRACE, rules, 0, note},

static const struct syscall_entry entries[SYSCALL_LIMIT] = {
#include "emulation/core/syscalls.def"
};

const struct syscall_entry *syscall_entry(int number)
{
	static const struct syscall_entry unknown;
	return number >= 0 && number < SYSCALL_LIMIT ? &entries[number] : &unknown;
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
