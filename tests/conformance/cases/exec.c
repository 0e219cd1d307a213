/* execve and execveat. The programs are builds of exec_target.c, which prints how it was started. */
#include "case.h"

#include <elf.h>
#include <spawn.h>
#include <sys/sendfile.h>

#define MAX_ARGUMENT_BYTES (32 * PAGE) /* the kernel's MAX_ARG_STRLEN, with the terminator */
#define LIST(...) ((char *[]){__VA_ARGS__, NULL})

static void copy_into(int fd, const char *source)
{
	int from = MUST(open(source, O_RDONLY));
	while (MUST(sendfile(fd, from, NULL, 1 << 20)) > 0)
		continue;
	MUST(close(from));
}

static void make_executable(const char *path, const char *text)
{
	make_file(path, text);
	MUST(chmod(path, 0755));
}

static void copy_executable(const char *path, const char *source)
{
	int fd = MUST(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0755));
	copy_into(fd, source);
	MUST(close(fd));
}

/* Makes a raw exec call in a child, and says how the child ended or why the call failed. */
static char *outcome_of(long number, long a, long b, long c, long d, long e)
{
	const int failure_base = 100;
	int status;
	pid_t child = start_child();
	if (child == 0) {
		syscall(number, a, b, c, d, e);
		_exit(failure_base + errno);
	}
	MUST(waitpid(child, &status, 0));
	if (WIFSIGNALED(status))
		return format("killed by SIG%s", sigabbrev_np(WTERMSIG(status)));
	errno = WEXITSTATUS(status) - failure_base;
	return errno > 0 ? NULL : format("exited with %d", WEXITSTATUS(status));
}

static char *run_with(const char *path, char **argv, char **envp)
{
	return outcome_of(SYS_execve, (long)path, (long)argv, (long)envp, 0, 0);
}

static char *run(const char *path)
{
	return run_with(path, LIST("zero", "one"), LIST("REPORT=arguments,names"));
}

/* Leaves names out, because the name that an exec by descriptor gives changed in Linux 6.14. */
static char *run_at(int fd, const char *path, int flags)
{
	return outcome_of(SYS_execveat, fd, (long)path, (long)LIST("zero", "one"), (long)LIST("A=b"), flags);
}

static void run_and_report_all(const char *name)
{
	SHOW_TEXT(run_with(target(name), LIST("zero", "", "two words"),
			   LIST("REPORT=arguments,names,auxv,memory,state")));
}

CASE(exec_dynamic)
{
	run_and_report_all("dynamic");
}

CASE(exec_non_pie)
{
	run_and_report_all("non-pie");
}

CASE(exec_static)
{
	run_and_report_all("static");
}

CASE(exec_static_pie)
{
	run_and_report_all("static-pie");
}

CASE(exec_sets_proc_cmdline_and_environ)
{
	SHOW_TEXT(
		run_with(target("dynamic"), LIST("zero", "", "two"), LIST("REPORT=proc", "no equals", "A=")));
	MUST(symlink(target("dynamic"), "program"));
	make_executable("script", "#!./program option\n");
	SHOW_TEXT(run_with("script", LIST("zero", "one"), LIST("REPORT=proc")));
}

FILE_CASE(exec_of_a_new_file)
{
	MUST(mkdir("d", 0755));
	copy_executable("d/a-program-with-a-long-name", target("dynamic"));
	MUST(symlink("d/a-program-with-a-long-name", "link"));
	SHOW_TEXT(run("d/a-program-with-a-long-name"));
	SHOW_TEXT(run("link"));
}

FILE_CASE(exec_needs_no_read_permission)
{
	copy_executable("program", target("dynamic"));
	MUST(chmod("program", 0100));
	SHOW_TEXT(run_with("program", LIST("zero"), LIST("A=b")));
}

FILE_CASE(exec_scripts)
{
	static const char *const lines[] = {
		"#!./program\n",
		"#!program",
		"#! \t./program  one argument\t with spaces \t\nsecond line\n",
		"#!./program -x\r\n",
		"#!./program\r\n",
		"#!./missing\n",
		"#!.\n",
		"#!\n",
		"#! \t \n",
		"#!./script\n",
	};
	MUST(symlink(target("dynamic"), "program"));
	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		SHOW_TEXT(lines[i]);
		make_executable("script", lines[i]);
		SHOW_TEXT(run("./script"));
	}
	make_executable("script", format("#!./program %s\n", repeated("a", 300)));
	SHOW_TEXT(run("./script"));
	make_executable("script", format("#!%sprogram\n", repeated("./", 150)));
	SHOW_TEXT(run("./script"));
	make_executable("script", "#!/bin/sh\necho \"$0\" \"$@\"\nexit 3\n");
	SHOW_TEXT(run("./script"));
}

