/* ptrace: its stops and events, and what a tracer can see and change at them. */
#include <elf.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tracing.h"

static volatile long word = 1;

static long message_of(pid_t tid)
{
	long message;
	MUST(ptrace(PTRACE_GETEVENTMSG, tid, 0, &message));
	return message;
}

static const char *status_line(pid_t pid, const char *key)
{
	const char *line = strstr(file_text(format("/proc/%d/status", pid)), key) + strlen(key) + 1;
	return format("%.*s", (int)strcspn(line, "\n"), line);
}

static void await_sleep(pid_t pid)
{
	for (int asleep = 0; asleep < 3; sleep_ms(2))
		asleep = *status_line(pid, "State:") == 'S' ? asleep + 1 : 0;
}

CASE(ptrace_errors)
{
	struct registers values;
	const pid_t idle = start_idle_child();
	SHOW(ptrace(PTRACE_ATTACH, UNUSED_PID, 0, 0));
	SHOW(ptrace(PTRACE_ATTACH, getpid(), 0, 0));
	SHOW(ptrace(PTRACE_ATTACH, 1, 0, 0));
	SHOW(ptrace(PTRACE_CONT, idle, 0, 0));
	SHOW(ptrace(PTRACE_SEIZE, idle, 1, 0));
	SHOW(ptrace(PTRACE_SEIZE, idle, 0, 1 << 30));
	SHOW(ptrace(PTRACE_SEIZE, idle, 0, 0));
	SHOW(ptrace(PTRACE_SEIZE, idle, 0, 0));
	SHOW(get_registers(idle, &values));
	SHOW(ptrace(PTRACE_DETACH, idle, 0, 0));
	SHOW(waitpid(idle, NULL, WNOHANG));
	SHOW_TEXT(kill_and_wait(idle));

	const pid_t child = start_tracee(0);
	if (!child)
		_exit(ptrace(PTRACE_TRACEME, 0, 0, 0) ? errno : 0);
	SHOW(syscall(SYS_ptrace, 0x7777, child, 0, 0));
	SHOW(ptrace(PTRACE_INTERRUPT, child, 0, 0));
	SHOW(ptrace(PTRACE_LISTEN, child, 0, 0));
	SHOW(ptrace(PTRACE_CONT, child, 0, 99));
	SHOW(ptrace(PTRACE_SETOPTIONS, child, 0, 1 << 30));
	SHOW(ptrace(PTRACE_PEEKDATA, child, 8, 0));
	SHOW(ptrace(PTRACE_POKEDATA, child, 8, 0));
	SHOW(ptrace(PTRACE_PEEKUSER, child, 3, 0));
	SHOW(ptrace(PTRACE_POKEUSER, child, 1 << 20, 0));
	SHOW(get_registers(child, bad_pointer));
	SHOW(ptrace(PTRACE_GETSIGINFO, child, 0, bad_pointer));
	SHOW(ptrace(PTRACE_GETSIGMASK, child, 4, &values));
	SHOW(ptrace(PTRACE_GETREGSET, child, 0x7777, &(struct iovec){&values, sizeof(values)}));
	SHOW(ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&values, 7}));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}

static __attribute__((noinline)) long twice(long value)
{
	return 2 * value;
}

CASE(ptrace_stops_at_a_breakpoint_and_a_step)
{
	const pid_t child = start_tracee(0);
	if (!child) {
		word = twice(word);
		_exit((int)word);
	}
	const long code = ptrace(PTRACE_PEEKTEXT, child, twice, 0);
	CHECK(code == *(long *)twice);
	SHOW(ptrace(PTRACE_POKETEXT, child, twice, WITH_BREAKPOINT(code)));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW(info_of(child).si_code);
	SHOW_TEXT(status_line(child, "State:"));
	CHECK(strtol(status_line(child, "TracerPid:"), NULL, 10) == getpid());
	struct registers values = registers_of(child);
	PC(values) -= PC_PAST_BREAKPOINT;
	CHECK(PC(values) == (uintptr_t)twice);
	FIRST_ARGUMENT(values) = 21;
	SHOW(ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &(struct iovec){&values, sizeof(values.general)}));
	SHOW(ptrace(PTRACE_POKETEXT, child, twice, code));
	SHOW_TEXT(after(PTRACE_SINGLESTEP, child, 0));
	SHOW(info_of(child).si_code);
	CHECK(PC(registers_of(child)) - (uintptr_t)twice <= 4);
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}

