/* A call changes x0 and no other register, however it is served. */
#include <sys/epoll.h>
#include <sys/socket.h>

#include "../../tracing.h"

#define ROUNDS 40
#define ALL_FLAGS 0xf0000000
#define ALL_FPSR_BITS 0x0800009f

struct state {
	uint64_t x[31], flags, fpsr;
	_Alignas(16) uint64_t vectors[32][2];
};

#define PROBE(name) void probe_##name(struct state *state);
#include "probes.def"

static char room[4096];
/* A bit for each of x1 to x30, and then for the flags, FPSR and any vector. */
static uint64_t changed;

static long probe(void (*make_call)(struct state *), long number, const long *arguments, size_t count)
{
	static uint64_t noise = 1;
	struct state before;
	for (size_t i = 0; i < sizeof(before) / sizeof(noise); i++) {
		noise = noise * 6364136223846793005 + 1442695040888963407;
		memcpy((char *)&before + i * sizeof(noise), &noise, sizeof(noise));
	}
	memcpy(before.x, arguments, count * sizeof(long));
	before.x[8] = number;
	before.flags &= ALL_FLAGS;
	before.fpsr &= ALL_FPSR_BITS;
	struct state after = before;
	make_call(&after);
	for (int i = 1; i < 31; i++)
		changed |= (uint64_t)(before.x[i] != after.x[i]) << i;
	changed |= (uint64_t)(before.flags != after.flags) << 31 | (uint64_t)(before.fpsr != after.fpsr)
									   << 32;
	changed |= (uint64_t)(memcmp(before.vectors, after.vectors, sizeof(after.vectors)) != 0) << 33;
	return (long)after.x[0];
}

#define CALL(name, ...) \
	probe(probe_##name, SYS_##name, (long[]){__VA_ARGS__}, COUNT_OF(((long[]){__VA_ARGS__})))

/* Gives how many had another result than they should. */
static int make_calls_that_cannot_wait(void)
{
	const long out = (long)room;
	int wrong = CALL(getpid, 0) != getpid() || CALL(getuid, 0) != getuid();
	wrong += CALL(newfstatat, AT_FDCWD, (long)"f", out, 0) != 0;
	wrong += CALL(newfstatat, AT_FDCWD, (long)"missing", out, 0) != -ENOENT;
	wrong += CALL(newfstatat, AT_FDCWD, (long)"f", (long)bad_pointer, 0) != -EFAULT;
	wrong += CALL(statx, AT_FDCWD, (long)"f", 0, STATX_BASIC_STATS, out) != 0;
	wrong += CALL(faccessat, AT_FDCWD, (long)"f", R_OK) != 0;
	wrong += CALL(readlinkat, AT_FDCWD, (long)"link", out, sizeof(room)) != 1;
	wrong += CALL(getcwd, out, sizeof(room)) <= 0;
	const long file = CALL(openat, AT_FDCWD, (long)LD_SO_PATH, O_RDONLY);
	wrong += CALL(fstat, file, out) != 0 || close((int)file);
	wrong += close((int)CALL(openat, AT_FDCWD, (long)"f", O_WRONLY | O_TRUNC)) != 0;
	const long folder = CALL(openat, AT_FDCWD, (long)".", O_RDONLY | O_DIRECTORY);
	wrong += CALL(getdents64, folder, out, sizeof(room)) <= 0 || close((int)folder);
	wrong += CALL(mkdirat, AT_FDCWD, (long)"f", 0700) != -EEXIST;
	wrong += CALL(uname, out) != 0;
	wrong += close((int)CALL(dup, STDOUT_FILENO)) != 0;
	wrong += CALL(tkill, gettid(), 0) != 0;
	return wrong + (CALL(sethostname, 0, -1) != -EPERM);
}

static void make_files(void)
{
	make_file("f", "");
	MUST(symlink("f", "link"));
}

static void repeat_calls(int rounds, int signals)
{
	int wrong = 0;
	for (int round = 0; round < rounds || signals_counted < signals; round++)
		wrong += make_calls_that_cannot_wait();
	SHOW(wrong);
	SHOW_HEX(changed);
}

FILE_CASE(registers_survive_calls_of_each_kind)
{
	make_files();
	repeat_calls(ROUNDS, 0);
}

CASE(registers_survive_signals_during_calls)
{
	make_files();
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	repeat_alarm(500);
	repeat_calls(ROUNDS, 300);
}

CASE(registers_survive_the_stops_of_a_tracer)
{
	make_files();
	const pid_t child = start_tracee(PTRACE_O_TRACESYSGOOD);
	if (!child) {
		repeat_calls(2, 0);
		finish();
	}
	/* What a tracer writes back as it has read it changes nothing. */
	while (strncmp(after(PTRACE_SYSCALL, child, 0), "stop", 4) == 0) {
		const struct registers values = registers_of(child);
		MUST(set_registers(child, &values));
	}
}

CASE(registers_survive_a_fork_in_both)
{
	const long child = CALL(clone, SIGCHLD, 0, 0, 0, 0);
	if (child)
		SHOW_TEXT(wait_for((pid_t)child));
	SHOW_HEX(changed);
}

static struct gate gate;
static struct sockaddr_storage address;
static socklen_t address_size = sizeof(address);

static void end_waits_in_the_end(int number)
{
	count_signal(number);
	if (signals_counted == 5)
		open_gate(gate);
	if (signals_counted == 10)
		MUST(connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, address_size));
}

CASE(registers_survive_interrupted_and_restarted_waits)
{
	gate = new_gate();
	const int listener = MUST(socket(AF_UNIX, SOCK_STREAM, 0)), epoll = MUST(epoll_create1(0));
	MUST(bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)));
	MUST(listen(listener, 1) ?: getsockname(listener, (struct sockaddr *)&address, &address_size));
	handle_signal(SIGALRM, end_waits_in_the_end, SA_RESTART);
	repeat_alarm(2000);
	SHOW(CALL(read, gate.fds[0], (long)room, 1));
	CHECK(CALL(accept, listener, 0, 0) > 0);
	SHOW_HEX(changed);

	handle_signal(SIGALRM, count_signal, 0);
	SHOW(CALL(read, gate.fds[0], (long)room, 1));
	SHOW(CALL(accept, listener, 0, 0));
	SHOW(CALL(epoll_pwait, epoll, (long)room, 1, -1, 0, 0));
	SHOW_HEX(changed);

	heading("a signal that is ignored");
	handle_signal(SIGALRM, SIG_IGN, 0);
	const int ms = 10 * SLOWNESS;
	SHOW(CALL(epoll_pwait, epoll, (long)room, 1, ms, 0, 0));
	const struct timespec timeout = {ms / 1000, ms % 1000 * 1000000L};
	SHOW(CALL(epoll_pwait2, epoll, (long)room, 1, (long)&timeout, 0, 0));
	SHOW_HEX(changed);
}