CASE(exec_nested_scripts)
{
	MUST(symlink(target("dynamic"), "level0"));
	for (int level = 1; level <= 6; level++) {
		char *name = format("level%d", level);
		heading(name);
		make_executable(name, format("#!level%d option%d\n", level - 1, level));
		SHOW_TEXT(run(name));
	}
}

FILE_CASE(exec_by_descriptor)
{
	MUST(mkdir("d", 0755));
	copy_executable("d/program", target("dynamic"));
	MUST(symlink("program", "d/link"));
	int folder = MUST(open("d", O_RDONLY)), file = MUST(open("d/program", O_RDONLY | O_CLOEXEC));
	SHOW_TEXT(run_at(folder, "link", 0));
	SHOW_TEXT(run_at(folder, "link", AT_SYMLINK_NOFOLLOW));
	SHOW_TEXT(run_at(folder, "program", 1));
	SHOW_TEXT(run_at(folder, "", AT_EMPTY_PATH));
	SHOW_TEXT(run_at(file, "", 0));
	SHOW_TEXT(run_at(file, "program", 0));
	SHOW_TEXT(run_at(CLOSED_FD, "program", 0));
	SHOW_TEXT(run_at(CLOSED_FD, target("dynamic"), 0));
	SHOW_TEXT(run_at(open("d/program", O_PATH), "", AT_EMPTY_PATH));
	MUST(unlink("d/program"));
	SHOW_TEXT(run_at(file, "", AT_EMPTY_PATH));
	SHOW_TEXT(run(fd_path(file)));
}

CASE(exec_script_by_descriptor)
{
	MUST(symlink(target("dynamic"), "program"));
	make_executable("script", "#!./program\n");
	SHOW_TEXT(run_at(open("script", O_RDONLY), "", AT_EMPTY_PATH));
	SHOW_TEXT(run_at(open(".", O_RDONLY), "script", 0));
	/* The interpreter could not open /dev/fd/N once exec has closed it. */
	SHOW_TEXT(run_at(open("script", O_RDONLY | O_CLOEXEC), "", AT_EMPTY_PATH));
}

CASE(exec_memfd)
{
	int fd = MUST(memfd_create("program", MFD_CLOEXEC));
	copy_into(fd, target("dynamic"));
	SHOW_TEXT(run_at(fd, "", AT_EMPTY_PATH));
	SHOW_TEXT(run(fd_path(fd)));
}

CASE(exec_own_program_again)
{
	SHOW_TEXT(run_with("/proc/self/exe", LIST((char *)program_path, "exec_static"), LIST("A=b")));
}

FILE_CASE(exec_errors_of_the_path)
{
	make_file("plain", "#!/bin/sh\n");
	make_executable("through-plain", "#!plain\n");
	MUST(mkfifo("fifo", 0755));
	MUST(symlink("loop", "loop"));
	MUST(mkdir("closed", 0600));
	SHOW_TEXT(run("missing"));
	SHOW_TEXT(run(""));
	SHOW_TEXT(run("plain"));
	SHOW_TEXT(run("through-plain"));
	SHOW_TEXT(run("plain/x"));
	SHOW_TEXT(run("."));
	SHOW_TEXT(run("fifo"));
	SHOW_TEXT(run("/dev/null"));
	SHOW_TEXT(run("loop"));
	SHOW_TEXT(run("closed/x"));
	SHOW_TEXT(run(repeated("n", NAME_MAX + 1)));
	SHOW_TEXT(run(bad_pointer));
}

static char *run_with_header_field(size_t offset, uint16_t value)
{
	copy_executable("patched", target("dynamic"));
	int fd = MUST(open("patched", O_WRONLY));
	MUST(pwrite(fd, &value, sizeof(value), offset));
	MUST(close(fd));
	return run("patched");
}

CASE(exec_errors_of_the_format)
{
	make_executable("empty", "");
	make_executable("text", "echo no interpreter line\n");
	make_executable("magic-only", ELFMAG);
	copy_executable("header-only", target("dynamic"));
	MUST(truncate("header-only", sizeof(Elf64_Ehdr)));
	SHOW_TEXT(run("empty"));
	SHOW_TEXT(run("text"));
	SHOW_TEXT(run("magic-only"));
	SHOW_TEXT(run("header-only"));
	SHOW_TEXT(run_with_header_field(offsetof(Elf64_Ehdr, e_type), ET_REL));
	SHOW_TEXT(run_with_header_field(offsetof(Elf64_Ehdr, e_machine), EM_NONE));
	SHOW_TEXT(run_with_header_field(offsetof(Elf64_Ehdr, e_phentsize), 1));
	SHOW_TEXT(run_with_header_field(offsetof(Elf64_Ehdr, e_phnum), 0));
}