/* Some pass, some trap, some are rewritten, some are the fast path's, and one is refused. */
static _Noreturn void make_calls_of_each_kind(void)
{
	struct stat st;
	int ends[2];
	syscall(SYS_getuid);
	stat("missing", &st);
	stat("/", &st);
	close(open("/dev/null", O_RDONLY));
	close(open("/", O_PATH));
	OLD_CALL(pipe, ends);
	syscall(SYS_dup, CLOSED_FD);
	OLD_CALL(alarm, 0);
	OLD_CALL(select, 0, 0, 0, 0, &(struct timeval){0, 1000});
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	execl("missing", "missing", NULL);
	syscall(SYS_sethostname, NULL, -1);
	_exit(3);
}

static const char *call_at_stop(pid_t tid)
{
	struct __ptrace_syscall_info info;
	MUST(ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(info), &info));
	const struct registers values = registers_of(tid);
	return format("phase %d of %lld, %lld", info.op, (long long)values.number,
		      (long long)RESULT(values) < 0 ? (long long)RESULT(values) : 0);
}

static void show_calls_to_the_end(pid_t child)
{
	for (const char *stop; strncmp(stop = after(PTRACE_SYSCALL, child, 0), "stop", 4) == 0;)
		SHOW_TEXT(format("%s: %s", stop, call_at_stop(child)));
}

CASE(ptrace_stops_once_at_each_entry_and_exit)
{
	const pid_t child = start_tracee(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT);
	if (!child)
		make_calls_of_each_kind();
	show_calls_to_the_end(child);
}

CASE(ptrace_stops_after_each_step_over_a_call)
{
	const pid_t child = start_tracee(0);
	if (!child)
		make_calls_of_each_kind();
	while (strncmp(after(PTRACE_SINGLESTEP, child, 0), "stop", 4) == 0) {
		const int code = info_of(child).si_code;
		if (registers_of(child).number >= 0 || code != TRAP_TRACE)
			SHOW_TEXT(format("%s, code %d", call_at_stop(child), code));
	}
}

CASE(ptrace_changes_a_call_at_its_stops)
{
	const pid_t child = start_tracee(0);
	if (!child) {
		SHOW(syscall(SYS_getpid, OLD_PATH("made"), 0700));
		SHOW(OLD_CALL(mkdir, "skipped", 0700));
		SHOW(OLD_CALL(rmdir, "missing"));
		finish();
	}
	for (int changes = 0; changes < 3 && after(PTRACE_SYSCALL, child, 0);) {
		struct registers values = registers_of(child);
		const bool is_entry = is_at_entry(&values);
		if (is_entry && values.number == SYS_getpid) {
			values.number = OLD_NUMBER(mkdir);
		} else if (is_entry && values.number == OLD_NUMBER(mkdir)) {
			values.number = -1;
			RESULT(values) = 77;
		} else if (!is_entry && values.number == OLD_NUMBER(rmdir)) {
			RESULT(values) = -EROFS;
		} else {
			continue;
		}
		MUST(set_registers(child, &values));
		changes++;
	}
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW_TEXT(listing("."));
}

/* Of a call that traps, one that is rewritten and one that passes. A filter on Arm sees the old argument. */
CASE(ptrace_changes_the_first_argument_of_a_call)
{
	MUST(mkdir("d", 0700));
	const long folder = MUST(open("d", O_RDONLY));
	const long calls[] = {SYS_fchdir, SYS_dup, SYS_close};
	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		const pid_t child = start_tracee(0);
		if (!child) {
			SHOW(syscall(calls[i], CLOSED_FD));
			SHOW_TEXT(working_folder());
			finish();
		}
		SHOW_TEXT(after(PTRACE_SYSCALL, child, 0));
		struct registers values = registers_of(child);
		CHECK(values.number == calls[i]);
		FIRST_ARGUMENT(values) = folder;
		MUST(set_registers(child, &values));
		SHOW_TEXT(after(PTRACE_CONT, child, 0));
	}
}

