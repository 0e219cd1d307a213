/* Prints docs/reference/syscalls.md from emulation/core/syscalls.def, the same on each architecture. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "emulation/core/table.h"
#include "emulation/proxied/table.h"
#include "supervisor/confinement/own_calls.h"

/* The table's numbers, in the order of their names. */
static int numbers[ROW_LIMIT], number_count;

#define FOR_EACH_NUMBER(number) \
	for (int place = 0, number = numbers[0]; place < number_count; number = numbers[++place])

static int by_name(const void *a, const void *b)
{
	return strcmp(usual_calls[*(const int *)a].name, usual_calls[*(const int *)b].name);
}

static void sort_numbers(void)
{
	for (int number = 0; number < ROW_LIMIT; number++)
		if (usual_calls[number].name)
			numbers[number_count++] = number;
	qsort(numbers, number_count, sizeof(*numbers), by_name);
}

static const char *mark_of(int number)
{
	return usual_calls[number].is_x86_only ? " (x86)" : "";
}

static int count_reaching_kernel(const struct syscall_entry *replaced, bool on_arm)
{
	int count = 0;
	FOR_EACH_NUMBER(number)
		count += !(on_arm && usual_calls[number].is_x86_only) &&
			 syscall_reaches_kernel(replaced[number].name ? &replaced[number]
								      : &usual_calls[number]);
	return count;
}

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
	       "| Architecture | Level | `--io direct` | `--io proxied` |\n|---|---|--:|--:|\n");
	for (int on_arm = 0; on_arm < 2; on_arm++)
		printf("| %s | `strict` | %d | **%d**, its default |\n| | The others | **%d**, their default "
		       "| %d |\n",
		       on_arm ? "64-bit Arm" : "x86-64", count_reaching_kernel(strict_calls, on_arm),
		       count_reaching_kernel(strict_proxied_calls, on_arm),
		       count_reaching_kernel(usual_calls, on_arm),
		       count_reaching_kernel(proxied_calls, on_arm));
	printf("\n");
}

static void print_strict_calls(void)
{
	printf("\n## At `strict`\n\nThese take the place of the rows above. Those marked P do so only with "
	       "proxied I/O.\n\n"
	       "| Call | Treatment | Note |\n|---|---|---|\n");
	FOR_EACH_NUMBER(number) {
		const struct syscall_entry *entry = &strict_proxied_calls[number];
		const bool is_always = strict_calls[number].name;
		if (!is_always && (!entry->name || syscall_reaches_kernel(entry) ||
				   !syscall_reaches_kernel(&usual_calls[number])))
			continue;
		printf("| `%s`%s%s | ", entry->name, mark_of(number), is_always ? "" : " (P)");
		print_treatment(entry);
		printf(" | %s |\n", entry->note);
	}
}

static bool is_supervisors(const struct own_call *call)
{
	return call->need < NEED_SANITIZERS && (call->processes & IN_SUPERVISOR);
}

static void print_own_calls(void)
{
	size_t count = 0;
	printf("\n## The supervisor's own\n\nOnce a guest runs, the supervisor can make only these, some of "
	       "them "
	       "only with the arguments in\n`supervisor/confinement/own_calls.h`:\n");
	for (const struct own_call *call = own_calls; call < own_calls + ARRAY_SIZE(own_calls); call++) {
		const struct own_call *first = own_calls;
		while (first < call && !(is_supervisors(first) && streq(first->name, call->name)))
			first++;
		if (first < call || !is_supervisors(call))
			continue;
		printf("`%s`%c", call->name, ++count % 8 ? ' ' : '\n');
	}
	printf("(%zu calls). On Arm it lacks those that only x86-64 has, and makes `dup3` and `epoll_pwait` "
	       "for two of them.\n",
	       count);
}

int main(void)
{
	sort_numbers();
	printf("# System calls\n\n"
	       "`./dev docs` makes this page from `emulation/core/syscalls.def`, as the build makes the "
	       "filter "
	       "and the\n"
	       "dispatcher. A call that is not listed gets ENOSYS, as does every call of the 32-bit x86, x32 "
	       "and 32-bit Arm ABIs.\n"
	       "Those marked (x86) do not exist on 64-bit Arm.\n\n");
	print_counts();
	printf("## By default\n\n| Treatment | Meaning |\n|---|---|\n"
	       "| **passes** | Goes straight to the host kernel. With an \"or\", only with the register "
	       "values in `emulation/core/pass_rules.h` |\n"
	       "| **checked** | Goes to the supervisor, which answers it or lets the kernel run it |\n"
	       "| answered | The supervisor answers it |\n"
	       "| runs as | The supervisor answers it, or has the kernel run that other call in its place |\n"
	       "| an errno, ignored | Always fails, or always gives 0 |\n\n"
	       "| Call | Treatment | Note |\n|---|---|---|\n");
	FOR_EACH_NUMBER(number) {
		printf("| `%s`%s | ", usual_calls[number].name, mark_of(number));
		print_treatment(&usual_calls[number]);
		printf(" | %s |\n", usual_calls[number].note);
	}
	printf("\nWith `--io proxied` these go to the supervisor as well, unless they can name no file:\n");
	FOR_EACH_NUMBER(number)
		if (proxied_calls[number].name)
			printf("`%s`\n", usual_calls[number].name);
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
