/* Picks the verb. */
#include <fcntl.h>
#include <stdio.h>

#include "base/broker.h"
#include "base/features.h"
#include "base/message.h"
#include "base/spelling.h"
#include "supervisor/audit/learn.h"
#include "supervisor/client/verbs.h"
#include "supervisor/control/serve.h"
#include "supervisor/image/images.h"
#include "supervisor/launch/doctor.h"
#include "supervisor/policy/command.h"
#include "supervisor/run.h"
#include "supervisor/state/commands.h"
#include "supervisor/state/snapshot_commands.h"
#include "supervisor/stdio/own_signals.h"

static const struct verb {
	const char *name;
	int (*run)(int argc, char **argv); /* argv[0] is the verb; returns the exit status */
	const char *help;
} verbs[] = {
	{"run", command_run, "Run a command in a sandbox"},
	{"start", command_start, "Start a long-lived sandbox"},
	{"exec", command_exec, "Run a command in a long-lived sandbox"},
	{"ps", command_ps, "List the commands of a long-lived sandbox"},
	{"attach", command_attach, "Follow the output of a command that runs in the background"},
	{"kill", command_kill, "Kill a command of a long-lived sandbox, or what commands have left"},
	{"cp", command_cp, "Copy files into a long-lived sandbox, or out of it"},
	{"update", command_update, "Change a running sandbox's network rules, ports, secrets and limits"},
	{"pause", command_pause, "Freeze the processes of a long-lived sandbox"},
	{"resume", command_resume, "Let a paused sandbox go on"},
	{"stop", command_stop, "Stop a long-lived sandbox, and keep its changes"},
	{"serve", command_serve, "Serve a sandbox to a program, over stdin and stdout"},
	{"policy", command_policy, "Check a policy file, or show what options come to"},
	{"diff", command_diff, "List what a kept sandbox has changed"},
	{"apply", command_apply, "Write a kept sandbox's changes to the host"},
	{"revert", command_revert, "Drop some of a kept sandbox's changes"},
	{"ls", command_ls, "List the kept sandboxes"},
	{"rm", command_rm, "Remove kept sandboxes, or snapshots"},
	{"snapshot", command_snapshot, "Save a sandbox's files under a tag"},
	{"snapshots", command_snapshots, "List a sandbox's snapshots"},
	{"restore", command_restore, "Roll a sandbox's files back to a snapshot"},
	{"image", command_image, "Pull, list, remove, commit and save container images"},
	{"learn", command_learn, "Run a command that you trust, and write the policy that it needs"},
	{"doctor", command_doctor, "Show what this host offers, and what to do about the rest"},
};

static int print_help(void)
{
	puts("Usage: trapbox COMMAND [ARG...]\n\n"
	     "Runs untrusted Linux programs with a virtual file system and network, without privileges.\n");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		printf("  %-10s %s\n", verbs[i].name, verbs[i].help);
	puts("\n`trapbox COMMAND --help` lists a command's options, and `trapbox --version` gives the "
	     "version.");
	return 0;
}

static int run_verb(int argc, char **argv)
{
	struct suggestion meant = {.typed = argv[0]};
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
		if (streq(argv[0], verbs[i].name))
			return features_load() ? EXIT_TRAPBOX_ERROR : verbs[i].run(argc, argv);
		suggestion_consider(&meant, verbs[i].name);
	}
	if (streq(argv[0], "pull") || streq(argv[0], "commit") || streq(argv[0], "save") ||
	    streq(argv[0], "images"))
		report_error("unknown command %s: did you mean image %s?", argv[0],
			     streq(argv[0], "images") ? "ls" : argv[0]);
	else if (meant.word)
		report_error("unknown command %s: did you mean %s?", argv[0], meant.word);
	else if (argv[0][0] == '-')
		report_error("options follow the command, as in trapbox run %s; see trapbox --help", argv[0]);
	else
		report_error(
			"unknown command %s: for a program, write trapbox run -- %s; or see trapbox --help",
			argv[0], argv[0]);
	return EXIT_TRAPBOX_ERROR;
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		report_error("no command given: try trapbox run -- COMMAND, or trapbox --help");
		return EXIT_TRAPBOX_ERROR;
	}
	if (streq(argv[1], "--version") || streq(argv[1], "version")) {
		puts("trapbox " TRAPBOX_VERSION);
		return 0;
	}
	if (streq(argv[1], "help") && argc > 2)
		return run_verb(2, (char *[]){argv[2], "--help", NULL});
	if (streq(argv[1], "--help") || streq(argv[1], "-h") || streq(argv[1], "help"))
		return print_help();
	return run_verb(argc - 1, argv + 1);
}

/*
 * Otherwise a file of ours would get the number of a closed stdout, and with it what is printed. O_PATH
 * refuses reads and writes as a closed descriptor does, and is how the guest's stdio tells that this one was
 * closed.
 */
static void reserve_closed_stdio(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_PATH | O_CLOEXEC) != fd)
			_exit(EXIT_TRAPBOX_ERROR);
}

int main(int argc, char **argv)
{
	reserve_closed_stdio();
	int status = dispatch(argc, argv);
	if ((fflush(stdout) || ferror(stdout)) && !status) {
		report_errno(errno, "writing to stdout");
		status = EXIT_TRAPBOX_ERROR;
	}
	die_if_planned(status);
	broker_stop();
	return status;
}