CASE(ptrace_passes_changes_and_drops_signals)
{
	const pid_t child = start_tracee(PTRACE_O_TRACEEXIT);
	if (!child) {
		handle_signal(SIGUSR2, count_signal, 0);
		for (int i = 0; i < 3; i++)
			kill(getpid(), i == 2 ? SIGUSR2 : SIGUSR1);
		SHOW(signals_counted);
		kill(getpid(), SIGWINCH);
		kill(getpid(), SIGTERM);
	}
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	CHECK(info_of(child).si_pid == child && info_of(child).si_uid == getuid());
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, SIGUSR2));
	SHOW_TEXT(after(PTRACE_SINGLESTEP, child, SIGUSR2));
	CHECK(PC(registers_of(child)) == (uintptr_t)count_signal);
	uint64_t mask;
	SHOW(ptrace(PTRACE_GETSIGMASK, child, sizeof(mask), &mask));
	SHOW_HEX(mask);
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, SIGWINCH));
	SHOW_TEXT(after(PTRACE_CONT, child, SIGTERM));
	SHOW(message_of(child));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}

static void wait_in_call(int kind)
{
	char byte;
	int ends[2];
	MUST(pipe(ends));
	const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	MUST(bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t))
		     ?: listen(listener, 1));
	const int poller = epoll_create1(0);
	kill(getpid(), SIGSTOP);
	_exit(kind == 0   ? (int)read(ends[0], &byte, 1)
	      : kind == 1 ? accept(listener, NULL, NULL)
			  : epoll_wait(poller, &(struct epoll_event){0}, 1, 60000));
}

CASE(ptrace_sees_a_signal_interrupt_a_call)
{
	for (int kind = 0; kind < 3; kind++) {
		const pid_t child = start_tracee(PTRACE_O_TRACESYSGOOD);
		if (!child) {
			handle_signal(SIGUSR1, count_signal, 0);
			wait_in_call(kind);
		}
		SHOW_TEXT(after(PTRACE_CONT, child, 0));
		SHOW_TEXT(after(PTRACE_SYSCALL, child, 0));
		MUST(ptrace(PTRACE_SYSCALL, child, 0, 0));
		await_sleep(child);
		kill(child, SIGUSR1);
		SHOW_TEXT(next_stop(child));
		SHOW_TEXT(call_at_stop(child));
		SHOW_TEXT(after(PTRACE_SYSCALL, child, 0));
		SHOW_TEXT(after(PTRACE_SYSCALL, child, SIGUSR1));
		show_calls_to_the_end(child);
	}
}

static void *run_static_program(void *unused)
{
	execl(target("static"), "static", NULL);
	return unused;
}

CASE(ptrace_stops_at_the_first_instruction_after_exec)
{
	for (long options = 0; options <= PTRACE_O_TRACEEXEC; options += PTRACE_O_TRACEEXEC) {
		const pid_t child = start_tracee(options);
		if (!child)
			_exit(!run_static_program(NULL));
		SHOW_TEXT(after(PTRACE_CONT, child, 0));
		const struct registers values = registers_of(child);
		Elf64_auxv_t items[64] = {0}, *item = items;
		MUST(read(open(format("/proc/%d/auxv", child), O_RDONLY), items, sizeof(items)));
		while (item->a_type != AT_ENTRY)
			item++;
		CHECK(PC(values) == item->a_un.a_val);
		CHECK(!options || message_of(child) == child);
		SHOW(ptrace(PTRACE_PEEKDATA, child, SP(values), 0));
		SHOW(values.number);
		SHOW_TEXT(status_line(child, "SigBlk:"));
		SHOW_TEXT(after(PTRACE_SYSCALL, child, 0));
		SHOW(registers_of(child).number);
		SHOW_TEXT(after(PTRACE_KILL, child, 0));
	}
}

