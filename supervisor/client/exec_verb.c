#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/message.h"
#include "supervisor/client/exec_relay.h"
#include "supervisor/client/verbs.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/quantities.h"

struct exec_flags {
	const char *workdir, *timeout, *max_output, *tty, *no_tty, *no_stdin, *quiet;
	const char *cpu_time, *memory, *user, *detach, *leave_nothing;
	struct strings variables;
};

static void exec_flags_free(struct exec_flags *flags)
{
	strings_free(&flags->variables);
}

static int read_quantity(const char *flag, enum quantity kind, const char *text, uint64_t *value)
{
	const char *fault = text ? quantity_parse(kind, text, value) : NULL;
	if (text && !fault && !*value)
		fault = "it must be above 0";
	return fault ? report_error("%s %s: %s", flag, text, fault) : 0;
}

static int resolve_variables(const struct strings *given, struct strings *assignments)
{
	for (size_t i = 0; i < given->count; i++) {
		const char *item = given->items[i], *value = getenv(item);
		if (!*item || *item == '=')
			return report_error("-e: a variable needs a name");
		if (strchr(item, '='))
			strings_add(assignments, item);
		else if (value)
			strings_add_owned(assignments, xprintf("%s=%s", item, value));
	}
	return 0;
}

static bool stdin_is_empty(void)
{
	struct stat st;
	return fstat(STDIN_FILENO, &st) || (S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3));
}

/* A pty merges stderr into stdout and changes line ends, so not if any of them is redirected. */
static bool wants_terminal(const struct exec_flags *flags)
{
	return flags->tty || (!flags->no_tty && !flags->detach && isatty(STDIN_FILENO) &&
			      isatty(STDOUT_FILENO) && isatty(STDERR_FILENO));
}

static int start_detached(struct client *client, Trapbox__Exec *exec)
{
	if (exec->terminal)
		*exec->terminal = *MESSAGE(TerminalSize, terminal_size, .rows = 24, .columns = 80);
	const int err = client_call(client, REQUEST(EXEC, exec, exec), TRAPBOX__RESPONSE__BODY_STARTED);
	if (!err)
		printf("%lu\n", client->response->started->command);
	return err;
}

static int run_in(const char *name, char **arguments, const struct exec_flags *flags)
{
	Trapbox__TerminalSize size = TRAPBOX__TERMINAL_SIZE__INIT;
	Trapbox__Exec *exec = MESSAGE(Exec, exec, .workdir = bytes_of_text(flags->workdir),
				      .stdin = !flags->no_stdin && !flags->detach && !stdin_is_empty(),
				      .user = (char *)flags->user, .background = flags->detach != NULL,
				      .leaves_nothing = flags->leave_nothing != NULL,
				      .terminal = wants_terminal(flags) ? &size : NULL);
	AUTO_STRINGS struct strings variables = {0};
	/* The sandbox's own is that of whoever started it. */
	if (exec->terminal && getenv("TERM"))
		strings_add_owned(&variables, xprintf("TERM=%s", getenv("TERM")));
	if (resolve_variables(&flags->variables, &variables) ||
	    read_quantity("--timeout", QUANTITY_TIME, flags->timeout, &exec->timeout_ms) ||
	    read_quantity("--cpu-time", QUANTITY_TIME, flags->cpu_time, &exec->cpu_time_ms) ||
	    read_quantity("--memory", QUANTITY_SIZE, flags->memory, &exec->memory_bytes) ||
	    read_quantity("--max-output", QUANTITY_SIZE, flags->max_output, &exec->max_output))
		return EXIT_TRAPBOX_ERROR;
	while (arguments[exec->n_arguments])
		exec->n_arguments++;
	exec->n_environment = variables.count;
	AUTO_FREE ProtobufCBinaryData *argument_list = exec->arguments =
		bytes_of_strings(arguments, exec->n_arguments);
	AUTO_FREE ProtobufCBinaryData *variable_list = exec->environment =
		bytes_of_strings(variables.items, variables.count);
	AUTO_CLIENT struct client client;
	if (client_open(&client, name))
		return EXIT_TRAPBOX_ERROR;
	return exec->background ? verb_exit_status(start_detached(&client, exec))
				: exec_relay(&client, exec, flags->quiet);
}

int command_exec(int argc UNUSED, char **argv)
{
	CLEANUP(exec_flags_free) struct exec_flags flags = {0};
	const struct verb_option options[] = {
		{"workdir", 'w', "DIR", "Start in DIR; a relative one counts from the sandbox's own",
		 .value = &flags.workdir},
		{"env", 'e', "NAME[=VALUE]", "Set a variable, or pass on yours; may be repeated",
		 .values = &flags.variables},
		{"timeout", 0, "TIME", "Then kill the command and all that it started",
		 .value = &flags.timeout},
		{"cpu-time", 0, "TIME", "Kill it once it and its children have used this much",
		 .value = &flags.cpu_time},
		{"memory", 0, "SIZE", "Kill it if it and its children hold more", .value = &flags.memory},
		{"user", 'u', "USER[:GROUP]", "In place of the sandbox's own", .value = &flags.user},
		{"leave-nothing", .help = "When it ends, kill all that it started",
		 .value = &flags.leave_nothing},
		{"detach", 'd',
		 .help = "Leave it in the background, and print its number for attach and kill",
		 .value = &flags.detach},
		{"max-output", 0, "SIZE", "In place of the sandbox's own", .value = &flags.max_output},
		{"tty", 't', .help = "Give it a pty; the default when all three streams are a terminal",
		 .value = &flags.tty},
		{"no-tty", 'T', .help = "Give it pipes, even on a terminal", .value = &flags.no_tty},
		{"no-stdin", 'n', .help = "Leave stdin unread", .value = &flags.no_stdin},
		{"quiet", 'q', .help = "No hints on stderr", .value = &flags.quiet},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "exec NAME [OPTION...] [--] COMMAND [ARG...]",
		.about = "Runs COMMAND in a sandbox from `trapbox start`, and exits as `trapbox run` would.\n"
			 "What the command leaves in the background goes on.",
		.own = options,
		.has_subject = true,
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (!err && !line.subject)
		err = report_error("usage: trapbox %s", line.usage);
	if (!err && flags.tty && flags.no_tty)
		err = report_error("--tty and --no-tty cannot be used together");
	return err ? verb_exit_status(err) : run_in(line.subject, line.operands, &flags);
}
