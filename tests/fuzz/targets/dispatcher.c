/*
 * The input is a byte that picks options, and scripts of system calls and their memory, which guest/puppet.c
 * makes inside a real sandbox. So this drives the filter, the listener, the tracer, every handler and the
 * VFS, and nothing is mocked.
 *
 * A file that is replayed gets a sandbox of its own. While fuzzing, many inputs share one, and the options
 * change with the sandbox. All that a failed one has played is saved as a single input.
 */
#include <stdio.h>

#include "tests/fuzz/cell/cell.h"

#define SCRIPTS_A_SANDBOX 4096
#define SEPARATOR "\n-- next script --\n"
#define FAILED_INPUT "crash-dispatcher"
/* Odd, so that every set of options gets its turn. */
#define VARIANT_STRIDE 37

int __lsan_do_recoverable_leak_check(void) __attribute__((weak));

static struct {
	bool is_fuzzing;
	uint8_t variant;
	struct cell *cell;
	unsigned script_count;
	struct buffer history;
} session;

static void begin_sandbox(uint8_t variant, unsigned script_count)
{
	session.variant = variant;
	session.script_count = 0;
	buffer_add(&session.history, &variant, 1);
	session.cell = cell_open(variant, script_count);
}

/* What libFuzzer saves from inside the cell goes with the cell. */
static _Noreturn void fail(void)
{
	int fd = open(FAILED_INPUT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	REQUIRE(write_all(fd, session.history.data, session.history.length) == 0);
	dprintf(STDOUT_FILENO, "the input is in " FAILED_INPUT "\n");
	_exit(EXIT_FAILURE);
}

static void end_sandbox(void)
{
	if (!session.cell)
		return;
	if (!cell_close(TAKE(session.cell)) ||
	    (__lsan_do_recoverable_leak_check && __lsan_do_recoverable_leak_check()))
		fail();
	buffer_free(&session.history);
}

/* False if the sandbox can take no more. */
static bool play(const uint8_t *script, size_t size)
{
	if (session.script_count++)
		buffer_add_text(&session.history, SEPARATOR);
	buffer_add(&session.history, script, size);
	return cell_play(session.cell, script, size) && session.script_count < SCRIPTS_A_SANDBOX;
}

static const uint8_t *end_of_script(const uint8_t *script, const uint8_t *end)
{
	return memmem(script, end - script, SEPARATOR, strlen(SEPARATOR)) ?: end;
}

static unsigned count_scripts(const uint8_t *script, const uint8_t *end)
{
	unsigned count = 1;
	for (; (script = end_of_script(script, end)) < end; script += strlen(SEPARATOR))
		count++;
	return MIN(count, SCRIPTS_A_SANDBOX);
}

static bool play_all(const uint8_t *script, const uint8_t *end)
{
	for (;;) {
		const uint8_t *stop = end_of_script(script, end);
		const bool goes_on = play(script, stop - script);
		if (!goes_on || stop == end)
			return goes_on;
		script = stop + strlen(SEPARATOR);
	}
}

/* Only libFuzzer calls this. It fuzzes if it is given folders, and replays if it is given files. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	struct stat st;
	session.is_fuzzing = stat((*argv)[*argc - 1], &st) || S_ISDIR(st.st_mode);
	return atexit(end_sandbox);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	if (!session.is_fuzzing)
		begin_sandbox(data[0], count_scripts(data + 1, data + size));
	else if (!session.cell)
		begin_sandbox(session.variant + VARIANT_STRIDE, SCRIPTS_A_SANDBOX);
	if (!play_all(data + 1, data + size) || !session.is_fuzzing)
		end_sandbox();
	return 0;
}