CASE(ptrace_tells_of_an_exec_by_a_second_thread)
{
	const pid_t child = start_tracee(PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
	if (!child)
		pthread_join(start_thread(run_static_program, NULL), NULL);
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	const pid_t thread = (pid_t)message_of(child);
	SHOW_TEXT(next_stop(thread));
	const sigset_t set = block_signal(SIGCHLD);
	MUST(ptrace(PTRACE_CONT, thread, 0, 0));
	for (siginfo_t info = {0}; info.si_pid != child;)
		sigwaitinfo(&set, &info);
	SHOW(ptrace(PTRACE_CONT, child, 0, 0));
	SHOW_TEXT(next_stop(-1));
	CHECK(message_of(child) == thread);
	SHOW_TEXT(after(PTRACE_KILL, child, 0));
	SHOW(waitpid(-1, NULL, __WALL));
}

CASE(ptrace_gives_a_signal_at_an_entry_and_the_call_still_runs)
{
	const pid_t child = start_tracee(PTRACE_O_TRACESYSGOOD);
	if (!child)
		_exit(mkdir("made", 0700));
	SHOW_TEXT(after(PTRACE_SYSCALL, child, 0));
	SHOW_TEXT(after(PTRACE_SYSCALL, child, SIGTERM));
	SHOW_TEXT(call_at_stop(child));
	SHOW_TEXT(after(PTRACE_SYSCALL, child, 0));
	SHOW_TEXT(after(PTRACE_SYSCALL, child, SIGTERM));
	SHOW_TEXT(listing("."));
}

static void *do_nothing(void *unused)
{
	return unused;
}

CASE(ptrace_follows_forks_and_threads)
{
	const pid_t child = start_tracee(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
					 PTRACE_O_TRACEVFORKDONE);
	if (!child) {
		block_signal(SIGCHLD);
		if (!OLD_CALL(fork))
			_exit(1);
		pthread_join(start_thread(do_nothing, NULL), NULL);
		if (!vfork()) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
			_exit(3);
		if (!syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0))
			_exit(4);
		while (wait(NULL) > 0)
			;
		_exit(5);
	}
	for (int i = 0; i < 3; i++) {
		SHOW_TEXT(after(PTRACE_CONT, child, 0));
		const pid_t made = (pid_t)message_of(child);
		SHOW_TEXT(next_stop(made));
		SHOW_TEXT(after(PTRACE_CONT, made, 0));
	}
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW(waitpid(-1, NULL, __WALL));
}

CASE(ptrace_seizes_interrupts_and_listens_through_a_stop)
{
	const pid_t child = start_idle_child();
	await_sleep(child);
	SHOW(ptrace(PTRACE_SEIZE, child, 0, 0));
	SHOW_TEXT(after(PTRACE_INTERRUPT, child, 0));
	SHOW_TEXT(call_at_stop(child));
	MUST(ptrace(PTRACE_CONT, child, 0, 0));
	kill(child, SIGSTOP);
	SHOW_TEXT(next_stop(child));
	SHOW_TEXT(after(PTRACE_CONT, child, SIGSTOP));
	SHOW(ptrace(PTRACE_LISTEN, child, 0, 0));
	SHOW(ptrace(PTRACE_CONT, child, 0, 0));
	kill(child, SIGCONT);
	SHOW_TEXT(next_stop(child));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW(ptrace(PTRACE_DETACH, child, 0, 0));
	SHOW_TEXT(status_line(child, "TracerPid:"));

	heading("a process that is stopped already stays so");
	kill(child, SIGSTOP);
	SHOW_TEXT(wait_with(child, WUNTRACED));
	SHOW(ptrace(PTRACE_ATTACH, child, 0, 0));
	SHOW_TEXT(next_stop(child));
	SHOW(ptrace(PTRACE_GETSIGINFO, child, 0, &(siginfo_t){0}));
	SHOW(ptrace(PTRACE_DETACH, child, 0, 0));
	while (*status_line(child, "State:") != 'T')
		sleep_ms(1);
	SHOW_TEXT(kill_and_wait(child));
}

static void trace_a_stranger(pid_t stranger)
{
	const sigset_t set = block_signal(SIGCHLD);
	siginfo_t info;
	SHOW(ptrace(PTRACE_ATTACH, stranger, 0, 0));
	SHOW(sigwaitinfo(&set, &info));
	SHOW_TEXT(format("%d %d %d", info.si_code, info.si_status, info.si_pid == stranger));
	SHOW(waitid(P_PID, stranger, &info, WSTOPPED | WNOWAIT));
	SHOW_TEXT(format("%d %d %d", info.si_code, info.si_status, info.si_uid == getuid()));
	SHOW_TEXT(next_stop(-1));
	SHOW(waitpid(-1, NULL, WNOHANG));
	SHOW(waitpid(UNUSED_PID, NULL, 0));
	MUST(ptrace(PTRACE_CONT, stranger, 0, 0));
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(2000);
	SHOW(waitpid(stranger, NULL, 0));
	repeat_alarm(0);
	kill(stranger, SIGTERM);
	SHOW_TEXT(next_stop(0));
	SHOW_TEXT(after(PTRACE_CONT, stranger, SIGTERM));
	SHOW(waitpid(-1, NULL, 0));
}