CASE(exec_errors_of_the_elf_interpreter)
{
	char *program = target("relative-interpreter");
	SHOW_TEXT(run(program));
	make_file("interpreter", repeated("not ELF\n", 100));
	SHOW_TEXT(run(program));
	MUST(chmod("interpreter", 0755));
	SHOW_TEXT(run(program));
	MUST(truncate("interpreter", 4));
	SHOW_TEXT(run(program));
	copy_executable("interpreter", LD_SO_PATH);
	SHOW_TEXT(run(program));
}

FILE_CASE(a_running_program_cannot_be_opened_for_writing)
{
	copy_executable("program", "/bin/sh");
	struct gate started = new_gate(), never = new_gate();
	pid_t child = start_child();
	if (child == 0) {
		MUST(dup2(never.fds[0], STDIN_FILENO));
		MUST(dup2(started.fds[1], STDOUT_FILENO));
		_exit(execl("./program", "sh", "-c", "echo up; read line", NULL));
	}
	SHOW_TEXT(read_text(started.fds[0]));
	TRY(open("program", O_WRONLY));
	SHOW(truncate("program", stat_of("program").st_size));
	SHOW_TEXT(kill_and_wait(child));
	TRY(open("program", O_WRONLY));
}

static char **many_arguments(size_t count, char *each)
{
	char **list = calloc(count + 1, sizeof(*list));
	while (count--)
		list[count] = each;
	return list;
}

CASE(exec_argument_limits)
{
	char *program = target("dynamic"), *longest = repeated("a", MAX_ARGUMENT_BYTES - 1);
	char **sizes = LIST("REPORT=sizes");
	/* Arguments may fill a quarter of the stack limit: here, 8 of the longest. */
	MUST(setrlimit(RLIMIT_STACK, &(struct rlimit){4 << 20, 4 << 20}));
	SHOW_TEXT(run_with(program, many_arguments(7, longest), sizes));
	SHOW_TEXT(run_with(program, many_arguments(8, longest), sizes));
	SHOW_TEXT(run_with(program, LIST("zero"), many_arguments(8, longest)));
	SHOW_TEXT(run_with(program, LIST(repeated("a", MAX_ARGUMENT_BYTES)), sizes));
	SHOW_TEXT(run_with(program, many_arguments(10000, "a"), sizes));
	SHOW_TEXT(run_with(program, many_arguments(140000, ""), sizes));
}

CASE(exec_argument_pointers)
{
	char *program = target("dynamic");
	SHOW_TEXT(run_with(program, NULL, NULL));
	SHOW_TEXT(run_with(program, LIST(NULL), LIST(NULL)));
	SHOW_TEXT(run_with(program, bad_pointer, NULL));
	SHOW_TEXT(run_with(program, LIST("zero"), bad_pointer));
	SHOW_TEXT(run_with(program, LIST("zero", bad_pointer), NULL));
	SHOW_TEXT(run_with(program, LIST("zero"), LIST(bad_pointer)));
}

CASE(exec_keeps_and_resets_process_state)
{
	MUST(mkdir("d", 0755));
	MUST(chdir("d"));
	MUST(open_new_file("marker", ""));
	MUST(open("marker", O_RDONLY | O_CLOEXEC));
	MUST(open(".", O_RDONLY));
	MUST(open(".", O_RDONLY | O_CLOEXEC));
	umask(027);
	handle_signal(SIGUSR1, SIG_IGN, 0);
	handle_signal(SIGUSR2, count_signal, 0);
	block_signal(SIGHUP);
	pid_t child = start_child();
	if (child == 0) {
		MUST(raise(SIGHUP));
		SHOW(execve("missing", LIST("zero"), NULL));
		MUST(execve(target("dynamic"), LIST("zero"), LIST("REPORT=state")));
	}
	SHOW_TEXT(wait_for(child));
}

static void *exec_target(void *unused)
{
	MUST(execve(target("dynamic"), LIST("zero"), LIST("REPORT=arguments,names,state")));
	return unused;
}

CASE(exec_from_a_thread)
{
	pid_t child = start_child();
	if (child == 0) {
		pthread_join(start_thread(exec_target, NULL), NULL);
		finish();
	}
	SHOW_TEXT(wait_for(child));
}

