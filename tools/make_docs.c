/* Prints docs/reference/syscalls.md from emulation/core/syscalls.def. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "emulation/core/table.h"
#include "emulation/proxied/table.h"
#include "supervisor/confinement/own_calls.h"

static void print_treatment(const struct syscall_entry *entry)
{
	if (entry->treatment == TREAT_PASS)
		printf("passes");
	else if (entry->treatment == TREAT_FAIL)
		printf("%s", strerrorname_np(entry->error));
	else
		printf("%s%s", entry->treatment == TREAT_TRAP ? "trapped" : "traced",
		       entry->pass_rules ? ", or passes" : "");
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(const struct syscall_entry **)a)->name, (*(const struct syscall_entry **)b)->name);
}

static void print_own_calls(void)
{
	bool listed[SYSCALL_LIMIT] = {0};
	size_t count = 0;
	printf("\n## The supervisor's own\n\nOnce a guest runs, the supervisor can make only these, some of "
	       "them "
	       "only with the arguments in\n`supervisor/confinement/own_calls.h`:\n");
	for (const struct own_call *call = own_calls; call < own_calls + ARRAY_SIZE(own_calls); call++) {
		if (call->need >= NEED_SANITIZERS || listed[call->number])
			continue;
		listed[call->number] = true;
		printf("`%s`%c", call->name, ++count % 8 ? ' ' : '\n');
	}
	printf("(%zu calls).\n", count);
}

int main(void)
{
	const struct syscall_entry *known[SYSCALL_LIMIT];
	size_t count = 0, passing = 0, conditional = 0, failing = 0;
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		const struct syscall_entry *entry = syscall_entry(number);
		if (entry->name)
			known[count++] = entry;
		passing += entry->treatment == TREAT_PASS;
		conditional += entry->pass_rules != NULL;
		failing += entry->treatment == TREAT_FAIL;
	}
	qsort(known, count, sizeof(*known), by_name);
	printf("# System calls\n\n"
	       "`./dev docs` makes this page from `emulation/core/syscalls.def`, as the build makes the "
	       "filter "
	       "and the\n"
	       "dispatcher. A call that is not listed gets ENOSYS, as does every call of the x86 and x32 "
	       "ABIs.\n\n"
	       "| Treatment | Calls | Meaning |\n|---|---|---|\n"
	       "| passes | %zu | Goes straight to the host kernel |\n"
	       "| ..., or passes | %zu | Passes with the register values in `emulation/core/pass_rules.h` |\n"
	       "| trapped, traced | %zu | Goes to the supervisor, by a notification or by a tracer stop |\n"
	       "| an errno | %zu | Always fails |\n\n"
	       "| Call | Treatment | Note |\n|---|---|---|\n",
	       passing, conditional, count - passing - conditional - failing, failing);
	for (size_t i = 0; i < count; i++) {
		printf("| `%s` | ", known[i]->name);
		print_treatment(known[i]);
		printf(" | %s |\n", known[i]->note);
	}
	printf("\nWith `--io proxied` these go to the supervisor as well, unless they can name no file:\n");
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (syscall_entry_with(proxied_calls, number) != syscall_entry(number))
			printf("`%s`\n", syscall_entry(number)->name);
	printf("\nOn descriptors 1 and 2 it is the other way round: `write` and `writev` pass even then, and "
	       "in\n"
	       "both modes these trap, as on 1000 to 1007, so that [a file there acts as "
	       "one](terminals.md#files):\n");
#define STREAM_CALL(name, command, handler)                   \
	printf("`%s`%s\n", #name,                             \
	       (command) == IF_REOPENED ? " (not on 1 and 2)" \
	       : (command) < 0          ? ""                  \
					: " with `" #command "`");
#include "emulation/files/stream_calls.def"
	print_own_calls();
	return 0;
}