CASE(ptrace_waits_for_one_that_is_no_child)
{
	const struct gate is_open_to_all = new_gate();
	const pid_t stranger = start_child();
	if (!stranger) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		open_gate(is_open_to_all);
		for (;;)
			pause();
	}
	await_gate(is_open_to_all);
	const pid_t tracer = start_child();
	if (!tracer) {
		trace_a_stranger(stranger);
		finish();
	}
	SHOW_TEXT(wait_for(tracer));
	SHOW_TEXT(wait_for(stranger));
}

CASE(ptrace_ends_with_the_tracers_thread)
{
	MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
	for (long options = 0; options <= PTRACE_O_EXITKILL; options += PTRACE_O_EXITKILL) {
		const pid_t tracer = start_child();
		if (!tracer)
			_exit(start_tracee(options) ? 0 : 7);
		MUST(waitpid(tracer, NULL, 0));
		SHOW_TEXT(wait_for(-1));
	}
}

CASE(memory_of_a_child_by_descriptor_and_by_call)
{
	char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(mprotect(pages + PAGE, PAGE, PROT_READ) ?: munmap(pages + 2 * PAGE, PAGE));
	const pid_t child = start_tracee(0);
	if (!child) {
		SHOW_TEXT(pages + PAGE - 2);
		SHOW_TEXT(pages);
		finish();
	}
	char text[16] = "";
	const struct iovec own = {text, 8}, two[] = {{"ab", 2}, {"cd", 2}};
	SHOW(process_vm_writev(child, two, 2, &(struct iovec){pages, 8}, 1, 0));
	SHOW(process_vm_writev(child, two, 2, &(struct iovec){pages + PAGE - 2, 4}, 1, 0));
	SHOW(process_vm_writev(child, two, 2, &(struct iovec){pages + PAGE, 4}, 1, 0));
	SHOW(process_vm_readv(child, &own, 1, (struct iovec[]){{pages + 2, 2}, {pages, 2}, {0, 2}}, 3, 0));
	SHOW_TEXT(text);
	SHOW(process_vm_readv(child, &own, 1, &own, 1, 1));
	SHOW(process_vm_readv(child, &own, IOV_MAX + 1, &own, 1, 0));
	SHOW(process_vm_readv(child, &own, 1, bad_pointer, 1, 0));
	SHOW(process_vm_readv(child, &(struct iovec){bad_pointer, 1}, 1, &own, 1, 0));
	SHOW(process_vm_readv(UNUSED_PID, &own, 1, &own, 1, 0));
	SHOW(process_vm_readv(UNUSED_PID, &own, 0, &own, 1, 0));
	SHOW(process_vm_readv(1, &own, 1, &own, 1, 0));

	const int reader = MUST(open(format("/proc/%d/mem", child), O_RDONLY));
	const int writer = MUST(open(format("/proc/%d/mem", child), O_RDWR));
	TRY(open("/proc/1/mem", O_RDONLY));
	SHOW(pwrite(reader, "x", 1, (off_t)pages));
	SHOW(pwrite(writer, "read-", 5, (off_t)pages + PAGE));
	MUST(lseek(writer, (off_t)pages + PAGE + 5, SEEK_SET));
	SHOW(write(writer, "on", 2));
	SHOW(write(writer, "ly", 2));
	SHOW(pwrite(writer, "xx", 2, (off_t)pages + 2 * PAGE - 1));
	SHOW(pwrite(writer, "x", 1, 0));
	SHOW(pread(reader, text, 9, (off_t)pages + PAGE));
	SHOW_TEXT(text);
	SHOW(pread(reader, text, 1, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW(pread(reader, text, 1, (off_t)pages));
	SHOW(pwrite(writer, "x", 1, (off_t)pages));
	SHOW(pwrite(open("/proc/self/mem", O_WRONLY), "own", 3, (off_t)pages + PAGE));
	SHOW_TEXT(pages + PAGE);
}

CASE(ptrace_refuses_a_process_that_is_not_dumpable)
{
	MUST(prctl(PR_SET_DUMPABLE, 0));
	const pid_t child = start_idle_child();
	char byte;
	const struct iovec range = {&byte, 1};
	SHOW(ptrace(PTRACE_ATTACH, child, 0, 0));
	SHOW(process_vm_readv(child, &range, 1, &range, 1, 0));
	TRY(open(format("/proc/%d/mem", child), O_RDONLY));
	SHOW_TEXT(kill_and_wait(child));
}
