/*
 * Writes a seccomp filter, at build time. In the guest's, from emulation/core/syscalls.def, whatever no rule
 * names goes to the supervisor, which has a handler for it or answers ENOSYS. In the supervisor's it raises
 * SIGSYS.
 */
#include <fcntl.h>
#include <seccomp.h>
#include <stdio.h>

#include "emulation/core/table.h"
#include "emulation/proxied/table.h"
#include "supervisor/confinement/own_calls.h"

static int add_pass_rule(scmp_filter_ctx filter, int number, const struct pass_rule *rule)
{
	struct scmp_arg_cmp tests[ARRAY_SIZE(rule->tests)];
	unsigned count = 0;
	for (const struct register_test *test = rule->tests; count < ARRAY_SIZE(tests) && test->mask; test++)
		tests[count++] = SCMP_CMP(test->index, SCMP_CMP_MASKED_EQ, test->mask, test->value);
	return seccomp_rule_add_exact_array(filter, SCMP_ACT_ALLOW, number, count, tests);
}

static int add_entry(scmp_filter_ctx filter, int number, const struct syscall_entry *entry)
{
	int err = 0;
	for (const struct pass_rule *rule = entry->pass_rules; !err && rule && rule->tests[0].mask; rule++)
		err = add_pass_rule(filter, number, rule);
	if (err)
		return err;
	switch (entry->treatment) {
	case TREAT_PASS:
		return seccomp_rule_add_exact(filter, SCMP_ACT_ALLOW, number, 0);
	case TREAT_FAIL:
		return seccomp_rule_add_exact(filter, SCMP_ACT_ERRNO(entry->error), number, 0);
	case TREAT_TRACE:
		return seccomp_rule_add_exact(filter, SCMP_ACT_TRACE(0), number, 0);
	default:
		return 0;
	}
}

static int fail(const char *what, int err)
{
	(void)fprintf(stderr, "make-filter: %s: %s\n", what, strerror(-err));
	return 1;
}

static int add_guest_calls(scmp_filter_ctx filter, const struct syscall_entry *replaced)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		int err = add_entry(filter, number, syscall_entry_with(replaced, number));
		if (err)
			return fail(syscall_entry(number)->name, err);
	}
	/* So that no number of a guest's is ever taken for a call that this architecture lacks. */
	for (int number = SYSCALL_LIMIT; number < ROW_LIMIT; number++) {
		int err = usual_calls[number].name
				  ? seccomp_rule_add_exact(filter, SCMP_ACT_ERRNO(ENOSYS), number, 0)
				  : 0;
		if (err)
			return fail(usual_calls[number].name, err);
	}
	return 0;
}

static int add_own_calls(scmp_filter_ctx filter, enum own_process process)
{
	for (const struct own_call *call = own_calls; call < own_calls + ARRAY_SIZE(own_calls); call++) {
		if (call->number >= SYSCALL_LIMIT || !(call->processes & process) ||
		    (call->need == NEED_SANITIZERS && !FOR_SANITIZERS))
			continue;
		int err = call->need == NEED_NEVER
				  ? seccomp_rule_add_exact(filter, SCMP_ACT_ERRNO(ENOSYS), call->number, 0)
				  : add_pass_rule(filter, call->number, &call->rule);
		if (err)
			return fail(call->name, err);
	}
	return 0;
}

static enum own_process process_named(const char *name)
{
	return streq(name, "supervisor") ? IN_SUPERVISOR
	       : streq(name, "broker")   ? IN_BROKER
	       : streq(name, "dialer")   ? IN_DIALER
	       : streq(name, "gateway")  ? IN_GATEWAY
					 : IN_UNPACKER;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return fail("usage: make-filter OUTPUT "
			    "[strict-]direct|[strict-]proxied|supervisor|broker|dialer|unpacker|gateway",
			    -EINVAL);
	const bool proxied = strstr(argv[2], "proxied"), for_guest = proxied || strstr(argv[2], "direct");
	const struct syscall_entry *replaced = replaced_calls_for(strstr(argv[2], "strict"), proxied);
	/* The machine that builds need not be able to run the filter. */
	seccomp_api_set(6);
	scmp_filter_ctx filter = seccomp_init(for_guest                          ? SCMP_ACT_NOTIFY
					      : process_named(argv[2]) & ~IN_ALL ? SCMP_ACT_ERRNO(ENOSYS)
										 : SCMP_ACT_TRAP);
	if (!filter)
		return fail("seccomp_init", -ENOMEM);
	int err = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS))
			  ?: seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
	if (err)
		return fail("seccomp_attr_set", err);
	if (for_guest ? add_guest_calls(filter, replaced) : add_own_calls(filter, process_named(argv[2])))
		return 1;
	int fd = or_errno(open(argv[1], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
	err = fd < 0 ? fd : seccomp_export_bpf(filter, fd);
	return err ? fail(argv[1], err) : 0;
}
