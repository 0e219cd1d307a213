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
		printf("**passes**");
	else if (entry->treatment == TREAT_FAIL)
		printf("%s", entry->error ? strerrorname_np(entry->error) : "ignored");
	else if (entry->runs_as)
		printf("runs as `%s`", entry->runs_as);
	else if (entry->continues)
		printf("**checked%s**", entry->pass_rules ? ", or passes" : "");
	else if (entry->pass_rules || entry->passes_if_approved)
		printf("**passes**, or %s", entry->error ? strerrorname_np(entry->error) : "answered");
	else if (entry->error)
		printf("answered, or %s", strerrorname_np(entry->error));
	else
		printf("answered");
}

static void print_counts(void)
{
	printf("## What reaches the kernel\n\n"
	       "A call counts if the kernel can run it in a guest's task, with any arguments and by any way: "
	       "it passes\n"
	       "the filter, a handler lets it continue, or another call is turned into it. The supervisor "
	       "refuses to\n"
	       "continue any other. These are in bold below. [The supervisor's own "
	       "calls](#the-supervisors-own) are\n"
	       "not counted, though many are made for a guest, on checked copies of its arguments. Nor is "
	       "the one\n"
	       "`execveat` that starts the loader, before there is a guest.\n\n"
	       "| Level | `--io direct` | `--io proxied` |\n|---|--:|--:|\n"
	       "| `strict` | %d | **%d**, its default |\n| The others | **%d**, their default | %d |\n\n",
	       syscalls_reaching_kernel(strict_calls), syscalls_reaching_kernel(strict_proxied_calls),
	       syscalls_reaching_kernel(NULL), syscalls_reaching_kernel(proxied_calls));
}

static void print_strict_calls(void)
{
	printf("\n## At `strict`\n\nThese take the place of the rows above. Those marked P do so only with "
	       "proxied I/O.\n\n"
	       "| Call | Treatment | Note |\n|---|---|---|\n");
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		const struct syscall_entry *entry = &strict_proxied_calls[number];
		const bool is_always = strict_calls[number].name;
		if (!is_always && (!entry->name || syscall_reaches_kernel(entry) ||
				   !syscall_reaches_kernel(syscall_entry(number))))
			continue;
		printf("| `%s`%s | ", entry->name, is_always ? "" : " (P)");
		print_treatment(entry);
		printf(" | %s |\n", entry->note);
	}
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
		if (call->need >= NEED_SANITIZERS || !(call->processes & IN_SUPERVISOR) ||
		    listed[call->number])
			continue;
		listed[call->number] = true;
		printf("`%s`%c", call->name, ++count % 8 ? ' ' : '\n');
	}
	printf("(%zu calls).\n", count);
}

int main(void)
{
	const struct syscall_entry *known[SYSCALL_LIMIT];
	size_t count = 0;
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		const struct syscall_entry *entry = syscall_entry(number);
		if (entry->name)
			known[count++] = entry;
	}
	qsort(known, count, sizeof(*known), by_name);
	printf("# System calls\n\n"
	       "`./dev docs` makes this page from `emulation/core/syscalls.def`, as the build makes the "
	       "filter "
	       "and the\n"
	       "dispatcher. A call that is not listed gets ENOSYS, as does every call of the x86 and x32 "
	       "ABIs.\n\n");
	print_counts();
	printf("## By default\n\n| Treatment | Meaning |\n|---|---|\n"
	       "| **passes** | Goes straight to the host kernel. With an \"or\", only with the register "
	       "values in `emulation/core/pass_rules.h` |\n"
	       "| **checked** | Goes to the supervisor, which answers it or lets the kernel run it |\n"
	       "| answered | The supervisor answers it |\n"
	       "| runs as | The supervisor answers it, or has the kernel run that other call in its place |\n"
	       "| an errno, ignored | Always fails, or always gives 0 |\n\n"
	       "| Call | Treatment | Note |\n|---|---|---|\n");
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
	print_strict_calls();
	print_own_calls();
	return 0;
}