CASE(exec_after_vfork)
{
	char *program = target("dynamic"), **argv = LIST("zero");
	static volatile int first_error;
	pid_t child = vfork();
	if (child == 0) {
		execv("missing", argv);
		first_error = errno;
		execve(program, argv, NULL);
		_exit(1);
	}
	SHOW_TEXT(wait_for(MUST(child)));
	SHOW_TEXT(strerrorname_np(first_error));
	/* The child ran in this memory, so the exec must have left it alone. */
	CHECK(strcmp(program, target("dynamic")) == 0);
	SHOW_TEXT(argv[0]);
}

CASE(exec_by_posix_spawn)
{
	posix_spawn_file_actions_t actions;
	pid_t child;
	MUST(mkdir("d", 0755));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, "d");
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "output", O_WRONLY | O_CREAT, 0600);
	SHOW(posix_spawn(&child, target("dynamic"), &actions, NULL, LIST("zero"), LIST("A=b")));
	SHOW_TEXT(wait_for(child));
	SHOW_TEXT(file_text("d/output"));
	SHOW_TEXT(working_folder());
	SHOW_TEXT(strerrorname_np(posix_spawn(&child, "missing", NULL, NULL, LIST("zero"), LIST("A=b"))));
	SHOW_HEX(system("exit 3"));
}

FILE_CASE(exec_refuses_what_is_open_for_writing)
{
	copy_executable("program", target("static"));
	make_executable("script", "#!./program\n");
	int reader = MUST(open("program", O_RDONLY)), writer = MUST(open("program", O_WRONLY));
	SHOW_TEXT(run("./program"));
	SHOW_TEXT(run("./script"));
	MUST(close(writer));
	SHOW_TEXT(run_at(reader, "", AT_EMPTY_PATH));
	writer = MUST(open("script", O_RDWR));
	SHOW_TEXT(run("./script"));
	MUST(close(writer));
	SHOW_TEXT(run("./script"));
}

static void run_under_limit(const char *path, int resource, rlim_t limit)
{
	const pid_t child = start_child();
	if (child == 0) {
		MUST(setrlimit(resource, &(struct rlimit){limit, limit}));
		_exit(execve(path, LIST("zero"), LIST("REPORT=nothing")));
	}
	heading(format("%s, with limit %d at %lu", strrchr(path, '/'), resource, limit));
	SHOW_TEXT(wait_for(child));
}

CASE(exec_under_low_limits)
{
	static const struct {
		int resource;
		rlim_t limit;
	} limits[] = {{RLIMIT_AS, 8000 << 10},  {RLIMIT_AS, 4 << 20},   {RLIMIT_AS, 0},
		      {RLIMIT_NOFILE, 4},       {RLIMIT_NOFILE, 3},     {RLIMIT_NOFILE, 0},
		      {RLIMIT_STACK, 32 << 10}, {RLIMIT_DATA, 4 << 20}, {RLIMIT_NPROC, 0},
		      {RLIMIT_SIGPENDING, 0},   {RLIMIT_MEMLOCK, 0}};
	make_executable("script", format("#!%s\n", target("dynamic")));
	MUST(dup2(MUST(open("/dev/null", O_WRONLY | O_CLOEXEC)), STDERR_FILENO));
	for (size_t i = 0; i < COUNT_OF(limits); i++) {
		run_under_limit(target("dynamic"), limits[i].resource, limits[i].limit);
		run_under_limit(target("static"), limits[i].resource, limits[i].limit);
		run_under_limit("./script", limits[i].resource, limits[i].limit);
	}
}

CASE(exec_with_more_arguments_than_stack)
{
	char *large = repeated("x", 100 << 10);
	MUST(setrlimit(RLIMIT_STACK, &(struct rlimit){64 << 10, 64 << 10}));
	SHOW_TEXT(run_with(target("static"), LIST("zero", large), LIST("REPORT=nothing")));
}

static void *exec_once_alone(void *first)
{
	pthread_join(*(pthread_t *)first, NULL);
	sleep_ms(10);
	SHOW(execve(target("dynamic"), LIST("zero"), LIST("REPORT=arguments,names,state")));
	finish();
}

CASE(exec_by_a_thread_after_the_first_has_exited)
{
	static pthread_t first;
	const pid_t child = start_child();
	if (child == 0) {
		first = pthread_self();
		start_thread(exec_once_alone, &first);
		pthread_exit(NULL);
	}
	SHOW_TEXT(wait_for(child));
}
